#include <array>
#include <cmath>
#include <optional>

#include "library/planner/compaction.hpp"
#include "library/planner/first_fit.hpp"
#include "library/planner/method.hpp"
#include "library/planner/skyline.hpp"

namespace plimsoll::detail::planner {
namespace {

/// An order of items: by falling sum of these weights times the logarithms of their measures.
struct Ordering {
  double size = 0;
  double length = 0;
  double load = 0;
  /// Noise in proportion to size. The few largest items decide a plan; the rest pack best in a regular order.
  double noise = 0;
  bool uses_skyline = false;
};

constexpr double tie_breaker = 1e-4;
constexpr double overriding = 1e6;
constexpr std::array fixed_orderings{
    Ordering{.size = tie_breaker, .length = 1, .load = overriding},
    Ordering{.size = 1},
    Ordering{.size = tie_breaker, .length = 1},
    Ordering{.size = 1, .length = 1},
    Ordering{.size = 1, .length = tie_breaker},
    Ordering{.size = 1, .uses_skyline = true},
};

Ordering draw_ordering(Rng& rng) {
  Ordering ordering{.size = 1, .noise = 4 * rng.fraction(), .uses_skyline = rng.chance(0.6)};
  const double kind = rng.fraction();
  if (kind < 0.5) {
    ordering.length = 0.4 * rng.fraction() * rng.fraction();
  } else if (kind < 0.75) {
    ordering.size = rng.fraction();
    ordering.length = 1;
    ordering.load = rng.chance(0.5) ? 20 * rng.fraction() : 0;
  }
  return ordering;
}

class Reordering final : public Method {
 public:
  Reordering(const Problem& problem, OrderingShare orderings)
      : problem_{problem},
        largest_loads_{problem.largest_loads()},
        first_fit_{problem},
        has_pins_{std::ranges::any_of(problem.items, &Item::is_pinned)},
        next_ordering_{orderings.first},
        stride_{orderings.stride} {}

  void step(SearchState& state, Rng& rng, WorkCounter& counter) override {
    bool has_plan = true;
    if (next_ordering_ == 0) {
      offsets_ = *state.best;
    } else if (next_ordering_ <= fixed_orderings.size()) {
      has_plan = follow(fixed_orderings[next_ordering_ - 1], rng, counter);
    } else if (rng.chance(0.6)) {
      has_plan = follow(draw_ordering(rng), rng, counter);
    } else {
      has_plan = shake(state, rng, counter);
    }
    next_ordering_ += stride_;
    if (!has_plan || !first_fit_.polish(offsets_, state, counter)) return;
    if (problem_.peak_of(offsets_) == state.peak) walk_ = offsets_;
  }

 private:
  bool follow(const Ordering& ordering, Rng& rng, WorkCounter& counter) {
    const auto largest = static_cast<double>(std::ranges::max(problem_.items, {}, &Item::bytes).bytes);
    const std::vector<Index> order = order_by(problem_, [&](Index index) {
      const Item& item = problem_.items[index];
      const auto bytes = static_cast<double>(item.bytes);
      return (ordering.noise * (rng.fraction() - 0.5) * bytes / largest) - (ordering.size * std::log(bytes)) -
             (ordering.length * std::log(item.hull.length())) -
             (ordering.load * std::log(static_cast<double>(largest_loads_[index])));
    });
    if (!ordering.uses_skyline) return first_fit_.place(order, offsets_, counter);
    if (!skyline_) skyline_.emplace(problem_);
    return skyline_->place(order, offsets_, counter);
  }

  /// Takes the order of a best plan, and moves an item that sticks out, or one beside it, to another place.
  bool shake(const SearchState& state, Rng& rng, WorkCounter& counter) {
    if (walk_.empty() || problem_.peak_of(walk_) > state.peak) walk_ = *state.best;
    const auto& items = problem_.items;
    Offsets keys = walk_;
    const bool is_turned = !has_pins_ && rng.chance(0.5);
    std::vector<Index> culprits;
    for (Index index = 0; index < items.size(); ++index) {
      const Bytes headroom = state.peak - keys[index] - items[index].bytes;
      if (headroom == 0) culprits.push_back(index);
      if (is_turned) keys[index] = headroom;
    }
    const Span trouble = items[culprits[rng.below(culprits.size())]].hull;
    for (Index index = 0; index < items.size(); ++index) {
      if (items[index].hull.meets(trouble)) culprits.push_back(index);
    }
    for (int moves = 1 + rng.below(3); moves > 0; --moves) {
      const Index moved = rng.chance(0.4) ? culprits.front() : culprits[rng.below(culprits.size())];
      keys[moved] = rng.part_of(state.peak, 1.1) - (state.peak / 10);
    }
    return first_fit_.place(order_by(problem_, [&](Index index) { return keys[index]; }), offsets_, counter);
  }

  const Problem& problem_;
  std::vector<Bytes> largest_loads_;
  FirstFit first_fit_;
  std::optional<Skyline> skyline_;
  bool has_pins_;
  std::uint64_t next_ordering_;
  unsigned stride_;
  Offsets offsets_;
  /// The latest plan that was as good as the best, so that shaking can cross a plateau.
  Offsets walk_;
};

}  // namespace

std::unique_ptr<Method> make_reordering(const Problem& problem, OrderingShare orderings) {
  return std::make_unique<Reordering>(problem, orderings);
}

}  // namespace plimsoll::detail::planner

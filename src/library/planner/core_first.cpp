#include <cmath>

#include "library/planner/compaction.hpp"
#include "library/planner/first_fit.hpp"
#include "library/planner/method.hpp"

namespace plimsoll::detail::planner {
namespace {

/// In real programs, most items are small beside the free space of their lifetimes and fit whatever is done
/// with the others. Those others are the *core*, which is searched alone, many times faster.
class CoreFirst final : public Method {
 public:
  explicit CoreFirst(const Problem& problem)
      : problem_{problem}, largest_loads_{problem.largest_loads()}, first_fit_{problem} {}

  void step(SearchState& state, Rng& rng, WorkCounter& counter) override {
    if (!search_ && !choose_core(state, rng, counter)) return;
    core_state_.enough = state.enough;
    // As much work on the core as completing it will take.
    const std::uint64_t until = counter.steps() + (std::uint64_t{5000} * problem_.item_count());
    while (!core_state_.is_settled() && counter.steps() < until && !counter.is_spent()) {
      search_->step(core_state_, rng, counter);
    }
    state.raise_lower_bound(core_state_.lower_bound);
    if (core_state_.peak < state.peak) {
      complete(state, counter);
      if (state.peak > core_state_.peak) search_.reset();
    }
    if (core_state_.is_settled() || rng.chance(0.1)) search_.reset();
  }

 private:
  /// False if it would be most of the problem.
  bool choose_core(const SearchState& state, Rng& rng, WorkCounter& counter) {
    counter.add(std::uint64_t{100} * problem_.item_count());
    const double margin = std::exp2(6 * rng.fraction());
    std::vector<Index> chosen;
    for (Index index = 0; index < problem_.item_count(); ++index) {
      const Item& item = problem_.items[index];
      const auto slack = static_cast<double>(state.enough - largest_loads_[index]);
      if (item.is_pinned() || slack < margin * static_cast<double>(item.bytes)) chosen.push_back(index);
    }
    if (chosen.empty() || chosen.size() > problem_.items.size() * 2 / 3) return false;
    core_ = part_of(problem_, chosen);
    core_state_ = state;
    core_state_.peak = unbounded;
    Offsets offsets;
    for (const Item& item : core_.items) offsets.push_back((*state.best)[item.origin]);
    offer_compacted(core_, std::move(offsets), core_state_);
    search_ = make_portfolio(core_, {.first = rng.below(16U), .stride = 1}, false);
    return true;
  }

  void complete(SearchState& state, WorkCounter& counter) {
    Offsets offsets(problem_.items.size(), unbounded);
    for (Index own = 0; own < core_.item_count(); ++own) {
      offsets[core_.items[own].origin] = (*core_state_.best)[own];
    }
    const auto core_then_largest = [&](Index index) {
      return std::pair{offsets[index], -problem_.items[index].bytes};
    };
    if (first_fit_.place(order_by(problem_, core_then_largest), offsets, counter)) {
      first_fit_.polish(offsets, state, counter);
    }
  }

  const Problem& problem_;
  std::vector<Bytes> largest_loads_;
  FirstFit first_fit_;
  Problem core_;
  SearchState core_state_;
  /// Of `core_`. Empty when another core is to be chosen.
  std::unique_ptr<Method> search_;
};

}  // namespace

std::unique_ptr<Method> make_core_first(const Problem& problem) {
  return std::make_unique<CoreFirst>(problem);
}

}  // namespace plimsoll::detail::planner

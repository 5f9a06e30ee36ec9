#include <algorithm>
#include <optional>

#include "library/planner/exact_search.hpp"
#include "library/planner/method.hpp"
#include "library/planner/stacking_order.hpp"

namespace plimsoll::detail::planner {
namespace {

class Portfolio final : public Method {
 public:
  /// With `scaled_steps`, the method waits until each of the others has had that many steps for each share.
  void add(std::unique_ptr<Method> method, double share, double scaled_steps = 0) {
    entries_.push_back({std::move(method), share, scaled_steps});
  }

  /// For a method that suits few problems, and those far better than any other. Its share grows while the
  /// better plans are its own, and falls back when another method gains much.
  void add_specialist(std::unique_ptr<Method> method) {
    specialist_ = entries_.size();
    add(std::move(method), least_share);
  }

  void step(SearchState& state, Rng& rng, WorkCounter& counter) override {
    Entry& entry = *std::ranges::min_element(entries_, {}, &Entry::scaled_steps);
    const std::uint64_t steps_before = counter.steps();
    const Bytes peak_before = state.peak;
    counter.add(2000);
    entry.method->step(state, rng, counter);
    const bool has_gained_much = peak_before - state.peak > (peak_before - state.enough) / 32;
    if (specialist_ && &entry == &entries_[*specialist_]) {
      if (state.peak < peak_before) entry.share = std::min(4 * entry.share, most_share);
    } else if (specialist_ && has_gained_much) {
      entries_[*specialist_].share = std::max(entries_[*specialist_].share / 4, least_share);
    }
    // A step that closes a good part of the gap is free, so a method goes on for as long as it pays.
    if (has_gained_much) return;
    entry.scaled_steps += static_cast<double>(counter.steps() - steps_before) / entry.share;
  }

 private:
  struct Entry {
    std::unique_ptr<Method> method;
    double share = 0;
    /// Its steps so far, over its share. The method with the least goes next.
    double scaled_steps = 0;
  };

  static constexpr double least_share = 0.5;
  static constexpr double most_share = 32;

  std::vector<Entry> entries_;
  std::optional<std::size_t> specialist_;
};

}  // namespace

std::unique_ptr<Method> make_portfolio(const Problem& problem, OrderingShare orderings, bool seeks_core) {
  auto portfolio = std::make_unique<Portfolio>();
  const bool is_small = ExactSearch::suits(problem);
  if (std::ranges::none_of(problem.items, &Item::is_pinned))
    portfolio->add_specialist(make_sweeping(problem));
  portfolio->add(make_reordering(problem, orderings), is_small ? 1 : 4);
  // With few items the best plan is soon found, and what remains is its proof.
  if (is_small) portfolio->add(make_restarts(problem), problem.items.size() <= 64 ? 30 : 2);
  if (!is_small && seeks_core) portfolio->add(make_core_first(problem), 4);
  if (problem.items.size() <= 8 * ExactSearch::most_items) {
    portfolio->add(make_coalescing(problem), is_small ? 6 : 1);
  }
  portfolio->add(make_band_repair(problem), is_small ? 4 : 2);
  // It needs long runs, so it waits until the problem has proved hard.
  if (problem.items.size() > 64 && StackingOrder::suits(problem))
    portfolio->add(make_annealing(problem), 40, 1e7);
  return portfolio;
}

}  // namespace plimsoll::detail::planner

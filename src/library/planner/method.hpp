#pragma once

#include <memory>

#include "library/planner/effort.hpp"
#include "library/planner/problem.hpp"

namespace plimsoll::detail::planner {

/// What is known about a problem, and what is wanted.
struct SearchState {
  std::shared_ptr<const Offsets> best;
  Bytes peak = 0;
  Bytes lower_bound = 0;
  /// A peak that needs no improving: the capacity, or the lower bound of the whole of which this is a part.
  Bytes enough = 0;
  bool has_capacity = false;

  [[nodiscard]] bool is_settled() const noexcept {
    return peak <= enough || (has_capacity && lower_bound > enough);
  }

  /// Keeps a valid plan if it is the best.
  void offer(const Offsets& offsets, Bytes its_peak) {
    if (its_peak >= peak) return;
    best = std::make_shared<const Offsets>(offsets);
    peak = its_peak;
  }

  void raise_lower_bound(Bytes proved) noexcept {
    if (proved > lower_bound) lower_bound = proved;
    if (!has_capacity && proved > enough) enough = proved;
  }
};

/// One way to improve the plan or the bound of one problem, which must outlive it. It learns from step to
/// step.
class Method {
 public:
  Method() = default;
  Method(const Method&) = delete;
  Method& operator=(const Method&) = delete;
  virtual ~Method() = default;

  /// One attempt. It gives up when the work counter is spent.
  virtual void step(SearchState& state, Rng& rng, WorkCounter& counter) = 0;
};

/// The greedy orders numbered `first`, `first + stride` and so on, so that no two searchers try the same.
struct OrderingShare {
  unsigned first = 0;
  unsigned stride = 1;
};

/// All of the methods below that suit the problem, each with a share of the work.
std::unique_ptr<Method> make_portfolio(const Problem& problem, OrderingShare orderings,
                                       bool seeks_core = true);

/// Greedy plans in many orders.
std::unique_ptr<Method> make_reordering(const Problem& problem, OrderingShare orderings);

/// Plans that go through time, and keep items together that end together. No item may be pinned.
std::unique_ptr<Method> make_sweeping(const Problem& problem);

/// A portfolio on the items that are hard to place, and first fit for the rest.
std::unique_ptr<Method> make_core_first(const Problem& problem);

/// Exact search with restarts: all proved bounds come from it. The problem must suit ExactSearch.
std::unique_ptr<Method> make_restarts(const Problem& problem);

/// Exact search on a smaller problem, in which items that fit together are joined.
std::unique_ptr<Method> make_coalescing(const Problem& problem);

/// Exact search on a band of the best plan, with all else pushed out of the way.
std::unique_ptr<Method> make_band_repair(const Problem& problem);

/// Annealing of an order in which items may bend. The problem must suit StackingOrder.
std::unique_ptr<Method> make_annealing(const Problem& problem);

}  // namespace plimsoll::detail::planner

#include "library/planner/first_fit.hpp"

#include "library/planner/compaction.hpp"

namespace plimsoll::detail::planner {

FirstFit::FirstFit(const Problem& problem) : problem_{problem}, occupancy_{problem} {
  for (Index index = 0; index < problem.item_count(); ++index) {
    if (problem.items[index].is_pinned()) pinned_.push_back(index);
  }
}

bool FirstFit::place(std::span<const Index> order, Offsets& offsets, WorkCounter& counter,
                     std::optional<Bytes> mirror) {
  offsets.resize(order.size());
  occupancy_.clear();
  for (const Index index : pinned_) {
    const Item& item = problem_.items[index];
    offsets[index] = mirror ? *mirror - item.pin - item.padded_bytes : item.pin;
    occupancy_.add(item, offsets[index]);
    if (counter.is_spent()) return false;
  }
  for (const Index index : order) {
    const Item& item = problem_.items[index];
    if (item.is_pinned()) continue;
    offsets[index] = occupancy_.lowest_fit(item);
    occupancy_.add(item, offsets[index]);
    // The fixed part stands for making the order too.
    counter.add(250 + (2 * occupancy_.take_steps()));
    if (counter.is_spent()) return false;
  }
  return true;
}

bool FirstFit::polish(Offsets& offsets, SearchState& state, WorkCounter& counter) {
  const auto from_top = [&](Index index) { return -offsets[index] - problem_.items[index].padded_bytes; };
  Bytes peak = problem_.peak_of(offsets);
  state.offer(offsets, peak);
  while (!state.is_settled()) {
    const Bytes mirror = aligned(peak, problem_.items.front().alignment);
    if (!place(order_by(problem_, from_top), offsets, counter, mirror)) return false;
    if (pinned_.empty()) state.offer(offsets, problem_.peak_of(offsets));
    if (state.is_settled()) break;
    if (!place(order_by(problem_, from_top), offsets, counter)) return false;
    const Bytes before = std::exchange(peak, problem_.peak_of(offsets));
    state.offer(offsets, peak);
    // A plan that is still far behind will not catch up.
    if (peak >= before || peak - state.peak > 2 * (before - peak)) break;
  }
  return true;
}

}  // namespace plimsoll::detail::planner

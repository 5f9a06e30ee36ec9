#pragma once

#include <optional>

#include "library/planner/method.hpp"
#include "library/planner/occupancy.hpp"

namespace plimsoll::detail::planner {

/// Makes plans by putting one item after another in the lowest hole.
class FirstFit {
 public:
  explicit FirstFit(const Problem& problem);

  /// `order` holds every item. False if the work counter ran out first. With `mirror`, the pins are as seen
  /// from that height downwards.
  bool place(std::span<const Index> order, Offsets& offsets, WorkCounter& counter,
             std::optional<Bytes> mirror = std::nullopt);

  /// Offers a valid plan, and then fits its items again from the top down and back, for as long as that pays.
  /// An item can always have its old place, so with one alignment the plan cannot grow, and each turn lets
  /// items fall into holes. False if the work counter ran out, which leaves `offsets` invalid.
  bool polish(Offsets& offsets, SearchState& state, WorkCounter& counter);

 private:
  const Problem& problem_;
  Occupancy occupancy_;
  std::vector<Index> pinned_;
};

}  // namespace plimsoll::detail::planner

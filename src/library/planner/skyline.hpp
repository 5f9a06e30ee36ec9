#pragma once

#include "library/planner/effort.hpp"
#include "library/planner/problem.hpp"

namespace plimsoll::detail::planner {

/// Builds plans from the bottom up, in close to linear time. Each valley of the skyline gets the first item
/// of an order whose lifetime lies within it, and is filled in when there is none. Nothing is put in a gap
/// or under a pinned item.
class Skyline {
 public:
  explicit Skyline(const Problem& problem);

  /// `order` holds every item. False if the work counter ran out first.
  bool place(std::span<const Index> order, Offsets& offsets, WorkCounter& counter);

 private:
  /// Of a k-d tree over the items' first and last sections. Nodes count from 1, as in a binary heap.
  struct Node {
    /// Of the waiting items below: the latest begin and the earliest end.
    Span innermost{0, no_index};
    /// Of the waiting item below that comes first in the order.
    Span hull;
    Index rank = no_index;
  };

  void split(std::span<Index> items, std::size_t node);
  void refresh(std::size_t node) noexcept;
  void find_first_within(Span valley, std::size_t node, Index& rank) noexcept;

  const Problem& problem_;
  std::vector<Node> nodes_;
  std::vector<Index> leaf_of_;
  std::uint64_t visits_ = 0;
};

}  // namespace plimsoll::detail::planner

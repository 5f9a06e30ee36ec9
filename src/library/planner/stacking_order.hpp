#pragma once

#include "library/planner/effort.hpp"
#include "library/planner/problem.hpp"

namespace plimsoll::detail::planner {

/// An order of items from bottom to top, in which they may bend.
///
/// Each section stacks its own items in this order, without holes. An item then has a *kink* between two
/// sections if the items below it that end there differ in size from those that begin. An order without
/// kinks is a plan at the lower bound, and one with small kinks is near it. Unlike the peak, the sum of the
/// kinks responds to every move, and only the moved item's neighbours are needed to tell how.
///
/// The free space of each section moves through the order too, as a few *fillers* that last only that long.
class StackingOrder {
 public:
  /// Whether the problem is small and nearly full, and has no gaps or pins, of which an order knows nothing.
  static bool suits(const Problem& problem) noexcept;

  explicit StackingOrder(const Problem& problem);

  /// Takes the order of a plan. It must come before all else.
  void follow(const Offsets& offsets, Rng& rng);
  [[nodiscard]] std::vector<Index> item_order() const;

  /// Moves each item to a random place, which is the likelier the smaller it leaves the kinks. The
  /// temperature is in mean sizes of an item, and must be positive.
  void shake(float temperature, Rng& rng, WorkCounter& counter);

 private:
  /// An item or a filler.
  struct Node {
    Span hull;
    /// In mean sizes.
    float size = 0;
  };

  std::size_t rank_neighbours(Index node) noexcept;
  void weigh_passes(Node moved, std::size_t count) noexcept;
  std::size_t draw_place(std::size_t count, float temperature, Rng& rng) noexcept;
  void move_under(Index node, Index rank) noexcept;

  const Problem& problem_;
  /// The items come first. A node's neighbours are those that it meets, or follows or precedes at once.
  std::vector<Node> nodes_;
  std::vector<std::vector<std::uint16_t>> neighbours_;
  std::vector<Index> ranks_;
  std::vector<Index> order_;

  // All below is scratch of the move in hand.

  std::vector<std::uint64_t> rank_bits_;
  /// By the section after it: the kink that a node would have above the neighbours passed so far.
  std::vector<float> kinks_;

  /// A neighbour, and the kinks just below it at its own ends and at those of the moved node.
  struct Pass {
    Node other;
    float at_begin = 0;
    float at_end = 0;
    float at_other_begin = 0;
    float at_other_end = 0;
    /// Makes the size a power of two, without which the loop over passes would not become vector code.
    float unused = 0;
  };
  std::vector<Pass> passes_;
  /// Place `n` is above `n` neighbours. It has the ranks from `floors_[n]` up to `floors_[n + 1]`.
  std::vector<Index> floors_;
  std::vector<float> weights_;
};

}  // namespace plimsoll::detail::planner

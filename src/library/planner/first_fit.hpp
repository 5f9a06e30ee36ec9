#pragma once

#include <optional>
#include <utility>

#include "library/planner/method.hpp"
#include "library/planner/problem.hpp"

namespace plimsoll::detail::planner {

/// The addresses that placed items take, by time, for finding the lowest hole that an item fits.
///
/// Time is cut into blocks of sections. Each keeps the merged addresses of the items that pass through it, so
/// a thousand long-lived items that lie side by side cost a search one step.
class Occupancy {
 public:
  explicit Occupancy(const Problem& problem);

  void clear() noexcept;
  [[nodiscard]] Bytes lowest_fit(const Item& item);
  void add(const Item& item, Bytes offset);

  /// The steps taken since the last call.
  std::uint64_t take_steps() noexcept { return std::exchange(steps_, 0); }

 private:
  struct Extent {
    Bytes low = 0;
    Bytes high = 0;
    /// When it is taken. Merged extents are taken always.
    Span span{0, no_index};
  };
  /// In rising order, and closed by one that starts at `unbounded`.
  using Extents = std::vector<Extent>;

  struct Block {
    /// Merged, of the items that are in all of the block's sections, and of those that are in any.
    Extents throughout;
    Extents anywhere;
    /// One for each piece that starts or ends inside the block.
    Extents partial;
  };

  struct Cursor {
    const Extent* next = nullptr;
    Span piece;
  };

  [[nodiscard]] Span span_of(Index block) const noexcept;
  void merge_into(Extents& extents, Bytes low, Bytes high);

  const Problem& problem_;
  unsigned block_bits_ = 0;
  std::vector<Block> blocks_;
  std::vector<Cursor> cursors_;
  std::uint64_t steps_ = 0;
};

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

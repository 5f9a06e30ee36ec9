#pragma once

#include <utility>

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

}  // namespace plimsoll::detail::planner

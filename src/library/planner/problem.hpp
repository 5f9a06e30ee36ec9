#pragma once

#include <cstdint>
#include <limits>
#include <plimsoll/planner.hpp>
#include <span>
#include <vector>

namespace plimsoll::detail::planner {

/// Signed, so that differences need no care. The validator's limit on sizes keeps every sum in range.
using Bytes = std::int64_t;
using Index = std::uint32_t;
/// One for each item of a problem.
using Offsets = std::vector<Bytes>;

constexpr Bytes unbounded = std::numeric_limits<Bytes>::max() / 2;
constexpr Index no_index = std::numeric_limits<Index>::max();

constexpr Bytes aligned(Bytes offset, Bytes alignment) noexcept {
  if ((alignment & (alignment - 1)) == 0) return (offset + alignment - 1) & -alignment;
  return (offset + alignment - 1) / alignment * alignment;
}

/// The highest multiple of `alignment` that is at most `offset`, which may be negative.
constexpr Bytes aligned_down(Bytes offset, Bytes alignment) noexcept {
  if ((alignment & (alignment - 1)) == 0) return offset & -alignment;
  return offset - (((offset % alignment) + alignment) % alignment);
}

/// The sections from `begin` up to, but not including, `end`.
struct Span {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] constexpr Index length() const noexcept { return end - begin; }
  [[nodiscard]] constexpr bool meets(Span other) const noexcept {
    return begin < other.end && other.begin < end;
  }
  [[nodiscard]] constexpr bool contains(Span inner) const noexcept {
    return begin <= inner.begin && inner.end <= end;
  }
  friend constexpr bool operator==(Span, Span) = default;
};

/// A buffer that takes space at some moment.
struct Item {
  static constexpr Bytes unpinned = -1;

  Bytes bytes = 0;
  /// Rounded up to what all alignments have in common. Nothing can start in the difference.
  Bytes padded_bytes = 0;
  Bytes alignment = 1;
  Bytes pin = unpinned;
  /// From its first piece to its last.
  Span hull;
  Index first_piece = 0;
  Index piece_count = 0;
  /// Its index among the buffers, or among the items of the problem that this one is a part of.
  Index origin = 0;

  [[nodiscard]] bool is_pinned() const noexcept { return pin != unpinned; }
};

/// Buffers with time reduced to *sections*: the largest sets of buffers that take space at one moment. Two
/// items may share an address unless they share a section.
struct Problem {
  /// In the order of their first sections.
  std::vector<Item> items;
  std::vector<Span> pieces;
  /// The padded bytes of each section's items.
  std::vector<Bytes> loads;

  [[nodiscard]] Index item_count() const noexcept { return static_cast<Index>(items.size()); }
  [[nodiscard]] Index section_count() const noexcept { return static_cast<Index>(loads.size()); }
  /// Where the item takes space: in order, and not touching.
  [[nodiscard]] std::span<const Span> pieces_of(const Item& item) const noexcept {
    return {pieces.data() + item.first_piece, item.piece_count};
  }
  /// How many sections the items take space in, together.
  [[nodiscard]] std::uint64_t total_length() const noexcept;
  /// For each item, the largest load of the sections from its first to its last.
  [[nodiscard]] std::vector<Bytes> largest_loads() const;
  [[nodiscard]] Bytes peak_of(const Offsets& offsets) const noexcept;
};

/// Also gives a moment of each section. The buffers must have no flaw.
Problem make_problem(std::span<const PlanBuffer> buffers, std::vector<std::int64_t>& moments);

/// A problem of its own, with sections of its own, from items whose pieces are in `pieces`.
Problem make_problem(std::vector<Item> items, std::span<const Span> pieces);

Problem part_of(const Problem& whole, std::span<const Index> chosen);

struct SectionBound {
  Bytes bytes = 0;
  Index section = 0;
};

/// The section of `among` that needs most, given its items' sizes and alignments.
SectionBound fullest_section(const Problem& problem, Span among);

}  // namespace plimsoll::detail::planner

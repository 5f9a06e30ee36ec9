#include "library/planner/compaction.hpp"

namespace plimsoll::detail::planner {

// Two spans meet exactly if one holds the other's first section. So `somewhere` need only know of first
// sections, and each operation is one walk over a span and one from its first section to the root.

Bytes HeightMap::height_under(const Item& item) const noexcept {
  const std::size_t leaves = nodes_.size() / 2;
  Bytes height = -unbounded;
  for (const Span piece : problem_.pieces_of(item)) {
    for (std::size_t left = leaves + piece.begin, right = leaves + piece.end; left < right;
         left = (left + 1) / 2, right /= 2) {
      // Both end nodes lie within the span, so they can be taken without asking whether a parent will be.
      height = std::max({height, nodes_[left].somewhere, nodes_[right - 1].somewhere});
    }
    for (std::size_t node = leaves + piece.begin; node >= 1; node /= 2) {
      height = std::max(height, nodes_[node].everywhere);
    }
  }
  return height;
}

void HeightMap::raise(const Item& item, Bytes height) noexcept {
  const std::size_t leaves = nodes_.size() / 2;
  const auto lift = [height](Bytes& value) { value = std::max(value, height); };
  for (const Span piece : problem_.pieces_of(item)) {
    for (std::size_t left = leaves + piece.begin, right = leaves + piece.end; left < right;
         left = (left + 1) / 2, right /= 2) {
      lift(nodes_[left].everywhere);
      lift(nodes_[right - 1].everywhere);
    }
    for (std::size_t node = leaves + piece.begin; node >= 1; node /= 2) lift(nodes_[node].somewhere);
  }
}

void drop(const Problem& problem, std::span<const Index> order, HeightMap& heights, Offsets& offsets) {
  heights.reset(0);
  for (const Index index : order) {
    const Item& item = problem.items[index];
    offsets[index] = item.is_pinned() ? item.pin : aligned(heights.height_under(item), item.alignment);
    heights.raise(item, offsets[index] + item.padded_bytes);
  }
}

void offer_compacted(const Problem& problem, Offsets offsets, SearchState& state) {
  HeightMap heights{problem};
  drop(problem, order_by(problem, [&](Index index) { return offsets[index]; }), heights, offsets);
  state.offer(offsets, problem.peak_of(offsets));
}

}  // namespace plimsoll::detail::planner

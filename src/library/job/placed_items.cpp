#include "library/job/placed_items.hpp"

#include <algorithm>
#include <utility>

namespace plimsoll::detail::job {

// Up to some 4,000 items, none can have more obstacles than it may pass.
PlacedItems::PlacedItems(const std::vector<const Lifetime*>& lifetimes)
    : tree_{lifetimes},
      most_obstacles_{std::max<std::size_t>(128, (std::size_t{1} << 24U) / (lifetimes.size() + 1))},
      places_(lifetimes.size()),
      taken_(tree_.node_count()) {}

void PlacedItems::collect_obstacles(const Lifetime& life, std::size_t node) {
  if (taken_[node].empty() || tree_.surely_meets_none(life, node)) return;
  if (tree_.surely_meets_all(life, node)) {
    obstacles_.emplace_back(taken_[node]);
  } else if (!tree_.is_leaf(node)) {
    collect_obstacles(life, 2 * node);
    collect_obstacles(life, (2 * node) + 1);
  } else {
    for (const std::size_t other : tree_.members_of(node)) {
      if (places_[other].high != 0 && life.meets(tree_.lifetime_of(other)))
        obstacles_.emplace_back(&places_[other], 1);
    }
  }
}

std::size_t PlacedItems::place(std::size_t item, std::size_t bytes) {
  if (bytes == 0) return 0;
  obstacles_.clear();
  collect_obstacles(tree_.lifetime_of(item), 1);
  const auto lowest = [](std::span<const Extent> extents) { return extents.front().low; };
  std::ranges::make_heap(obstacles_, std::greater{}, lowest);
  std::size_t offset = 0;
  for (std::size_t passed = 0; !obstacles_.empty() && lowest(obstacles_.front()) < offset + bytes; ++passed) {
    if (passed == most_obstacles_) {
      for (const auto extents : obstacles_) offset = std::max(offset, extents.back().high);
      break;
    }
    std::ranges::pop_heap(obstacles_, std::greater{}, lowest);
    std::span<const Extent>& extents = obstacles_.back();
    offset = std::max(offset, extents.front().high);
    extents = {std::ranges::upper_bound(extents, offset, {}, &Extent::high), extents.end()};
    if (extents.empty()) {
      obstacles_.pop_back();
    } else {
      std::ranges::push_heap(obstacles_, std::greater{}, lowest);
    }
  }
  add(item, offset, bytes);
  return offset;
}

void PlacedItems::join(Extents& extents, Extent extent) {
  const auto first = std::ranges::lower_bound(extents, extent.low, {}, &Extent::high);
  const auto past = std::ranges::upper_bound(first, extents.end(), extent.high, {}, &Extent::low);
  if (first == past) {
    extents.insert(first, extent);
    return;
  }
  *first = {std::min(first->low, extent.low), std::max(std::prev(past)->high, extent.high)};
  extents.erase(first + 1, past);
}

/// `extent` lies within one of them.
void PlacedItems::cut(Extents& extents, Extent extent) {
  auto place = std::ranges::upper_bound(extents, extent.low, {}, &Extent::high);
  const Extent whole = *place;
  place = extents.erase(place);
  if (extent.high < whole.high) place = extents.insert(place, {extent.high, whole.high});
  if (whole.low < extent.low) extents.insert(place, {whole.low, extent.low});
}

void PlacedItems::add(std::size_t item, std::size_t offset, std::size_t bytes) {
  if (bytes == 0) return;
  places_[item] = {offset, offset + bytes};
  for (std::size_t node = tree_.leaf_of(item); node != 0; node /= 2) join(taken_[node], places_[item]);
}

void PlacedItems::remove(std::size_t item) {
  const Extent freed = std::exchange(places_[item], {});
  if (freed.high == 0) return;
  const std::size_t leaf = tree_.leaf_of(item);
  taken_[leaf].clear();
  for (const std::size_t other : tree_.members_of(leaf)) {
    if (places_[other].high != 0) join(taken_[leaf], places_[other]);
  }
  // Other items may take the same bytes at other times.
  for (std::size_t node = leaf / 2; node != 0; node /= 2) {
    cut(taken_[node], freed);
    for (const std::size_t child : {2 * node, (2 * node) + 1}) {
      const Extents& theirs = taken_[child];
      for (auto each = std::ranges::upper_bound(theirs, freed.low, {}, &Extent::high);
           each != theirs.end() && each->low < freed.high; ++each) {
        join(taken_[node], *each);
      }
    }
  }
}

}  // namespace plimsoll::detail::job

#pragma once

#include <span>
#include <vector>

#include "library/job/lifetime_tree.hpp"

namespace plimsoll::detail::job {

/// Finds places for items among those that already have theirs. An item is named by the index of its
/// lifetime.
class PlacedItems {
 public:
  /// No item is placed at first. The lifetimes must outlive it.
  explicit PlacedItems(const std::vector<const Lifetime*>& lifetimes);

  /// Gives the item the lowest offset that is free for its lifetime. In a very large job it passes only so
  /// many obstacles one by one, and then goes above them all.
  std::size_t place(std::size_t item, std::size_t bytes);
  void add(std::size_t item, std::size_t offset, std::size_t bytes);
  void remove(std::size_t item);

 private:
  struct Extent {
    std::size_t low = 0;
    std::size_t high = 0;
  };
  /// They rise, and do not touch.
  using Extents = std::vector<Extent>;

  static void join(Extents& extents, Extent extent);
  static void cut(Extents& extents, Extent extent);
  /// Adds to `obstacles_` what the placed items below `node` take while `life` lasts.
  void collect_obstacles(const Lifetime& life, std::size_t node);

  LifetimeTree tree_;
  std::size_t most_obstacles_;
  /// For each item. It is empty unless the item is placed.
  std::vector<Extent> places_;
  /// For each node, what the placed items below it take at any time.
  std::vector<Extents> taken_;
  std::vector<std::span<const Extent>> obstacles_;
};

}  // namespace plimsoll::detail::job

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "library/job/schedule.hpp"

namespace plimsoll::detail::job {

/// Groups lifetimes that are alike, so that one comparison tells how another lies to a whole group. It is a
/// k-d tree over their streams and their first and last uses. Nodes count from 1, as in a binary heap.
class LifetimeTree {
 public:
  /// The lifetimes must outlive it. A member is an index of them.
  explicit LifetimeTree(std::vector<const Lifetime*> lifetimes);
  LifetimeTree(const LifetimeTree&) = delete;
  LifetimeTree& operator=(const LifetimeTree&) = delete;
  ~LifetimeTree() = default;

  [[nodiscard]] const Lifetime& lifetime_of(std::size_t member) const noexcept { return *lifetimes_[member]; }
  [[nodiscard]] std::size_t node_count() const noexcept { return 2 * leaf_count_; }
  [[nodiscard]] bool is_leaf(std::size_t node) const noexcept { return node >= leaf_count_; }
  [[nodiscard]] std::size_t leaf_of(std::size_t member) const noexcept { return leaf_of_[member]; }
  [[nodiscard]] std::span<const std::size_t> members_of(std::size_t leaf) const noexcept {
    return members_of_[leaf - leaf_count_];
  }

  /// These two may be false although it is so.
  [[nodiscard]] bool surely_meets_all(const Lifetime& life, std::size_t node) const noexcept;
  [[nodiscard]] bool surely_meets_none(const Lifetime& life, std::size_t node) const noexcept;
  [[nodiscard]] bool meets_all(const Lifetime& life, std::size_t node = 1) const noexcept;

 private:
  /// These bound, on one stream, the first use of a node's members and the first step after all their uses.
  struct Bounds {
    Moment least_start = never;
    Moment most_start = 0;
    Moment least_free = never;
    Moment most_free = 0;
  };

  void add_to_leaf(std::size_t member, std::size_t node) noexcept;
  void split(std::span<std::size_t> members, std::size_t node);
  [[nodiscard]] std::span<const Bounds> bounds_of(std::size_t node) const noexcept {
    return std::span{bounds_}.subspan(node * stream_count_, stream_count_);
  }
  void widen(std::size_t node, std::size_t stream, const Bounds& other) noexcept;

  std::vector<const Lifetime*> lifetimes_;
  std::size_t stream_count_ = 0;
  std::size_t leaf_count_;
  std::vector<std::size_t> order_;
  std::vector<std::size_t> leaf_of_;
  std::vector<std::span<const std::size_t>> members_of_;
  std::vector<Bounds> bounds_;
  /// For each node, whether a member is there between runs, and whether one is there at their start.
  std::vector<bool> has_lasting_;
  std::vector<bool> has_input_;
};

}  // namespace plimsoll::detail::job

#pragma once

#include <vector>

#include "library/heap/node.hpp"

namespace plimsoll::detail {

/// Finds live blocks by address. It is a hash table chained through the nodes themselves. A new block goes to
/// the front of its chain, so freeing it touches none of the blocks that have been live for long.
class BlockTable {
 public:
  /// Makes sure that the next insert cannot fail.
  void prepare() {
    if (2 * size_ > mask_) [[unlikely]] {
      grow();
    }
  }

  void insert(Node* node) noexcept {
    Node*& head = bucket(node->range.address);
    node->next = head;
    head = node;
    ++size_;
  }

  /// Returns the link that points to the block, or to null.
  [[nodiscard]] Node*& find(Address address) noexcept {
    Node** link = &bucket(address);
    while (*link != nullptr && (*link)->range.address != address) link = &(*link)->next;
    return *link;
  }

  void remove(Node*& link) noexcept {
    link = link->next;
    --size_;
  }

  [[nodiscard]] std::vector<Node*> all() const {
    std::vector<Node*> nodes;
    nodes.reserve(size_);
    for (Node* node : buckets_) {
      for (; node != nullptr; node = node->next) nodes.push_back(node);
    }
    return nodes;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return buckets_.size() * sizeof(void*); }

 private:
  static constexpr unsigned first_bits = 5;

  Node*& bucket(Address address) noexcept {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    // Neighbouring blocks get neighbouring buckets, so a busy corner of a large heap stays in the cache.
    const std::uint64_t start = ((address >> 16U) * golden_ratio) >> shift_;
    return buckets_[(start + (address / granule_bytes)) & mask_];
  }

  [[gnu::noinline]] void grow() {
    const std::vector<Node*> nodes = all();
    buckets_ = std::vector<Node*>(2 * buckets_.size());
    --shift_;
    mask_ = buckets_.size() - 1;
    size_ = 0;
    for (Node* node : nodes) insert(node);
  }

  std::vector<Node*> buckets_ = std::vector<Node*>(std::size_t{1} << first_bits);
  unsigned shift_ = 64 - first_bits;
  std::size_t mask_ = buckets_.size() - 1;
  std::size_t size_ = 0;
};

}  // namespace plimsoll::detail

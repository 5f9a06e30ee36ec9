#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "library/heap/node.hpp"
#include "support/base/choose.hpp"

namespace plimsoll::detail {

/// Sorts free nodes by size, with 32 bins to each power of two. Two levels of bitmap find the next bin in use
/// in constant time.
class SizeBins {
 public:
  /// Ranges must be smaller than this.
  static constexpr std::size_t limit_bytes = std::size_t{1} << 50U;
  static constexpr unsigned none = ~0U;

  static unsigned bin_of(std::size_t bytes) noexcept {
    const std::size_t granules = bytes / granule_bytes;
    const auto shift = static_cast<unsigned>(std::bit_width(granules | steps)) - step_bits - 1;
    return (shift * steps) + static_cast<unsigned>(granules >> shift);
  }

  /// It must precede the first node of this size or more. Most indexes hold no large node or none at all, and
  /// so stay small.
  void prepare(std::size_t node_bytes) {
    if (bin_of(node_bytes) < heads_.size()) return;
    const std::size_t count = round_up(bin_of(node_bytes) + 1, 64);
    heads_.reserve(count);
    heads_.resize(count);
    for (Node*& head : heads_) {
      if (head != nullptr) head->link = &head;
    }
  }
  [[nodiscard]] std::size_t bytes() const noexcept { return heads_.size() * sizeof(void*); }

  void insert(Node* node) noexcept { insert(node, bin_of(node->range.bytes)); }

  /// Moves a node whose size has changed. A small block rarely takes a large range out of its bin.
  void update(Node* node) noexcept {
    const unsigned bin = bin_of(node->range.bytes);
    if (bin == node->bin) return;
    remove(node);
    insert(node, bin);
  }

  void remove(Node* node) noexcept {
    Node* next = node->next;
    Node** link = node->link;
    const unsigned bin = node->bin;
    *link = next;
    choose(next != nullptr, next, node)->link = link;  // For the last in its bin, that changes nothing.
    const std::uint64_t word = words_[bin / 64] &= ~bit(bin % 64, heads_[bin] == nullptr);
    summary_ &= ~bit(bin / 64, word == 0);
  }

  [[nodiscard]] Node* head(unsigned bin) const noexcept { return heads_[bin]; }

  /// Returns the first bin in use from `bin` on, or `none`.
  [[nodiscard]] unsigned first_from(unsigned bin) const noexcept {
    const std::uint64_t near = words_[bin / 64] & (~std::uint64_t{0} << (bin % 64));
    const std::uint64_t in_use = (summary_ & (~std::uint64_t{1} << (bin / 64))) | bit(bin / 64, near != 0);
    if (in_use == 0) return none;
    const auto index = static_cast<unsigned>(std::countr_zero(in_use));
    return (index * 64) + static_cast<unsigned>(std::countr_zero(choose(near != 0, near, words_[index])));
  }

 private:
  static constexpr unsigned step_bits = 5;
  static constexpr unsigned steps = 1U << step_bits;
  static constexpr unsigned word_count = 20;

  static constexpr std::uint64_t bit(unsigned index, bool value = true) noexcept {
    return static_cast<std::uint64_t>(value) << index;
  }

  void insert(Node* node, unsigned bin) noexcept {
    node->bin = static_cast<std::uint16_t>(bin);
    Node*& head = heads_[bin];
    choose(head != nullptr, head, node)->link = &node->next;
    node->link = &head;
    node->next = head;
    head = node;
    words_[bin / 64] |= bit(bin % 64);
    summary_ |= bit(bin / 64);
  }

  std::uint64_t summary_ = 0;
  std::vector<Node*> heads_;
  std::array<std::uint64_t, word_count> words_{};
};

}  // namespace plimsoll::detail

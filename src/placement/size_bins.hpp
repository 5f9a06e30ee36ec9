#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "placement/node.hpp"

namespace plimsoll::detail {

/// Free nodes by size: 32 bins to each power of two, and two levels of bitmap to find the next bin in
/// use in constant time.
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

  void insert(Node* node) noexcept { insert(node, bin_of(node->range.bytes)); }

  /// The node's size has changed. A small block rarely takes a large range out of its bin.
  void update(Node* node) noexcept {
    const unsigned bin = bin_of(node->range.bytes);
    if (bin == node->bin) return;
    remove(node);
    insert(node, bin);
  }

  void remove(Node* node) noexcept {
    if (node->next != nullptr) node->next->previous = node->previous;
    if (node->previous != nullptr) {
      node->previous->next = node->next;
      return;
    }
    const unsigned bin = node->bin;
    heads_[bin] = node->next;
    const std::uint64_t word = words_[bin / 64] &= ~bit(bin % 64, node->next == nullptr);
    summary_ &= ~bit(bin / 64, word == 0);
  }

  [[nodiscard]] Node* head(unsigned bin) const noexcept { return heads_[bin]; }

  /// The first bin in use from `bin` on, or `none`.
  [[nodiscard]] unsigned first_from(unsigned bin) const noexcept {
    unsigned index = bin / 64;
    std::uint64_t word = words_[index] & (~std::uint64_t{0} << (bin % 64));
    if (word == 0) {
      const std::uint64_t later = summary_ & (~std::uint64_t{1} << index);
      if (later == 0) return none;
      index = static_cast<unsigned>(std::countr_zero(later));
      word = words_[index];
    }
    return (index * 64) + static_cast<unsigned>(std::countr_zero(word));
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
    node->previous = nullptr;
    node->next = head;
    if (head != nullptr) head->previous = node;
    head = node;
    words_[bin / 64] |= bit(bin % 64);
    summary_ |= bit(bin / 64);
  }

  std::uint64_t summary_ = 0;
  std::array<std::uint64_t, word_count> words_{};
  std::array<Node*, std::size_t{word_count} * 64> heads_{};
};

}  // namespace plimsoll::detail

#pragma once

#include <cstdint>
#include <vector>

#include "library/heap/range_index.hpp"

namespace plimsoll::detail {

/// Guesses whether the next block will be freed soon, so that temporaries go to the high end of a free
/// range and lasting blocks to the low end.
///
/// A temporary between lasting blocks leaves a hole. The next block of about that size fills it and
/// leaves a sliver, which is smaller than a page and so can never be moved. Programs repeat their
/// sequence of allocations and frees even when the sizes change, so that sequence is the key, as in a
/// branch predictor. One bit per key, the last outcome, makes a repeated run place its blocks the same
/// way each time, which is what lets the heap reuse its mappings.
///
/// A block for which `counts` is false goes to the low end and changes nothing. It takes the same path, to
/// spare the caller a branch.
class LifetimePredictor {
 public:
  /// Call it before a block. The table is large, so it has one word until a block counts.
  void prepare(bool counts) {
    if (static_cast<unsigned>(counts) > mask_) [[unlikely]] {
      was_brief_.resize((1U << 16U) / 64);
      mask_ = static_cast<unsigned>(was_brief_.size()) - 1;
    }
  }

  void forget() noexcept {
    clock_ = history_ = 0;
    std::ranges::fill(was_brief_, 0);
  }

  [[nodiscard]] std::size_t bytes() const noexcept { return was_brief_.size() * sizeof(std::uint64_t); }

  [[nodiscard]] End next_end(bool counts) const noexcept {
    return static_cast<End>((was_brief_[(history_ / 64U) & mask_] >> (history_ % 64)) &
                            static_cast<unsigned>(counts));
  }

  void note_allocation(Node& node, bool counts) noexcept {
    node.context = history_;
    node.birth = clock_;
    advance(static_cast<unsigned>(counts), static_cast<unsigned>(counts));
  }

  void note_free(const Node& node, bool counts) noexcept {
    const bool is_brief = static_cast<std::uint16_t>(clock_ - node.birth) < brief_events;
    std::uint64_t& word = was_brief_[(node.context / 64U) & mask_];
    const unsigned bit = node.context % 64;
    word ^= (((word >> bit) ^ static_cast<unsigned>(is_brief)) & static_cast<unsigned>(counts)) << bit;
    advance(static_cast<unsigned>(counts), 0);
  }

 private:
  static constexpr std::uint32_t brief_events = 128;

  void advance(unsigned steps, unsigned event) noexcept {
    history_ = static_cast<std::uint16_t>((unsigned{history_} << steps) | event);
    clock_ = static_cast<std::uint16_t>(clock_ + steps);
  }

  /// It wraps, so one lasting block in 500 is taken for a brief one.
  std::uint16_t clock_ = 0;
  /// It holds the last 16 events, with one for an allocation, zero for a free.
  std::uint16_t history_ = 0;
  unsigned mask_ = 0;
  std::vector<std::uint64_t> was_brief_ = std::vector<std::uint64_t>(1);
};

}  // namespace plimsoll::detail

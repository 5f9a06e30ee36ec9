#pragma once

#include <array>
#include <cstdint>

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
  [[nodiscard]] End next_end(bool counts) const noexcept {
    return static_cast<End>((was_brief_[history_ / 64] >> (history_ % 64)) & static_cast<unsigned>(counts));
  }

  void note_allocation(Node& node, bool counts) noexcept {
    node.context = history_;
    node.birth = clock_;
    advance(static_cast<unsigned>(counts), static_cast<unsigned>(counts));
  }

  void note_free(const Node& node, bool counts) noexcept {
    const bool is_brief = static_cast<std::uint16_t>(clock_ - node.birth) < brief_events;
    std::uint64_t& word = was_brief_[node.context / 64];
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
  std::array<std::uint64_t, (1U << 16U) / 64> was_brief_{};
};

}  // namespace plimsoll::detail

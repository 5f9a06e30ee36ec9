#pragma once

#include <bitset>
#include <cstdint>

#include "placement/range_index.hpp"

namespace plimsoll::detail {

/// Guesses whether the next block will be freed soon, so that temporaries go to the high end of a free
/// range and lasting blocks to the low end.
///
/// A temporary between lasting blocks leaves a hole. The next block of about that size fills it and
/// leaves a sliver, which is smaller than a page and so can never be moved. Programs repeat their
/// sequence of allocations and frees even when the sizes change, so that sequence is the key, as in a
/// branch predictor. One bit per key, the last outcome, makes a repeated run place its blocks the same
/// way each time, which is what lets the heap reuse its mappings.
class LifetimePredictor {
 public:
  [[nodiscard]] End next_end() const noexcept { return was_brief_[history_] ? End::high : End::low; }

  void note_allocation(Node& node) noexcept {
    node.context = history_;
    node.birth = clock_;
    advance(1);
  }

  void note_free(const Node& node) noexcept {
    was_brief_[node.context] = static_cast<std::uint16_t>(clock_ - node.birth) < brief_events;
    advance(0);
  }

 private:
  static constexpr std::uint32_t brief_events = 128;

  void advance(unsigned event) noexcept {
    history_ = static_cast<std::uint16_t>((unsigned{history_} << 1U) | event);
    ++clock_;
  }

  /// It wraps, so one lasting block in 500 is taken for a brief one.
  std::uint16_t clock_ = 0;
  /// The last 16 events: one for an allocation, zero for a free.
  std::uint16_t history_ = 0;
  std::bitset<std::size_t{1} << 16U> was_brief_;
};

}  // namespace plimsoll::detail

#pragma once

#include <optional>
#include <plimsoll/buffer.hpp>

#include "library/buffer/replica.hpp"

namespace plimsoll::detail {

/// Watches the moves that one buffer's views cause, for habits that cost more than their authors know.
class Advisor {
 public:
  /// Returns a kind of advice the first time that the moves call for it.
  std::optional<Advice::Kind> note_move(const Replica& to, const Replica& from, const ByteIntervals& moved);

  static Advice describe(Advice::Kind kind, std::string_view label, const Site& site);

 private:
  const Replica* last_to_ = nullptr;
  const Replica* last_from_ = nullptr;
  ByteInterval last_hull_{};
  std::size_t reversals_ = 0;
  std::size_t small_run_ = 0;
  bool has_told_ping_pong_ = false;
  bool has_told_small_copies_ = false;
};

void give_advice(const Advice& advice) noexcept;

}  // namespace plimsoll::detail

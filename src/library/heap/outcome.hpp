#pragma once

#include "library/heap/timeline.hpp"

namespace plimsoll::detail {

/// Holds the result of one try to find room.
struct Outcome {
  enum class Kind : std::uint8_t { granted, after_work, refused };

  static Outcome granted() { return {}; }
  /// There will be room once some of `work` has finished, which it may have already.
  static Outcome after(SyncPoints work = {}) { return {Kind::after_work, std::move(work)}; }
  /// `needed_bytes` is the least that would have to be held, or zero if that is unknown.
  static Outcome refused(std::size_t needed_bytes = 0) { return {Kind::refused, {}, needed_bytes}; }

  [[nodiscard]] bool is_granted() const noexcept { return kind == Kind::granted; }

  Kind kind = Kind::granted;
  SyncPoints work{};
  std::size_t needed_bytes = 0;
};

}  // namespace plimsoll::detail

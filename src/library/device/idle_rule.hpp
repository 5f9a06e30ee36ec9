#pragma once

#include <algorithm>

#include "library/heap/heap.hpp"

namespace plimsoll::detail {

/// Decides from a heap's pulse, taken at even beats, when its cache has been idle.
///
/// A heap that allocates nothing gives all back. One that is at work gives back what was free at every beat
/// of a longer stretch. That can miss brief peaks, so the stretch doubles whenever the heap grows again soon
/// after.
class IdleRule {
 public:
  static constexpr unsigned beats_to_idle = 4;

  /// The bytes to give back now.
  std::size_t beat(const Heap::Pulse& now) noexcept {
    const bool has_grown = now.held_bytes > last_.held_bytes;
    const bool is_still = now.allocations == last_.allocations && now.live_bytes == last_.live_bytes;
    const std::size_t spare_bytes = excess(now.held_bytes, now.live_bytes);
    last_ = now;
    if (has_grown && probation_ != 0) stretch_ = std::min(2 * stretch_, longest_stretch);
    probation_ = has_grown || probation_ == 0 ? 0 : probation_ - 1;
    still_beats_ = is_still ? still_beats_ + 1 : 0;
    least_spare_bytes_ = settled_beats_ == 0 ? spare_bytes : std::min(least_spare_bytes_, spare_bytes);
    settled_beats_ = has_grown ? 0 : settled_beats_ + 1;

    if (still_beats_ == beats_to_idle) {
      still_beats_ = settled_beats_ = 0;
      return spare_bytes;
    }
    if (settled_beats_ < stretch_) return 0;
    settled_beats_ = 0;
    const std::size_t bytes = excess(least_spare_bytes_, std::max(margin_bytes, now.live_bytes / 8));
    if (bytes != 0) probation_ = 4 * stretch_;
    return bytes;
  }

  void note_released(std::size_t bytes) noexcept { last_.held_bytes = excess(last_.held_bytes, bytes); }

 private:
  static constexpr unsigned longest_stretch = 64 * beats_to_idle;
  static constexpr std::size_t margin_bytes = std::size_t{8} << 20U;

  Heap::Pulse last_;
  unsigned stretch_ = 2 * beats_to_idle;
  unsigned still_beats_ = 0;
  unsigned settled_beats_ = 0;
  unsigned probation_ = 0;
  std::size_t least_spare_bytes_ = 0;
};

}  // namespace plimsoll::detail

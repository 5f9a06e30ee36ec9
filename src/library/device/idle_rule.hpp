#pragma once

#include <algorithm>

#include "library/heap/heap_group.hpp"

namespace plimsoll::detail {

/// Decides from samples of a heap, taken at even intervals, when its free pages have been idle.
///
/// A heap that allocates nothing gives all back. One that is at work gives back what was free at every sample
/// of a longer window. That can miss brief peaks, so the window doubles whenever the heap grows again soon
/// after.
class IdleRule {
 public:
  static constexpr unsigned samples_to_idle = 4;

  /// Returns the bytes to give back now.
  std::size_t note_sample(const HeapGroup::IdleSample& now) noexcept {
    const bool has_grown = now.held_bytes > last_.held_bytes;
    const bool is_still = now.allocations == last_.allocations && now.live_bytes == last_.live_bytes;
    const std::size_t spare_bytes = excess(now.held_bytes, now.live_bytes);
    last_ = now;
    if (has_grown && watched_samples_ != 0) window_ = std::min(2 * window_, longest_window);
    watched_samples_ = has_grown || watched_samples_ == 0 ? 0 : watched_samples_ - 1;
    still_samples_ = is_still ? still_samples_ + 1 : 0;
    least_spare_bytes_ = settled_samples_ == 0 ? spare_bytes : std::min(least_spare_bytes_, spare_bytes);
    settled_samples_ = has_grown ? 0 : settled_samples_ + 1;

    if (still_samples_ == samples_to_idle) {
      still_samples_ = settled_samples_ = 0;
      return spare_bytes;
    }
    if (settled_samples_ < window_) return 0;
    settled_samples_ = 0;
    const std::size_t bytes = excess(least_spare_bytes_, std::max(margin_bytes, now.live_bytes / 8));
    if (bytes != 0) watched_samples_ = 4 * window_;
    return bytes;
  }

  void note_released(std::size_t bytes) noexcept { last_.held_bytes = excess(last_.held_bytes, bytes); }

 private:
  static constexpr unsigned longest_window = 64 * samples_to_idle;
  static constexpr std::size_t margin_bytes = std::size_t{8} << 20U;

  HeapGroup::IdleSample last_;
  unsigned window_ = 2 * samples_to_idle;
  unsigned still_samples_ = 0;
  unsigned settled_samples_ = 0;
  /// Growth within this many more samples shows that the last release was too early.
  unsigned watched_samples_ = 0;
  std::size_t least_spare_bytes_ = 0;
};

}  // namespace plimsoll::detail

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "library/buffer/uses.hpp"
#include "library/device/device_core.hpp"

namespace plimsoll::detail {

/// Guesses when a buffer is next used on a device, from the gaps between its earlier uses. Time counts the
/// views that are opened on that device.
///
/// The best buffer to spill is the one needed last. In a cyclic sweep that is one that has just been used, so
/// the least recently used is the worst choice there. Several gaps are kept because a sweep may use each
/// buffer a few times in a row, as a stencil does.
class UseHistory {
 public:
  void note_use(std::uint64_t now) noexcept {
    if (last_ != 0) {
      const std::uint64_t gap = now - last_;
      auto* slot = std::ranges::find_if(
          gaps_, [&](std::uint64_t old) { return 4 * std::max(old, gap) <= 5 * std::min(old, gap); });
      if (slot == gaps_.end()) slot = &gaps_.back();
      *slot = gap;
      std::rotate(gaps_.begin(), slot, slot + 1);
    }
    last_ = now;
  }

  [[nodiscard]] std::uint64_t time_to_next_use(std::uint64_t now) const noexcept {
    const std::uint64_t idle = now - std::min(last_, now);
    const std::uint64_t longest = std::ranges::max(gaps_);
    // Of those used once, the newest go first, or the first pass of a sweep would push out all that the
    // second needs.
    if (longest == 0) return never - idle;
    if (idle > longest) return 2 * (idle - longest);
    std::uint64_t next = longest;
    for (const std::uint64_t gap : gaps_) {
      if (gap >= std::max<std::uint64_t>(idle, 1)) next = std::min(next, gap);
    }
    return next - idle;
  }

 private:
  static constexpr std::uint64_t never = std::uint64_t{1} << 60U;

  std::uint64_t last_ = 0;
  /// The newest comes first, and unused entries are zero.
  std::array<std::uint64_t, 8> gaps_{};
};

class BufferEvictor;
class SpillQueue;

/// A replica is a buffer's copy on one device, or on the host.
struct Replica {
  /// It is null on the host.
  std::shared_ptr<DeviceCore> device{};
  /// It is zero while the replica has no memory.
  Address address = 0;
  /// This device allocated the memory. It is null if the memory is not the buffer's to free.
  std::shared_ptr<DeviceCore> allocator{};

  /// The replica has the newest data at these offsets.
  ByteIntervals valid{};
  Uses uses{};
  std::size_t open_views = 0;

  BufferEvictor* evictor = nullptr;
  UseHistory history{};
  /// It is null for a replica that is never spilled.
  SpillQueue* spill_queue = nullptr;
  /// The queue has been told of a change, and has not ranked the replica since.
  bool is_outdated = false;

  /// It was spilled, so the move that brings it back is not the program's fault and leads to no advice.
  bool was_spilled = false;
};

}  // namespace plimsoll::detail

#pragma once

#include <atomic>
#include <optional>

#include "library/driver/sycl/module/sycl_queue.hpp"

namespace plimsoll::detail {

/// Driver's plain allocations, as unified shared memory. Thread-safe.
class SyclUsm {
 public:
  /// `info` must outlive it.
  SyclUsm(SharedPlace place, const DeviceInfo& info) : place_{std::move(place)}, info_{info} {}

  [[nodiscard]] Address allocate(std::size_t bytes, MemoryKind kind);
  void free(Range range, MemoryKind kind) noexcept;
  /// Passes a managed chunk's wishes on, where the backend takes them. It waits for `idle`.
  void advise(const Chunk& chunk, SyclQueue& idle) const noexcept;

  /// Device memory that was taken or given back in another way.
  void note_taken(std::size_t bytes) noexcept { taken_bytes_ += bytes; }
  void note_returned(std::size_t bytes) noexcept { taken_bytes_ -= bytes; }
  /// Nothing if the device does not tell.
  [[nodiscard]] static std::optional<std::size_t> measure_free_bytes(const sycl::device& device) noexcept;
  /// Where the device does not tell, this knows only of what it has handed out itself.
  [[nodiscard]] std::size_t free_bytes() const;

  [[nodiscard]] ForeignMemory classify(Address address) const;

 private:
  SharedPlace place_;
  const DeviceInfo& info_;
  std::atomic<std::size_t> taken_bytes_{0};
};

}  // namespace plimsoll::detail

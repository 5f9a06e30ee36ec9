#pragma once

#include <atomic>
#include <plimsoll/error.hpp>

#include "library/residency/kind_heaps.hpp"

namespace plimsoll::detail {

/// Decides where a block goes that does not fit the device's budget, and counts such blocks. They get host
/// memory that kernels can reach, and stay there until they are freed. It is thread-safe.
class Overflow {
 public:
  /// With `prefers_device_addresses`, host pages are mapped at addresses of the device where the driver can
  /// do that, so that a program which expects device memory cannot tell. Otherwise the blocks are pinned
  /// memory.
  Overflow(Driver& driver, KindHeaps& heaps, bool prefers_device_addresses) noexcept
      : driver_{driver},
        heaps_{heaps},
        maps_pages_{prefers_device_addresses && driver.capabilities().host_pages} {}

  [[nodiscard]] bool is_possible() const noexcept { return driver_.info().has(MemoryKind::pinned); }
  [[nodiscard]] Heap& heap();
  void count_block() noexcept { ++block_count_; }
  void add_statistics(Statistics& statistics);

  /// Returns what to tell the user about a block that was refused without the option.
  [[nodiscard]] static std::string_view advice(const DeviceInfo& info) noexcept;
  /// Adds the reason why a block that had the option was refused all the same.
  [[nodiscard]] OutOfMemory explain(const OutOfMemory& refusal) const;

 private:
  Driver& driver_;
  KindHeaps& heaps_;
  bool maps_pages_;
  std::atomic<std::uint64_t> block_count_{0};
};

}  // namespace plimsoll::detail

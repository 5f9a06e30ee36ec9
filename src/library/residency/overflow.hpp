#pragma once

#include <atomic>
#include <plimsoll/error.hpp>

#include "library/residency/kind_heaps.hpp"

namespace plimsoll::detail {

class Gate;
class Pager;

/// Holds the blocks that may pass the device's budget. It is thread-safe.
///
/// With a gate they all live in a paged heap. Without one, those that do not fit get host memory that kernels
/// can reach, and stay there until they are freed.
class Overflow {
 public:
  /// With `prefers_device_addresses`, host pages are mapped at addresses of the device where the driver can
  /// do that, so that a program which expects device memory cannot tell. Otherwise the blocks are pinned
  /// memory.
  Overflow(Driver& driver, HeapGroup& group, KindHeaps& heaps, Gate* gate,
           bool prefers_device_addresses) noexcept
      : driver_{driver},
        group_{group},
        heaps_{heaps},
        gate_{can_page(driver) ? gate : nullptr},
        maps_pages_{prefers_device_addresses && driver.capabilities().host_pages} {}

  [[nodiscard]] bool is_possible() const noexcept { return driver_.info().has(MemoryKind::pinned); }
  [[nodiscard]] Heap& heap();
  /// It tells the user how to get paging, if the first block has gone without for lack of a gate.
  void count_block() noexcept;

  [[nodiscard]] bool pages() const noexcept { return gate_ != nullptr; }
  /// Makes the pager on the first call. It needs `pages()`.
  [[nodiscard]] Heap& paged_heap();
  /// It is null until there is a paged heap.
  [[nodiscard]] Pager* pager() const noexcept { return pager_; }
  /// Gives the paged heap's free pages back, and returns the bytes that the device has got.
  std::size_t trim_paged(bool wait);

  void add_statistics(Statistics& statistics);

  /// Returns what to tell the user about a block that was refused without the option.
  [[nodiscard]] static std::string_view advice(const DeviceInfo& info) noexcept;
  /// Adds the reason why a block that had the option was refused all the same.
  [[nodiscard]] OutOfMemory explain(const OutOfMemory& refusal) const;

 private:
  static bool can_page(const Driver& driver) noexcept {
    return driver.pages() != nullptr && driver.capabilities().host_pages &&
           driver.capabilities().aliases_pages;
  }

  Driver& driver_;
  HeapGroup& group_;
  KindHeaps& heaps_;
  Gate* gate_;
  bool maps_pages_;
  std::atomic<std::uint64_t> block_count_{0};
  std::mutex making_pager_;
  /// `heaps_` owns both. The pager is set last.
  Heap* paged_heap_ = nullptr;
  std::atomic<Pager*> pager_{nullptr};
};

/// Returns the gate of `plimsoll run` for a driver's devices, or null.
Gate* gate_of(const Driver& driver) noexcept;

}  // namespace plimsoll::detail

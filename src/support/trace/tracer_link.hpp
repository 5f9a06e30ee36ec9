#pragma once

#include <plimsoll/export.h>

#include <cstdint>
#include <optional>
#include <plimsoll/device_info.hpp>
#include <string_view>

#include "support/trace/event.hpp"

namespace plimsoll::detail {

class Gate;

/// What the library asks of the tracer that `plimsoll run` has loaded. The two have separate C++ runtimes, so
/// no exception and no ownership passes between them.
class TracerLink {
 public:
  /// Gives the bytes that a heap holds, without a call of the driver.
  using ReadHeap = std::size_t (*)(void* heap) noexcept;
  /// Gives the free pages of the program's heaps on a device, such as "cuda:0", back to the driver.
  using TrimHeaps = void (*)(const char* device) noexcept;

  /// Returns the number by which events name the device.
  virtual std::uint64_t add_device(const DeviceInfo& info, std::uint64_t traits) noexcept = 0;
  /// Returns the run's budget for that device.
  virtual std::optional<std::size_t> ceiling(std::uint64_t device, std::size_t total_bytes,
                                             std::size_t free_bytes) noexcept = 0;
  /// `read` is called at each sample from now on.
  virtual void watch_heap(std::uint64_t device, ReadHeap read, void* heap) noexcept = 0;
  /// `trim` is called before the program is refused other memory.
  virtual void offer_trimming(TrimHeaps trim) noexcept = 0;
  /// Records the event with the caller's stack.
  virtual void record(const Event& event, std::string_view label) noexcept = 0;
  virtual void count_heap_calls(int change) noexcept = 0;
  /// Returns the gate for a family of devices such as "cuda", or null if the tracer has none for it.
  virtual Gate* gate(std::string_view family) noexcept = 0;

 protected:
  TracerLink() = default;
  ~TracerLink() = default;
};

/// Returns null outside `plimsoll run`.
TracerLink* tracer_link() noexcept;

/// While it lives, what this thread asks of a driver is the heap's own business, and not the program's.
class HeapCall {
 public:
  HeapCall() noexcept {
    if (link_ != nullptr) link_->count_heap_calls(1);
  }
  HeapCall(const HeapCall&) = delete;
  HeapCall& operator=(const HeapCall&) = delete;
  ~HeapCall() {
    if (link_ != nullptr) link_->count_heap_calls(-1);
  }

 private:
  TracerLink* link_ = tracer_link();
};

}  // namespace plimsoll::detail

// The library finds it by name. It gives null to another release, and its signature never changes.
extern "C" {
PLIMSOLL_API plimsoll::detail::TracerLink* plimsoll_tracer_link(const char* version) noexcept;
}

#pragma once

#include <plimsoll/export.h>

#include <cstdint>
#include <optional>
#include <plimsoll/device_info.hpp>
#include <string_view>

#include "trace/event.hpp"

namespace plimsoll::detail {

/// What the library asks of the tracer that `plimsoll run` has loaded. The two have separate C++ runtimes, so
/// no exception and no ownership passes between them.
class TracerLink {
 public:
  /// Gives the bytes that a heap holds, without a call of the driver.
  using ReadHeap = std::size_t (*)(void* heap) noexcept;

  /// Returns the number by which events name the device.
  virtual std::uint64_t add_device(const DeviceInfo& info) noexcept = 0;
  /// The run's budget for that device.
  virtual std::optional<std::size_t> ceiling(std::uint64_t device, std::size_t total_bytes,
                                             std::size_t free_bytes) noexcept = 0;
  /// `read` is called at each sample from now on.
  virtual void watch_heap(std::uint64_t device, ReadHeap read, void* heap) noexcept = 0;
  /// Adds the caller's stack.
  virtual void record(const Event& event, std::string_view label) noexcept = 0;
  virtual void count_heap_calls(int change) noexcept = 0;

 protected:
  TracerLink() = default;
  ~TracerLink() = default;
};

/// Null outside `plimsoll run`.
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

/// What the tracer asks of the library: one device's heap, to serve a program's calls of cuMemAlloc.
/// Thread-safe.
class RunHeap {
 public:
  /// Memory that no queued work can touch, or zero. On the host it still has a device's address.
  virtual Address allocate(std::size_t bytes, bool is_on_host) noexcept = 0;
  /// No queued work may still touch it.
  virtual void deallocate(Address address, bool is_on_host) noexcept = 0;
  /// Counts memory that the program takes from the driver itself.
  virtual bool charge(std::size_t bytes, bool is_on_host) noexcept = 0;
  virtual void refund(std::size_t bytes, bool is_on_host) noexcept = 0;
  /// What the budget leaves, free pages included.
  virtual std::size_t available_bytes() noexcept = 0;
  virtual void trim() noexcept = 0;
  /// Lets the other heap's device use this one's memory. False if it cannot.
  virtual bool admit(RunHeap& peer) noexcept = 0;

 protected:
  RunHeap() = default;
  ~RunHeap() = default;
};

}  // namespace plimsoll::detail

// Each side exports one of these, and the other finds it by name. They give null to another release, and
// their signatures never change.
extern "C" {
PLIMSOLL_API plimsoll::detail::TracerLink* plimsoll_tracer_link(const char* version) noexcept;
/// The heap is never destroyed. A failure is printed.
PLIMSOLL_API plimsoll::detail::RunHeap* plimsoll_run_heap(const char* version, const char* device) noexcept;
}

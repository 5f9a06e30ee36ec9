#pragma once

#include <plimsoll/export.h>

#include <array>
#include <cstdint>

#include "support/base/range.hpp"

namespace plimsoll::detail {

/// This is what cuMemAlloc gives in practice, and what textures need.
constexpr std::size_t run_heap_alignment = 512;

/// What the tracer asks of the library: a heap on one device, to serve a program's calls of cuMemAlloc. The
/// tracer sees it take pages from the driver, and keeps the budget there. Thread-safe.
class RunHeap {
 public:
  using Handle = std::array<unsigned char, 64>;
  enum class Import : std::uint8_t { done, of_the_driver, of_this_process, failed };

  /// Whether a pager serves `allocate`. It takes no lock, and is right before the first request.
  [[nodiscard]] virtual bool pages() const noexcept = 0;
  /// Returns memory that no queued work can touch, or zero. With `is_on_host` a heap that pages may send
  /// other pages to the host instead. On the host the memory still has a device's address.
  virtual Address allocate(std::size_t bytes, bool is_on_host) noexcept = 0;
  /// No queued work may still touch it.
  virtual void deallocate(Address address, bool is_on_host) noexcept = 0;
  virtual void trim(bool is_on_host) noexcept = 0;
  /// These return all that the heap holds on the device, and the part of that which is free.
  virtual std::size_t held_bytes() noexcept = 0;
  virtual std::size_t cached_bytes() noexcept = 0;
  /// Makes a handle for other processes, which differs from those with another `serial`.
  virtual bool export_block(Range block, std::uint64_t serial, Handle& handle) noexcept = 0;
  /// Maps another process's block, and says where.
  virtual Import import_block(const Handle& handle, Range& block) noexcept = 0;
  /// It waits for queued work first.
  virtual void close_import(Address start) noexcept = 0;

 protected:
  RunHeap() = default;
  ~RunHeap() = default;
};

}  // namespace plimsoll::detail

// The tracer finds it by name. It gives null to another release, and its signature never changes.
extern "C" {
/// The heap is never destroyed, and retains the device's primary context once. A failure is printed. With a
/// null device it only does all that needs the dynamic loader, so that later calls do not.
PLIMSOLL_API plimsoll::detail::RunHeap* plimsoll_run_heap(const char* version, const char* device) noexcept;
}

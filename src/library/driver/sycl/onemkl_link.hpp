#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <plimsoll/memory.hpp>

#include "library/driver/driver.hpp"

// How the SYCL module, which sees oneMKL's calls of the runtime, asks the core for memory.

namespace plimsoll::detail {

/// One USM allocation of oneMKL's.
struct OnemklRequest {
  std::size_t bytes = 0;
  /// Zero asks for none.
  std::size_t alignment = 0;
  MemoryKind kind = MemoryKind::device;
  /// It is for a pool that oneMKL keeps until the process ends, and can do without.
  bool is_lasting = false;
  /// Tells whether a queue has the request's context, and its device if it names one.
  std::function<bool(NativeStream)> is_for{};
  /// Returns a `sycl::queue*` with its context and device. Pinned memory has none.
  std::function<void*()> queue{};
};

/// It is thread-safe, and is never destroyed.
class OnemklAllocator {
 public:
  /// Returns a `sycl::event` that comes after all work on a block.
  using LastUse = std::function<std::shared_ptr<void>()>;

  /// Returns false to leave the request to the runtime. A null `block` is a refusal.
  virtual bool allocate(const OnemklRequest& request, void*& block) noexcept = 0;
  /// Returns false if the block is the runtime's. Without `last_use`, no work is using it.
  virtual bool free(void* block, const LastUse& last_use) noexcept = 0;
  /// Counts a new sycl::buffer for as long as the result lives, which may be null. Throws OutOfMemory.
  virtual std::shared_ptr<void> count_buffer(std::size_t bytes) = 0;

 protected:
  ~OnemklAllocator() = default;
};

}  // namespace plimsoll::detail

/// Sends the requests of oneMKL's libraries to the allocator, which is always the same. It is cheap unless a
/// library has been loaded since the last call. It returns false if oneMKL is not loaded, and throws if that
/// allocates in an unknown way.
extern "C" PLIMSOLL_API bool plimsoll_sycl_redirect_onemkl(plimsoll::detail::OnemklAllocator* allocator);

#pragma once

#include <cstddef>
#include <cstdint>
#include <plimsoll/error.hpp>
#include <plimsoll/stream.hpp>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define PLIMSOLL_IN_KERNELS __device__
#elif defined(SYCL_LANGUAGE_VERSION)
#include <sycl/sycl.hpp>
#define PLIMSOLL_IN_KERNELS
#else
#define PLIMSOLL_IN_KERNELS
#endif

namespace plimsoll {

/// Device memory that kernels allocate from, to build objects in place. Pass it by value to a CUDA or SYCL
/// kernel, or to a task of the host device. Any number of threads may allocate at once. Nothing is freed
/// until the memory is.
class KernelArena {
 public:
  /// Every allocation is aligned to this.
  static constexpr std::size_t alignment = 16;

  /// Makes memory of the stream's device, which the caller keeps, an empty arena in stream order.
  KernelArena(void* memory, std::size_t bytes, const Stream& stream)
      : start_{static_cast<unsigned char*>(memory)}, bytes_{bytes} {
    if (bytes < alignment || reinterpret_cast<std::uintptr_t>(memory) % alignment != 0) {
      throw Error{ErrorCode::invalid_argument, "a kernel arena needs at least 16 bytes, aligned to 16"};
    }
    stream.fill(start_, 0, alignment);
  }

  /// In a kernel: room for `count` objects, not yet constructed. Null once the arena is full.
  template <class T>
  PLIMSOLL_IN_KERNELS T* allocate(std::size_t count = 1) const {
    static_assert(alignof(T) <= alignment, "the type needs more alignment than the arena gives");
    // The count of all requests must not wrap, however many are refused.
    constexpr Count most_bytes = Count{1} << 40U;
    const Count bytes = count < most_bytes / sizeof(T)
                            ? ((count * sizeof(T)) + alignment - 1) / alignment * alignment
                            : most_bytes;
    const Count offset = alignment + add_to_count(bytes);
    return offset <= bytes_ && bytes <= bytes_ - offset ? reinterpret_cast<T*>(start_ + offset) : nullptr;
  }

  /// On the host: waits for the stream, and returns the size that all requests so far would have needed.
  [[nodiscard]] std::size_t needed_bytes(const Stream& stream) const {
    Count count = 0;
    stream.copy(&count, start_, sizeof(count));
    stream.synchronize();
    return alignment + count;
  }

 private:
  using Count = unsigned long long;

  PLIMSOLL_IN_KERNELS Count add_to_count(Count bytes) const {
    auto* count = reinterpret_cast<Count*>(start_);
#if defined(__CUDACC__) || defined(__HIPCC__)
    return atomicAdd(count, bytes);
#elif defined(__SYCL_DEVICE_ONLY__)
    return sycl::atomic_ref<Count, sycl::memory_order::relaxed, sycl::memory_scope::device>{*count}.fetch_add(
        bytes);
#else
    return __atomic_fetch_add(count, bytes, __ATOMIC_RELAXED);
#endif
  }

  unsigned char* start_;
  std::size_t bytes_;
};

}  // namespace plimsoll

#undef PLIMSOLL_IN_KERNELS

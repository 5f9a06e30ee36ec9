#pragma once

// CCCL 3.0 shows its memory resources only when LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE is defined.
#include <algorithm>
#include <cstddef>
#include <cuda/memory_resource>
#include <cuda/stream_ref>
#include <plimsoll/blocking.hpp>
#include <plimsoll/cuda.hpp>
#include <utility>

namespace plimsoll::cuda {
inline namespace PLIMSOLL_CUDA_STREAM_MODE {

/// A copyable, thread-safe memory resource that has both the shape of CCCL 3.0 and that of 3.1 and later.
/// Streams are treated as raw handles. Blocks are aligned to 512 bytes at least, as those of CUDA are.
class MemoryResource {
 public:
  static constexpr std::size_t default_alignment = 256;

  explicit MemoryResource(Device device) : device_{std::move(device)} {}

  void* allocate(::cuda::stream_ref stream, std::size_t bytes, std::size_t alignment = default_alignment) {
    return device_.allocate(bytes, raw(device_, stream.get()), aligned(alignment));
  }
  void deallocate(::cuda::stream_ref stream, void* pointer, std::size_t /*bytes*/,
                  std::size_t /*alignment*/ = default_alignment) noexcept {
    device_.deallocate(pointer, raw(device_, stream.get()));
  }

  /// The memory is ready for any stream on return.
  void* allocate_sync(std::size_t bytes, std::size_t alignment = default_alignment) {
    return plimsoll::detail::allocate_ready(device_, bytes, aligned(alignment));
  }
  /// Like cudaFree, it waits for all the device's work.
  void deallocate_sync(void* pointer, std::size_t /*bytes*/,
                       std::size_t /*alignment*/ = default_alignment) noexcept {
    plimsoll::detail::deallocate_blocking(device_, pointer);
  }

  // The names of CCCL 3.0.
  void* allocate(std::size_t bytes, std::size_t alignment = default_alignment) {
    return allocate_sync(bytes, alignment);
  }
  void deallocate(void* pointer, std::size_t bytes, std::size_t alignment = default_alignment) noexcept {
    deallocate_sync(pointer, bytes, alignment);
  }
  void* allocate_async(std::size_t bytes, std::size_t alignment, ::cuda::stream_ref stream) {
    return allocate(stream, bytes, alignment);
  }
  void deallocate_async(void* pointer, std::size_t bytes, std::size_t alignment,
                        ::cuda::stream_ref stream) noexcept {
    deallocate(stream, pointer, bytes, alignment);
  }

  friend bool operator==(const MemoryResource& a, const MemoryResource& b) noexcept {
    return a.device_ == b.device_;
  }
  friend bool operator!=(const MemoryResource& a, const MemoryResource& b) noexcept { return !(a == b); }

#if CCCL_VERSION >= 3001000 || defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
  friend constexpr void get_property(const MemoryResource& /*resource*/,
                                     ::cuda::mr::device_accessible /*property*/) noexcept {}
#endif

 private:
  static AllocateOptions aligned(std::size_t alignment) noexcept {
    AllocateOptions options;
    // One that is no power of two stays as it is, and is refused.
    const bool is_valid = alignment != 0 && (alignment & (alignment - 1)) == 0;
    options.alignment = is_valid ? std::max(alignment, plimsoll::detail::cuda_alignment) : alignment;
    return options;
  }

  Device device_;
};

}  // namespace PLIMSOLL_CUDA_STREAM_MODE
}  // namespace plimsoll::cuda

#pragma once

// CCCL 3.0 shows its memory resources only when LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE is defined.
#include <cstddef>
#include <cuda/memory_resource>
#include <cuda/stream_ref>
#include <plimsoll/cuda.hpp>
#include <utility>

namespace plimsoll::cuda {
inline namespace PLIMSOLL_CUDA_STREAM_MODE {

/// A copyable, thread-safe memory resource that has both the shape of CCCL 3.0 and that of 3.1 and later.
/// Streams are treated as raw handles.
class MemoryResource {
 public:
  static constexpr std::size_t default_alignment = 256;

  explicit MemoryResource(Device device) : device_{std::move(device)}, own_stream_{device_.make_stream()} {}

  void* allocate(::cuda::stream_ref stream, std::size_t bytes, std::size_t alignment = default_alignment) {
    return device_.allocate(bytes, raw(device_, stream.get()), aligned(alignment));
  }
  void deallocate(::cuda::stream_ref stream, void* pointer, std::size_t /*bytes*/,
                  std::size_t /*alignment*/ = default_alignment) noexcept {
    device_.deallocate(pointer, raw(device_, stream.get()));
  }

  /// The memory is ready for any stream on return.
  void* allocate_sync(std::size_t bytes, std::size_t alignment = default_alignment) {
    AllocateOptions options = aligned(alignment);
    options.avoid_stream_waits = true;  // The stream then never has work, so its memory is always ready.
    return device_.allocate(bytes, own_stream_, options);
  }
  /// No queued work may still use the memory.
  void deallocate_sync(void* pointer, std::size_t /*bytes*/,
                       std::size_t /*alignment*/ = default_alignment) noexcept {
    device_.deallocate(pointer, own_stream_);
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
    options.alignment = alignment;
    return options;
  }

  Device device_;
  Stream own_stream_;
};

}  // namespace PLIMSOLL_CUDA_STREAM_MODE
}  // namespace plimsoll::cuda

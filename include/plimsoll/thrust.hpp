#pragma once

#include <thrust/device_malloc_allocator.h>
#include <thrust/device_vector.h>
#include <thrust/system/cuda/execution_policy.h>

#include <cstddef>
#include <plimsoll/cuda.hpp>
#include <type_traits>
#include <utility>

namespace plimsoll::cuda {
inline namespace PLIMSOLL_CUDA_STREAM_MODE {

/// An allocator for Thrust containers whose elements are used on `stream`.
template <class T>
class ThrustAllocator : public thrust::device_malloc_allocator<T> {
 public:
  using pointer = thrust::device_ptr<T>;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  using is_always_equal = std::false_type;
  template <class U>
  struct rebind {
    using other = ThrustAllocator<U>;
  };

  ThrustAllocator(Device device, const Stream& stream) : device_{std::move(device)}, stream_{stream} {}
  template <class U>
  ThrustAllocator(const ThrustAllocator<U>& other) : device_{other.device()}, stream_{other.stream()} {}
  // Spelt out so that nvcc does not infer device versions from the base class.
  __host__ ThrustAllocator(const ThrustAllocator& other)
      : thrust::device_malloc_allocator<T>{other}, device_{other.device_}, stream_{other.stream_} {}
  ThrustAllocator& operator=(const ThrustAllocator&) = default;
  __host__ ~ThrustAllocator() {}  // NOLINT(modernize-use-equals-default)

  pointer allocate(std::size_t count) {
    Array<std::byte> bytes{device_, count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T), stream_,
                           options()};
    // A container fills and copies its elements on stream 0, whatever stream its allocator has.
    raw(device_, nullptr).wait_for(stream_);
    return pointer{reinterpret_cast<T*>(bytes.release())};
  }

  void deallocate(pointer elements, std::size_t /*count*/) noexcept {
    device_.deallocate(elements.get(), stream_);
  }

  [[nodiscard]] const Device& device() const noexcept { return device_; }
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  friend bool operator==(const ThrustAllocator& a, const ThrustAllocator& b) noexcept {
    return a.device_ == b.device_ && a.stream_.native() == b.stream_.native();
  }
  friend bool operator!=(const ThrustAllocator& a, const ThrustAllocator& b) noexcept { return !(a == b); }

 private:
  static AllocateOptions options() noexcept {
    AllocateOptions result;
    result.alignment = alignof(T);
    result.label = "thrust container";
    return result;
  }

  Device device_;
  Stream stream_;
};

template <class T>
using DeviceVector = thrust::device_vector<T, ThrustAllocator<T>>;

}  // namespace PLIMSOLL_CUDA_STREAM_MODE

namespace detail {

/// Thrust copies its temporaries' allocator in device functions, so this one only borrows its handles.
struct ThrustTemporaries {
  using value_type = char;

  [[nodiscard]] char* allocate(std::ptrdiff_t bytes) const {
    AllocateOptions options;
    options.label = "thrust temporary";
    return static_cast<char*>(device->allocate(static_cast<std::size_t>(bytes), *stream, options));
  }
  void deallocate(char* pointer, std::size_t /*bytes*/) const noexcept {
    device->deallocate(pointer, *stream);
  }

  const Device* device;
  const Stream* stream;
};

}  // namespace detail

/// An execution policy that runs an algorithm on `stream`, with its temporaries on the heap. It waits only
/// where the algorithm returns a value. It borrows both arguments, which must outlive it.
inline auto thrust_policy(const Device& device, const Stream& stream) {
  return thrust::cuda::par_nosync(detail::ThrustTemporaries{&device, &stream}).on(native(stream));
}

}  // namespace plimsoll::cuda

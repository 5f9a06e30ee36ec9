#pragma once

#include <thrust/device_malloc_allocator.h>
#include <thrust/device_vector.h>
#include <thrust/system/cuda/execution_policy.h>

#include <algorithm>
#include <cstddef>
#include <plimsoll/blocking.hpp>
#include <plimsoll/cuda.hpp>
#include <type_traits>
#include <utility>

namespace plimsoll::cuda {

/// An allocator for Thrust containers, with the rules of Thrust's own: any stream may use the elements at
/// once, and a free waits for all the device's work.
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

  /// `stream` is only kept, for code that is handed a container and needs a stream to work on.
  ThrustAllocator(Device device, const Stream& stream) : device_{std::move(device)}, stream_{stream} {}
  explicit ThrustAllocator(const Device& device) : ThrustAllocator{device, device.default_stream()} {}
  template <class U>
  ThrustAllocator(const ThrustAllocator<U>& other) : device_{other.device()}, stream_{other.stream()} {}
  // Spelt out so that nvcc does not infer device versions from the base class.
  __host__ ThrustAllocator(const ThrustAllocator& other)
      : thrust::device_malloc_allocator<T>{other}, device_{other.device_}, stream_{other.stream_} {}
  ThrustAllocator& operator=(const ThrustAllocator&) = default;
  __host__ ~ThrustAllocator() {}  // NOLINT(modernize-use-equals-default)

  pointer allocate(std::size_t count) {
    const std::size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    return pointer{static_cast<T*>(plimsoll::detail::allocate_ready(device_, bytes, options()))};
  }

  void deallocate(pointer elements, std::size_t /*count*/) noexcept {
    plimsoll::detail::deallocate_blocking(device_, elements.get());
  }

  [[nodiscard]] const Device& device() const noexcept { return device_; }
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  friend bool operator==(const ThrustAllocator& a, const ThrustAllocator& b) noexcept {
    return a.device_ == b.device_;
  }
  friend bool operator!=(const ThrustAllocator& a, const ThrustAllocator& b) noexcept { return !(a == b); }

 private:
  static AllocateOptions options() noexcept {
    AllocateOptions result;
    result.alignment = std::max(alignof(T), plimsoll::detail::cuda_alignment);
    result.label = "thrust container";
    return result;
  }

  Device device_;
  Stream stream_;
};

template <class T>
using DeviceVector = thrust::device_vector<T, ThrustAllocator<T>>;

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

/// thrust::cuda::par on `stream`, with an algorithm's temporaries on the heap. The algorithm has finished
/// when it returns. The policy borrows both arguments, which must outlive it.
inline auto thrust_policy(const Device& device, const Stream& stream) {
  return thrust::cuda::par(detail::ThrustTemporaries{&device, &stream}).on(native(stream));
}

/// The same for thrust::cuda::par_nosync, which waits only where the algorithm returns a value.
inline auto thrust_policy_nosync(const Device& device, const Stream& stream) {
  return thrust::cuda::par_nosync(detail::ThrustTemporaries{&device, &stream}).on(native(stream));
}

}  // namespace plimsoll::cuda

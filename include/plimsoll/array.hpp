#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <plimsoll/device.hpp>
#include <type_traits>
#include <utility>

namespace plimsoll {
namespace detail {

/// Room for `count` elements. A product that overflows becomes a size that no device grants.
template <class T>
T* allocate_elements(const Device& device, std::size_t count, const Stream& stream, AllocateOptions options,
                     CallSite site) {
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  if constexpr (alignof(T) > AllocateOptions{}.alignment) {
    options.alignment = std::max(options.alignment, alignof(T));
  }
  return static_cast<T*>(
      device.allocate(count > most / sizeof(T) ? most : count * sizeof(T), stream, options, site));
}

}  // namespace detail

/// Owns uninitialised elements on a device, and frees them on the stream that it was made with.
/// A raw stream must outlive the array.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>, "an Array runs no constructors or destructors");

 public:
  using value_type = T;

  Array() noexcept = default;
  Array(Device device, std::size_t count, const Stream& stream, const AllocateOptions& options = {},
        CallSite site = CallSite::here())
      : device_{std::move(device)},
        stream_{stream},
        data_{detail::allocate_elements<T>(device_, count, stream, options, site)},
        size_{count} {}

  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  Array(Array&& other) noexcept { swap(other); }
  Array& operator=(Array&& other) noexcept {
    Array{std::move(other)}.swap(*this);
    return *this;
  }
  ~Array() { device_.deallocate(data_, stream_); }

  [[nodiscard]] T* data() noexcept { return data_; }
  [[nodiscard]] const T* data() const noexcept { return data_; }
  [[nodiscard]] T* begin() noexcept { return data_; }
  [[nodiscard]] const T* begin() const noexcept { return data_; }
  [[nodiscard]] T* end() noexcept { return data_ + size_; }
  [[nodiscard]] const T* end() const noexcept { return data_ + size_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return size_ * sizeof(T); }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  /// See Device::declare_use.
  void declare_use(const Stream& stream) const {
    if (data_ != nullptr) device_.declare_use(data_, stream);
  }

  /// Frees the elements now.
  void reset() noexcept { Array{}.swap(*this); }

  /// Hands the block to the caller, who frees it with Device::deallocate.
  [[nodiscard]] T* release() noexcept {
    size_ = 0;
    return std::exchange(data_, nullptr);
  }

  void swap(Array& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(stream_, other.stream_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

 private:
  Device device_;
  Stream stream_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace plimsoll

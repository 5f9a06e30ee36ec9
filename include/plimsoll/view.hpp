#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <plimsoll/error.hpp>
#include <plimsoll/stream.hpp>
#include <type_traits>
#include <utility>

namespace plimsoll {
namespace detail {
class BufferCore;

/// A View without its type.
class PLIMSOLL_API RawView {
 public:
  RawView() noexcept = default;
  RawView(RawView&& other) noexcept { swap(other); }
  RawView& operator=(RawView&& other) noexcept {
    RawView{std::move(other)}.swap(*this);
    return *this;
  }
  ~RawView();

  [[nodiscard]] const Block& block() const noexcept { return block_; }

 private:
  friend class RawBuffer;
  void swap(RawView& other) noexcept {
    std::swap(core_, other.core_);
    std::swap(stream_, other.stream_);
    std::swap(ticket_, other.ticket_);
    std::swap(block_, other.block_);
  }

  std::shared_ptr<BufferCore> core_;
  Stream stream_;
  std::uint64_t ticket_ = 0;
  Block block_;
};

}  // namespace detail

/// One use of a Buffer or a Region, on a stream or on the host. `T` is const in a view that only reads.
///
/// Queue the work while it is open: closing it marks the end of that use, and does not wait. Its pointer is
/// valid for that work only. It keeps its buffer's data and its stream alive.
template <class T>
class View {
 public:
  /// A closed view, to be assigned later.
  View() noexcept = default;
  explicit View(detail::RawView raw) noexcept : raw_{std::move(raw)} {}

  /// Throws on a device without pointers.
  [[nodiscard]] T* data() const {
    if (block().pointer == nullptr && !empty()) {
      detail::finish_host_copies();
      throw Error{ErrorCode::unsupported,
                  "the view's device has no pointers: use its block, or opencl::set_argument"};
    }
    return static_cast<T*>(block().pointer);
  }
  [[nodiscard]] std::size_t size() const noexcept { return block().bytes / sizeof(T); }
  [[nodiscard]] bool empty() const noexcept { return block().bytes == 0; }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + size(); }
  /// For a view on the host.
  T& operator[](std::size_t index) const noexcept { return static_cast<T*>(block().pointer)[index]; }

  /// Where it is, on any device. It is not to be freed.
  [[nodiscard]] const Block& block() const noexcept { return raw_.block(); }
  /// For Stream::copy, Stream::fill and opencl::set_argument.
  operator std::conditional_t<std::is_const_v<T>, Source, Target>() const noexcept { return {block()}; }

  void close() noexcept { raw_ = {}; }

 private:
  detail::RawView raw_;
};

}  // namespace plimsoll

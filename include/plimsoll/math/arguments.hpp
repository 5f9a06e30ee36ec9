#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <plimsoll/array.hpp>
#include <plimsoll/buffer.hpp>
#include <type_traits>

namespace plimsoll {
namespace detail {

struct OperandAccess;

/// The first four equal math::Scalar.
enum class Element : std::uint8_t { float32, float64, complex64, complex128, int32, int64, unknown };

template <class T>
constexpr Element element_of() noexcept {
  if constexpr (std::is_same_v<T, float>) return Element::float32;
  if constexpr (std::is_same_v<T, double>) return Element::float64;
  if constexpr (std::is_same_v<T, std::complex<float>>) return Element::complex64;
  if constexpr (std::is_same_v<T, std::complex<double>>) return Element::complex128;
  if constexpr (std::is_integral_v<T>) {
    if constexpr (sizeof(T) == 4) return Element::int32;
    if constexpr (sizeof(T) == 8) return Element::int64;
  }
  return Element::unknown;
}

}  // namespace detail

namespace math {

/// One array of the caller's: anyone's pointer that the device can use, an Array, an open View, or a Buffer,
/// which is brought to the device. Its type and its size are checked where they are known. It owns nothing.
/// It is aligned to the size of its element, a complex one too.
class Operand {
 public:
  Operand() noexcept = default;
  Operand(std::nullptr_t) noexcept {}
  template <class T>
  Operand(T* pointer) noexcept
      : pointer_{pointer},
        element_{detail::element_of<std::remove_const_t<T>>()},
        is_const_{std::is_const_v<T>} {}
  template <class T>
  Operand(T* pointer, std::size_t count) noexcept : Operand{pointer} {
    bytes_ = count * sizeof(T);
  }
  template <class T>
  Operand(Array<T>& array) noexcept : Operand{array.data(), array.size()} {}
  template <class T>
  Operand(const Array<T>& array) noexcept : Operand{array.data(), array.size()} {}
  template <class T>
  Operand(const View<T>& view) : Operand{view.data(), view.size()} {}
  template <class T>
  Operand(Buffer<T>& buffer) noexcept : Operand{static_cast<T*>(nullptr), buffer.size()} {
    buffer_ = &buffer.raw_;
  }
  template <class T>
  Operand(const Buffer<T>& buffer) noexcept : Operand{static_cast<const T*>(nullptr), buffer.size()} {
    buffer_ = &buffer.raw_;
  }
  Operand(const Block& block) noexcept : pointer_{block.pointer}, bytes_{block.bytes} {}

 private:
  friend struct detail::OperandAccess;
  const void* pointer_ = nullptr;
  const detail::RawBuffer* buffer_ = nullptr;
  std::size_t bytes_ = SIZE_MAX;
  detail::Element element_ = detail::Element::unknown;
  bool is_const_ = false;
};

/// The one array of a dense matrix, or the three of a sparse one. For CSC, `row_offsets` takes the offsets of
/// the columns, and `columns` the indices of the rows.
struct MatrixOperand {
  MatrixOperand() noexcept = default;
  // NOLINTNEXTLINE(modernize-use-constraints): the public headers are C++17.
  template <class Values, class = std::enable_if_t<std::is_convertible_v<Values, Operand>>>
  MatrixOperand(Values&& dense) : values{dense} {}
  MatrixOperand(Operand offsets, Operand indices, Operand entries) noexcept
      : row_offsets{offsets}, columns{indices}, values{entries} {}

  Operand row_offsets;
  Operand columns;
  Operand values;
};

/// The data of one run. To give one that the operation does not take is an Error.
struct Arguments {
  /// 1 unless it is given.
  std::optional<std::complex<double>> alpha{};
  MatrixOperand a{};
  MatrixOperand b{};
  Operand x{};
  /// 0 unless it is given. With 0, what the output held is not read.
  std::optional<std::complex<double>> beta{};
  MatrixOperand c{};
  Operand y{};
  Operand pivots{};
  Operand result{};
};

/// Device memory of the caller's.
struct Memory {
  Memory() noexcept = default;
  Memory(void* start, std::size_t size_bytes) noexcept : pointer{start}, bytes{size_bytes} {}
  Memory(const Block& block) noexcept : Memory{block.pointer, block.bytes} {}
  template <class T>
  Memory(Array<T>& array) noexcept : Memory{array.data(), array.size_bytes()} {}

  void* pointer = nullptr;
  std::size_t bytes = 0;
};

/// A part that is left out comes from the heap.
struct Workspace {
  /// In use until the run has finished, in stream order. Runs on one stream can share it.
  std::optional<Memory> scratch{};
  /// Give the same, untouched, to each run. With any other the operation starts afresh.
  std::optional<Memory> state{};
};

}  // namespace math
}  // namespace plimsoll

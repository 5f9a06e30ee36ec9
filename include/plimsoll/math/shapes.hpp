#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <type_traits>

// What an operation knows of its arrays before there are any. Later releases add members at the end of these
// structs, and values at the end of these lists. The C interface relies on their order.

namespace plimsoll::math {

enum class Scalar : std::uint8_t { float32 = 0, float64 = 1, complex64 = 2, complex128 = 3 };
enum class Index : std::uint8_t { int32 = 0, int64 = 1 };
enum class Layout : std::uint8_t { column_major = 0, row_major = 1 };
/// The adjoint is the conjugate transpose. BLAS operations refuse a complex matrix that is only conjugated.
enum class Transpose : std::uint8_t { none = 0, transpose = 1, adjoint = 2, conjugate = 3 };
/// Of all but a general matrix only one triangle is read, and of a unit triangular one not the diagonal. The
/// rest may be stored or not.
enum class Structure : std::uint8_t {
  general = 0,
  symmetric = 1,
  hermitian = 2,
  triangular = 3,
  unit_triangular = 4
};
enum class Triangle : std::uint8_t { lower = 0, upper = 1 };
enum class Side : std::uint8_t { left = 0, right = 1 };
enum class Direction : std::uint8_t { forward = 0, backward = 1 };

template <class T>
constexpr Scalar scalar_of() noexcept {
  if constexpr (std::is_same_v<T, float>) {
    return Scalar::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return Scalar::float64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return Scalar::complex64;
  } else {
    static_assert(std::is_same_v<T, std::complex<double>>, "a scalar is float, double, or complex of either");
    return Scalar::complex128;
  }
}

/// A matrix as it is stored, and how it is to be read. `dense`, `csr` and `csc` make one.
struct Matrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  /// Dense: the elements from one column to the next, or in row-major layout from one row. Zero: no gap.
  std::int64_t leading = 0;
  Layout layout = Layout::column_major;

  /// Sparse: the indices of a row, or in CSC of a column, may be in any order. Entries in one place add up,
  /// but are an Error in spgemm and spadd, and on the diagonal of a solve. So are bad indices: see Checks.
  bool is_sparse = false;
  std::int64_t nonzeros = 0;
  Index index = Index::int32;

  Transpose transpose = Transpose::none;
  Structure structure = Structure::general;
  /// Of the matrix as it is stored.
  Triangle triangle = Triangle::lower;

  // For sparse matrices.
  /// CSC: there is an offset for each column, and the indices are those of rows.
  bool is_by_columns = false;
  bool is_one_based = false;
  bool is_unsorted = false;

  /// Offsets and indices start at one, as in Fortran.
  [[nodiscard]] constexpr Matrix one_based() const noexcept {
    Matrix changed = *this;
    changed.is_one_based = true;
    return changed;
  }
  /// Only spgemm and spadd heed it: their needs then include a sorted copy from the start. Without it they
  /// add that copy when count or inspect finds indices that do not ascend.
  [[nodiscard]] constexpr Matrix unsorted() const noexcept {
    Matrix changed = *this;
    changed.is_unsorted = true;
    return changed;
  }

  [[nodiscard]] constexpr Matrix transposed() const noexcept { return then(Transpose::transpose); }
  [[nodiscard]] constexpr Matrix adjoint() const noexcept { return then(Transpose::adjoint); }
  [[nodiscard]] constexpr Matrix symmetric(Triangle stored) const noexcept {
    return with(Structure::symmetric, stored);
  }
  [[nodiscard]] constexpr Matrix hermitian(Triangle stored) const noexcept {
    return with(Structure::hermitian, stored);
  }
  [[nodiscard]] constexpr Matrix triangular(Triangle stored) const noexcept {
    return with(Structure::triangular, stored);
  }
  [[nodiscard]] constexpr Matrix unit_triangular(Triangle stored) const noexcept {
    return with(Structure::unit_triangular, stored);
  }

  [[nodiscard]] constexpr Matrix with(Transpose how) const noexcept {
    Matrix changed = *this;
    changed.transpose = how;
    return changed;
  }
  [[nodiscard]] constexpr Matrix with(Structure how, Triangle stored) const noexcept {
    Matrix changed = *this;
    changed.structure = how;
    changed.triangle = stored;
    return changed;
  }

 private:
  /// Each of the three undoes itself, and any two make the third.
  [[nodiscard]] constexpr Matrix then(Transpose how) const noexcept {
    return with(static_cast<Transpose>(static_cast<unsigned>(transpose) ^ static_cast<unsigned>(how)));
  }
};

constexpr Matrix dense(std::int64_t rows, std::int64_t columns, Layout layout = Layout::column_major,
                       std::int64_t leading = 0) noexcept {
  return {rows, columns, leading, layout};
}

template <class I = std::int32_t>
constexpr Matrix csr(std::int64_t rows, std::int64_t columns, std::int64_t nonzeros) noexcept {
  static_assert(std::is_integral_v<I> && std::is_signed_v<I> && (sizeof(I) == 4 || sizeof(I) == 8),
                "an index is a signed integer of 32 or 64 bits");
  return {
      rows, columns, 0, Layout::column_major, true, nonzeros, sizeof(I) == 4 ? Index::int32 : Index::int64};
}

/// Compressed sparse columns. Its arrays are the offsets of the columns, the rows' indices and the values.
template <class I = std::int32_t>
constexpr Matrix csc(std::int64_t rows, std::int64_t columns, std::int64_t nonzeros) noexcept {
  Matrix matrix = csr<I>(rows, columns, nonzeros);
  matrix.is_by_columns = true;
  return matrix;
}

/// One product of a batch, and where its arrays begin in `a`, `x` and `y`, in elements. Without an offset an
/// array follows that of the item before. The vectors have no gaps, and no two of `y` overlap.
struct BatchItem {
  Matrix a;
  std::optional<std::int64_t> a_offset{};
  std::optional<std::int64_t> x_offset{};
  std::optional<std::int64_t> y_offset{};
};

/// Where the elements of one side of a transform lie, counted in that side's own elements. Zeros mean rows
/// without gaps, the last dimension fastest. In place, real rows are then padded to the complex ones.
struct FftStrides {
  std::array<std::int64_t, 3> dimensions{};
  /// From one transform of the batch to the next.
  std::int64_t batch = 0;
};

/// With a real scalar, the forward transform is from reals to the first n / 2 + 1 complex values of the last
/// dimension, and the backward one is from those to reals, and may overwrite its input.
struct Fft {
  /// One to three, followed by zeros.
  std::array<std::int64_t, 3> lengths{};
  std::int64_t batch = 1;
  /// Forward has the negative exponent.
  Direction direction = Direction::forward;
  bool in_place = false;
  /// Multiplies the result. Neither direction divides by the length.
  double scale = 1;
  FftStrides input{};
  FftStrides output{};
};

}  // namespace plimsoll::math

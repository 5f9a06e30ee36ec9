#pragma once

#include <cstddef>
#include <cstdint>
#include <plimsoll/math/description.hpp>

// Small facts about descriptions in normal form, for the core and the back ends. It is C++17, for nvcc.

namespace plimsoll::detail {

constexpr std::size_t workspace_alignment = 256;
constexpr math::Kind last_kind = math::Kind::dense_to_sparse;

struct MatrixArrays {
  void* row_offsets = nullptr;
  void* columns = nullptr;
  void* values = nullptr;
  /// What the offsets and the columns count from.
  int base = 0;
};

constexpr bool is_complex(math::Scalar scalar) noexcept {
  return scalar == math::Scalar::complex64 || scalar == math::Scalar::complex128;
}
constexpr bool is_double(math::Scalar scalar) noexcept {
  return scalar == math::Scalar::float64 || scalar == math::Scalar::complex128;
}
constexpr math::Scalar real_of(math::Scalar scalar) noexcept {
  return is_double(scalar) ? math::Scalar::float64 : math::Scalar::float32;
}
constexpr math::Scalar complex_of(math::Scalar scalar) noexcept {
  return is_double(scalar) ? math::Scalar::complex128 : math::Scalar::complex64;
}
constexpr std::size_t bytes_of(math::Scalar scalar) noexcept {
  return std::size_t{is_double(scalar) ? 8U : 4U} * (is_complex(scalar) ? 2 : 1);
}
constexpr std::size_t bytes_of(math::Index index) noexcept { return index == math::Index::int32 ? 4 : 8; }
/// Of `count` scalars or indices.
template <class Type>
constexpr std::size_t bytes_of(Type type, std::int64_t count) noexcept {
  return bytes_of(type) * static_cast<std::size_t>(count);
}

constexpr bool is_transposed(const math::Matrix& m) noexcept {
  return m.transpose == math::Transpose::transpose || m.transpose == math::Transpose::adjoint;
}
constexpr bool is_conjugated(const math::Matrix& m) noexcept {
  return m.transpose >= math::Transpose::adjoint;
}
constexpr bool is_adjoint(const math::Matrix& m) noexcept { return m.transpose == math::Transpose::adjoint; }
constexpr bool is_row_major(const math::Matrix& m) noexcept { return m.layout == math::Layout::row_major; }
constexpr bool is_lower(const math::Matrix& m) noexcept { return m.triangle == math::Triangle::lower; }
constexpr bool is_unit(const math::Matrix& m) noexcept {
  return m.structure == math::Structure::unit_triangular;
}
constexpr bool is_triangular(const math::Matrix& m) noexcept {
  return m.structure == math::Structure::triangular || is_unit(m);
}
constexpr bool is_hermitian(const math::Matrix& m) noexcept {
  return m.structure == math::Structure::hermitian;
}
/// Symmetric or Hermitian.
constexpr bool is_mirrored(const math::Matrix& m) noexcept {
  return m.structure == math::Structure::symmetric || is_hermitian(m);
}

constexpr int base_of(const math::Matrix& m) noexcept { return m.is_one_based ? 1 : 0; }

/// Of the matrix as the operation sees it, after its transposition.
constexpr std::int64_t height_of(const math::Matrix& m) noexcept {
  return is_transposed(m) ? m.columns : m.rows;
}
constexpr std::int64_t width_of(const math::Matrix& m) noexcept {
  return is_transposed(m) ? m.rows : m.columns;
}

/// The stored element (i, j) of a dense matrix is at i * row_step + j * column_step.
constexpr std::int64_t row_step(const math::Matrix& m) noexcept { return is_row_major(m) ? m.leading : 1; }
constexpr std::int64_t column_step(const math::Matrix& m) noexcept { return is_row_major(m) ? 1 : m.leading; }

constexpr math::Triangle opposite(math::Triangle triangle) noexcept {
  return triangle == math::Triangle::lower ? math::Triangle::upper : math::Triangle::lower;
}

/// The same memory read in the other layout, which is the transpose. `transpose` stays as it is.
constexpr math::Matrix flipped(math::Matrix m) noexcept {
  const std::int64_t rows = m.rows;
  m.rows = m.columns;
  m.columns = rows;
  m.layout = is_row_major(m) ? math::Layout::column_major : math::Layout::row_major;
  m.triangle = opposite(m.triangle);
  return m;
}

/// The same operand. If it is symmetric or Hermitian, it is then not transposed, but may be conjugated.
constexpr math::Matrix without_idle_transposition(const math::Matrix& m) noexcept {
  if (!is_mirrored(m) || !is_transposed(m)) return m;
  return is_hermitian(m) ? m.adjoint() : m.transposed();
}

/// The same operand, not in CSC: the arrays of that are those of its transpose in CSR.
constexpr math::Matrix by_rows(math::Matrix m) noexcept {
  if (!m.is_by_columns) return m;
  m.is_by_columns = false;
  return without_idle_transposition(flipped(m).transposed());
}

constexpr std::size_t rank_of(const math::Fft& fft) noexcept {
  return fft.lengths[2] != 0 ? 3 : (fft.lengths[1] != 0 ? 2 : 1);
}

/// One side of a transform.
struct FftSide {
  math::Scalar scalar;
  /// The elements in each dimension, followed by ones.
  std::array<std::int64_t, 3> counts;
  math::FftStrides strides;
};

constexpr FftSide side_of(const math::Description& description, bool is_input) noexcept {
  const math::Fft& fft = description.fft;
  FftSide side{description.scalar, {1, 1, 1}, is_input ? fft.input : fft.output};
  for (std::size_t i = 0; i < rank_of(fft); ++i) side.counts[i] = fft.lengths[i];
  if (!is_complex(description.scalar) && is_input == (fft.direction == math::Direction::backward)) {
    side.scalar = complex_of(description.scalar);
    std::int64_t& last = side.counts[rank_of(fft) - 1];
    last = (last / 2) + 1;
  }
  return side;
}

/// Lays arrays out one after another in a workspace. The last is not padded.
class WorkspaceLayout {
 public:
  /// Returns the array's offset.
  constexpr std::size_t add(std::size_t bytes, std::size_t alignment = 16) noexcept {
    if (bytes == 0) return 0;
    const std::size_t offset = (bytes_ + alignment - 1) / alignment * alignment;
    bytes_ = offset + bytes;
    return offset;
  }
  [[nodiscard]] constexpr std::size_t bytes() const noexcept { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

}  // namespace plimsoll::detail

#pragma once

#include <array>

#include "math/host/task_plan.hpp"
#include "math/rows.hpp"

// What the operations of a sparse matrix with dense operands share. A vector is a matrix of one column.

namespace plimsoll::detail::host_math {

struct MixedShapes {
  explicit MixedShapes(const math::Description& d);

  /// Moves x and y to b and c.
  [[nodiscard]] Call with_matrices(Call call) const noexcept;
  /// Spreads the columns of c over threads, in strips that share no cache line.
  void share_columns(const Call& call, void (*kernel)(const MixedShapes&, const Call&, Interval)) const;

  math::Scalar scalar;
  bool has_vectors;
  math::Matrix a;
  math::Matrix b;
  math::Matrix c;
  std::size_t threads;
};

/// The columns that kernels take at once, so that one load of a sparse entry serves several.
constexpr std::int64_t strip_width = 4;

/// A dense matrix from one of its columns on.
template <class T>
struct Strip {
  Strip(const math::Matrix& m, void* values, std::int64_t column) noexcept
      : first{static_cast<T*>(values) + (column * column_step(m))},
        down{row_step(m)},
        across{column_step(m)} {}
  T& operator()(std::int64_t row, std::int64_t column) const noexcept {
    return first[(row * down) + (column * across)];
  }

  T* first;
  std::int64_t down;
  std::int64_t across;
};

/// One row of a triangle.
template <class T>
struct TriangleRow {
  /// The places of the entries off the diagonal.
  std::int64_t begin;
  std::int64_t end;
  /// Null if it is not stored.
  const T* diagonal;
};

/// It searches only if the other triangle is stored too.
template <class T, class I>
inline TriangleRow<T> triangle_row(const Csr<T, I>& a, std::int64_t row, bool is_lower_triangle) noexcept {
  I begin = a.row_offsets[row];
  I end = a.row_offsets[row + 1];
  const auto own = static_cast<I>(row);
  if (is_lower_triangle) {
    if (begin != end && a.columns[end - 1] > own) end = find_column<I>(a.columns, begin, end, own + 1);
    if (begin != end && a.columns[end - 1] == own) return {begin, end - 1, a.values + end - 1};
  } else {
    if (begin != end && a.columns[begin] < own) begin = find_column(a.columns, begin, end, own);
    if (begin != end && a.columns[begin] == own) return {begin + 1, end, a.values + begin};
  }
  return {begin, end, nullptr};
}

}  // namespace plimsoll::detail::host_math

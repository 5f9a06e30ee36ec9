#pragma once

#include <array>

#include "library/math/host/task_plan.hpp"
#include "library/math/rows.hpp"

// What the operations of a sparse matrix with dense operands share. A vector is a matrix of one column.

namespace plimsoll::detail::host_math {

struct MixedShapes;
/// Works on some rows of a, or on some columns of c.
using MixedKernel = void (*)(const MixedShapes&, const Call&, Interval);

struct MixedShapes {
  explicit MixedShapes(const math::Description& d);

  /// Moves x and y to b and c.
  [[nodiscard]] Call with_matrices(Call call) const noexcept;
  /// Spreads the columns of c over threads, in strips that share no cache line.
  void share_columns(const Call& call, MixedKernel kernel) const;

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
struct TriangleRow {
  /// The places of the entries off the diagonal.
  std::int64_t begin;
  std::int64_t end;
  /// Its place, or -1 if it is not stored.
  std::int64_t diagonal;
};

/// The places of a row's entries in a triangle, with the diagonal. It searches only if the other triangle is
/// stored too.
template <class T, class I>
[[gnu::always_inline]] inline Interval places_in_triangle(const Csr<T, I>& a, std::int64_t row,
                                                          bool is_lower_triangle) noexcept {
  const std::int64_t begin = a.row_offsets[row];
  const std::int64_t end = a.row_offsets[row + 1];
  if (begin == end || (is_lower_triangle ? a.columns[end - 1] <= row : a.columns[begin] >= row)) [[likely]] {
    return {begin, end};
  }
  const std::int64_t border = find_column(a.columns, static_cast<I>(begin), static_cast<I>(end),
                                          static_cast<I>(is_lower_triangle ? row + 1 : row));
  return is_lower_triangle ? Interval{begin, border} : Interval{border, end};
}

template <class T, class I>
[[gnu::always_inline]] inline TriangleRow triangle_row(const Csr<T, I>& a, std::int64_t row,
                                                       bool is_lower_triangle) noexcept {
  const auto [begin, end] = places_in_triangle(a, row, is_lower_triangle);
  const std::int64_t edge = is_lower_triangle ? end - 1 : begin;
  if (begin == end || a.columns[edge] != row) return {begin, end, -1};
  return {is_lower_triangle ? begin : begin + 1, is_lower_triangle ? edge : end, edge};
}

}  // namespace plimsoll::detail::host_math

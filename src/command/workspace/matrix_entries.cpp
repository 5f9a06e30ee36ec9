#include <algorithm>
#include <numeric>

#include "command/workspace/matrix_market.hpp"

namespace plimsoll::detail {
namespace {

std::complex<double> mirror_image(std::complex<double> value, MatrixSymmetry symmetry) {
  if (symmetry == MatrixSymmetry::skew_symmetric) return -value;
  return symmetry == MatrixSymmetry::hermitian ? std::conj(value) : value;
}

void scatter_into_rows(std::span<const MatrixEntry> entries, MatrixSymmetry symmetry, SparseMatrix& matrix) {
  const auto has_image = [&](const MatrixEntry& entry) {
    return symmetry != MatrixSymmetry::general && entry.row != entry.column;
  };
  // Shifted by one more place, each row's start serves as its cursor, and finishes as the next row's start.
  matrix.row_offsets.assign(static_cast<std::size_t>(matrix.rows) + 2, 0);
  std::int64_t* const cursors = matrix.row_offsets.data() + 1;
  std::int64_t* const counts = cursors + 1;
  for (const MatrixEntry& entry : entries) {
    ++counts[entry.row];
    if (has_image(entry)) ++counts[entry.column];
  }
  std::partial_sum(matrix.row_offsets.begin(), matrix.row_offsets.end(), matrix.row_offsets.begin());
  matrix.column_indices.resize(static_cast<std::size_t>(matrix.row_offsets.back()));
  matrix.values.resize(matrix.column_indices.size());

  const auto put = [&](std::int32_t row, std::int32_t column, std::complex<double> value) {
    const auto at = static_cast<std::size_t>(cursors[row]++);
    matrix.column_indices[at] = column;
    matrix.values[at] = value;
  };
  for (const MatrixEntry& entry : entries) {
    put(entry.row, entry.column, entry.value);
    if (has_image(entry)) put(entry.column, entry.row, mirror_image(entry.value, symmetry));
  }
  matrix.row_offsets.pop_back();
}

void sort_and_merge_rows(SparseMatrix& matrix) {
  auto& columns = matrix.column_indices;
  auto& values = matrix.values;
  std::vector<std::pair<std::int64_t, std::size_t>> order;
  std::vector<std::complex<double>> unsorted;
  std::size_t kept = 0;
  std::size_t begin = 0;
  for (std::int64_t& row_end : std::span{matrix.row_offsets}.subspan(1)) {
    const auto end = static_cast<std::size_t>(row_end);
    if (!std::is_sorted(columns.data() + begin, columns.data() + end)) {
      order.clear();
      for (std::size_t at = begin; at < end; ++at) order.emplace_back(columns[at], at - begin);
      std::ranges::sort(order);
      unsorted.assign(values.data() + begin, values.data() + end);
      for (std::size_t at = begin; const auto& [column, source] : order) {
        columns[at] = column;
        values[at++] = unsorted[source];
      }
    }
    for (const std::size_t first = kept; begin < end; ++begin) {
      if (kept > first && columns[kept - 1] == columns[begin]) {
        values[kept - 1] += values[begin];
      } else {
        columns[kept] = columns[begin];
        values[kept++] = values[begin];
      }
    }
    row_end = static_cast<std::int64_t>(kept);
  }
  columns.resize(kept);
  values.resize(kept);
}

}  // namespace

void assemble_rows(std::span<const MatrixEntry> entries, MatrixSymmetry symmetry, SparseMatrix& matrix) {
  scatter_into_rows(entries, symmetry, matrix);
  sort_and_merge_rows(matrix);
}

}  // namespace plimsoll::detail

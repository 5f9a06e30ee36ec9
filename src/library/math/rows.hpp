#pragma once

#include <vector>

#include "library/math/numbers.hpp"
#include "library/math/shapes.hpp"

// What the kernels of all back ends do with one row.

namespace plimsoll::detail {

template <class T, class I>
struct Csr {
  I* row_offsets;
  I* columns;
  T* values;
};

/// `arrays` is a MatrixArrays.
template <class T, class I, class Arrays>
PLIMSOLL_ANYWHERE Csr<T, I> csr_of(const Arrays& arrays) {
  return {static_cast<I*>(arrays.row_offsets), static_cast<I*>(arrays.columns),
          static_cast<T*>(arrays.values)};
}

/// The first place from `begin` to `end` whose column is at least `column`.
template <class I>
PLIMSOLL_ANYWHERE I find_column(const I* columns, I begin, I end, I column) {
  while (begin < end) {
    const I middle = begin + ((end - begin) / 2);
    if (columns[middle] < column) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// Calls `visit(column, place in a, place in b)` for the union of a row of each, in order. A place is -1
/// where the row lacks the column.
template <class T, class I, class Visit>
PLIMSOLL_ANYWHERE void merge_rows(const Csr<T, I>& a, const Csr<T, I>& b, std::int64_t row, Visit visit) {
  I i = a.row_offsets[row];
  I j = b.row_offsets[row];
  const I a_end = a.row_offsets[row + 1];
  const I b_end = b.row_offsets[row + 1];
  while (i < a_end || j < b_end) {
    const bool in_a = j == b_end || (i < a_end && a.columns[i] <= b.columns[j]);
    const bool in_b = i == a_end || (j < b_end && b.columns[j] <= a.columns[i]);
    visit(in_a ? a.columns[i] : b.columns[j], in_a ? i : I{-1}, in_b ? j : I{-1});
    i += in_a ? 1 : 0;
    j += in_b ? 1 : 0;
  }
}

/// An item of a batch with its layout and transposition folded away. A device's table of these is the
/// operation's state.
struct BatchEntry {
  std::int64_t a_offset;
  std::int64_t x_offset;
  std::int64_t y_offset;
  std::int32_t height;
  std::int32_t width;
  /// The element (i, j) is at i * row_step + j * column_step. If `is_mirrored`, only those with i >= j are.
  std::int32_t row_step;
  std::int32_t column_step;
  bool is_conjugated;
  bool is_mirrored;
  bool is_hermitian;

  /// `a` is the start of all matrices.
  template <class T>
  PLIMSOLL_ANYWHERE T at(const T* a, std::int64_t i, std::int64_t j) const {
    const bool is_across = is_mirrored && i < j;
    const T value = a[a_offset + ((is_across ? j : i) * row_step) + ((is_across ? i : j) * column_step)];
    return real_part_if(is_hermitian && i == j,
                        conjugate_if(is_conjugated != (is_hermitian && is_across), value));
  }
};

inline std::vector<BatchEntry> batch_table(const math::Description& description) {
  std::vector<BatchEntry> table;
  table.reserve(description.batch.size());
  for (const math::BatchItem& item : description.batch) {
    const bool is_upper = is_mirrored(item.a) && !is_lower(item.a);
    const math::Matrix seen = is_transposed(item.a) || is_upper ? flipped(item.a) : item.a;
    const auto narrow = [](std::int64_t value) { return static_cast<std::int32_t>(value); };
    table.push_back({item.a_offset.value_or(0), item.x_offset.value_or(0), item.y_offset.value_or(0),
                     narrow(seen.rows), narrow(seen.columns), narrow(row_step(seen)),
                     narrow(column_step(seen)), is_adjoint(item.a) || (is_upper && is_hermitian(item.a)),
                     is_mirrored(item.a), is_hermitian(item.a)});
  }
  return table;
}

}  // namespace plimsoll::detail

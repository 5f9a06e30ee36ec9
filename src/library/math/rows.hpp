#pragma once

#include <vector>

#include "library/math/numbers.hpp"
#include "library/math/shapes.hpp"

// What the kernels of all back ends do with one row.

namespace plimsoll::detail {

/// The offsets are places in `columns` and `values` as they are, whatever the base: for one-based arrays
/// those two point one element before the start. So the first offset need not be zero.
template <class T, class I>
struct Csr {
  I* row_offsets;
  I* columns;
  T* values;
  /// What the offsets and the stored columns count from.
  I base;

  /// Counted from zero.
  [[nodiscard]] PLIMSOLL_ANYWHERE std::int64_t column_at(std::int64_t place) const {
    return std::int64_t{columns[place]} - base;
  }
};

template <class T, class I>
PLIMSOLL_ANYWHERE Csr<T, I> csr_of(const MatrixArrays& arrays) {
  Csr<T, I> m{static_cast<I*>(arrays.row_offsets), static_cast<I*>(arrays.columns),
              static_cast<T*>(arrays.values), static_cast<I>(arrays.base)};
  if (m.columns != nullptr) m.columns -= m.base;
  if constexpr (!std::is_void_v<T>) {
    if (m.values != nullptr) m.values -= m.base;
  }
  return m;
}

/// The `b` of spgemm, whose rows are found by the stored columns of `a`. Its own stored columns become those
/// of the result, so the kernels of spgemm need not know the base.
template <class T, class I>
PLIMSOLL_ANYWHERE Csr<T, I> right_factor_of(const MatrixArrays& arrays) {
  Csr<T, I> m = csr_of<T, I>(arrays);
  m.row_offsets -= m.base;
  return m;
}

/// Whether an entry is in the triangle, and not on its diagonal.
PLIMSOLL_ANYWHERE inline bool is_off_diagonal(std::int64_t row, std::int64_t column, bool is_lower) {
  return is_lower ? column < row : column > row;
}

/// Calls `visit(value, column)` for the entries of a row, in any order, that are in the triangle and off its
/// diagonal, and returns the diagonal's entry. Several `lanes` can share the row: their results then add up.
/// A sorted row is walked towards the diagonal, so that a solve needs its newest unknown last.
template <class T, class I, class Visit>
[[gnu::always_inline]] PLIMSOLL_ANYWHERE inline T walk_triangle(const Csr<T, I>& a, std::int64_t row,
                                                                bool is_lower, Visit visit, int lane = 0,
                                                                int lanes = 1) {
  const std::int64_t begin = a.row_offsets[row];
  const std::int64_t end = a.row_offsets[row + 1];
  T diagonal{};
  const auto take = [&](std::int64_t place, bool is_inside, std::int64_t column) {
    if (is_inside) {
      visit(a.values[place], column);
    } else if (column == row) {
      diagonal += a.values[place];
    }
  };
  // The diagonal is mostly at the end of the walk. Without it, a processor can predict the test of each
  // entry.
  const std::int64_t edge = is_lower ? end - 1 : begin;
  const int at_edge = begin != end && a.column_at(edge) == row ? 1 : 0;
  if (at_edge != 0 && lane == 0) diagonal = a.values[edge];
  if (is_lower) {
    for (std::int64_t place = begin + lane; place < end - at_edge; place += lanes)
      take(place, a.column_at(place) < row, a.column_at(place));
  } else {
    for (std::int64_t place = end - 1 - lane; place >= begin + at_edge; place -= lanes)
      take(place, a.column_at(place) > row, a.column_at(place));
  }
  return diagonal;
}

/// The diagonal's entry of a row that has no other there, or zero.
template <class T, class I>
PLIMSOLL_ANYWHERE T diagonal_in(const Csr<T, I>& a, std::int64_t row) {
  const std::int64_t begin = a.row_offsets[row];
  const std::int64_t end = a.row_offsets[row + 1];
  if (begin != end && a.column_at(end - 1) == row) return a.values[end - 1];
  for (std::int64_t place = begin; place < end; ++place) {
    if (a.column_at(place) == row) return a.values[place];
  }
  return {};
}

/// Heapsort, as device code can neither recurse nor take memory.
template <class I, class Swap>
PLIMSOLL_ANYWHERE void sort_in_place(const I* keys, std::int64_t count, Swap swap) {
  for (std::int64_t unheaped = count / 2, size = count; size > 1;) {
    if (unheaped > 0) {
      --unheaped;
    } else {
      swap(0, --size);
    }
    for (std::int64_t parent = unheaped, child = (2 * parent) + 1; child < size; child = (2 * parent) + 1) {
      if (child + 1 < size && keys[child] < keys[child + 1]) ++child;
      if (keys[parent] >= keys[child]) break;
      swap(parent, child);
      parent = child;
    }
  }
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
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a matrix without columns has only empty rows.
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

#pragma once

#include "library/math/sycl/kernel_parts.hpp"

// Row offsets, sums and transposes of sparse matrices.

namespace plimsoll::detail::sycl_math {

/// Replaces the counts that follow the first offset with running sums from the base. With several work-groups
/// a first launch only leaves the total of each in `totals`. The last launch puts the whole after those,
/// where it cannot overflow.
template <class I>
struct RunningSums {
  I* counts;
  std::int64_t size;
  std::int64_t* totals;
  bool only_totals;
  /// A sum leaves out its own count.
  bool is_exclusive;
  int base;

  void operator()(Item item) const {
    const auto group = item.get_group();
    const auto mine = share_of(size, place_of(item), items_of(item));
    std::int64_t own = 0;
    for (std::int64_t i = mine.begin; i < mine.end; ++i) own += counts[i];
    std::int64_t sum = sycl::exclusive_scan_over_group(group, own, sycl::plus<>{});
    if (only_totals) {
      if (local_place_of(item) + 1 == group_size_of(item)) totals[group_of(item)] = sum + own;
      return;
    }
    for (std::int64_t earlier = 0; earlier < group_of(item); ++earlier) sum += totals[earlier];
    for (std::int64_t i = mine.begin; i < mine.end; ++i) {
      const I count = counts[i];
      counts[i] = static_cast<I>(base + (is_exclusive ? sum : sum + count));
      sum += count;
    }
    if (place_of(item) == 0) counts[-1] = base;
    if (place_of(item) + 1 == items_of(item)) totals[groups_of(item)] = sum;
  }
};

/// Leaves the length of each row of a + b after its offset.
template <class I>
struct CountSum {
  Csr<void, I> a;
  Csr<void, I> b;
  I* offsets;
  std::int64_t rows;

  void operator()(Item item) const {
    const auto mine = share_of(rows, place_of(item), items_of(item));
    for (std::int64_t row = mine.begin; row < mine.end; ++row) {
      I count = 0;
      merge_rows(a, b, row, [&](I /*column*/, I /*in_a*/, I /*in_b*/) { ++count; });
      offsets[row + 1] = count;
    }
  }
};

template <class T, class I>
struct FillSum {
  Csr<T, I> a;
  Csr<T, I> b;
  Csr<T, I> c;
  T alpha;
  T beta;
  std::int64_t rows;

  void operator()(Item item) const {
    const auto mine = share_of(rows, place_of(item), items_of(item));
    I place = c.row_offsets[mine.begin];
    for (std::int64_t row = mine.begin; row < mine.end; ++row) {
      merge_rows(a, b, row, [&](I column, I in_a, I in_b) {
        c.columns[place] = column;
        c.values[place++] =
            (in_a < 0 ? T{} : alpha * a.values[in_a]) + (in_b < 0 ? T{} : beta * b.values[in_b]);
      });
    }
  }
};

/// Each column of `a` has a cursor in `c`. The row offsets of `c`, from the second on, serve as such: when
/// all entries are placed, each has reached the end of its row.
template <class T, class I>
struct Transposition {
  Csr<T, I> a;
  Csr<T, I> c;
  std::int64_t rows;
  std::int64_t columns;
  bool is_conjugated;

  void put(I from, std::int64_t row, I to) const {
    c.columns[to] = static_cast<I>(row + c.base);
    c.values[to] = conjugate_if(is_conjugated, a.values[from]);
  }
};

enum class TransposeStep : std::uint8_t { all, count, sum, place, sort };

/// A counting sort. Each part but the last has cursors of its own. One part can take all steps at once.
template <class T, class I>
struct TransposeByParts : Transposition<T, I> {
  I* cursors;
  std::int64_t parts;
  TransposeStep step;

  void operator()(Item item) const {
    const auto is_due = [&](TransposeStep due) { return step == due || step == TransposeStep::all; };
    const I* offsets = this->a.row_offsets;
    const auto mine = share_of_rows(offsets, this->rows, place_of(item), parts);
    I* const own = cursors_of(place_of(item));
    if (is_due(TransposeStep::count)) {
      for (std::int64_t column = 0; column < this->columns; ++column) own[column] = 0;
      for (I place = offsets[mine.begin], end = offsets[mine.end]; place < end; ++place) {
        ++own[this->a.column_at(place)];
      }
    }
    if (is_due(TransposeStep::sum)) sum();
    if (!is_due(TransposeStep::place)) return;
    for (std::int64_t row = mine.begin; row < mine.end; ++row) {
      for (I place = offsets[row], end = offsets[row + 1]; place < end; ++place) {
        this->put(place, row, own[this->a.column_at(place)]++);
      }
    }
  }

 private:
  [[nodiscard]] I* cursors_of(std::int64_t part) const {
    return part + 1 == parts ? this->c.row_offsets + 1 : cursors + (part * this->columns);
  }

  void sum() const {
    I next = this->c.row_offsets[0] = this->c.base;
    for (std::int64_t column = 0; column < this->columns; ++column) {
      for (std::int64_t part = 0; part < parts; ++part) next += std::exchange(cursors_of(part)[column], next);
    }
  }
};

/// For a GPU. The counts start at zero, and RunningSums makes cursors of them. Entries arrive in any order.
template <class T, class I>
struct TransposeAtomically : Transposition<T, I> {
  int lanes;
  TransposeStep step;

  void operator()(Item item) const {
    if (step == TransposeStep::sort) {
      for (std::int64_t row = place_of(item); row < this->columns; row += items_of(item)) sort(row);
      return;
    }
    for (std::int64_t row = place_of(item) / lanes; row < this->rows; row += items_of(item) / lanes) {
      const I end = this->a.row_offsets[row + 1];
      for (std::int64_t from = this->a.row_offsets[row] + (place_of(item) % lanes); from < end;
           from += lanes) {
        const I to = GlobalAtomic<I>{this->c.row_offsets[this->a.column_at(from) + 1]}.fetch_add(1);
        if (step == TransposeStep::place) this->put(static_cast<I>(from), row, to);
      }
    }
  }

 private:
  void sort(std::int64_t row) const {
    const I begin = this->c.row_offsets[row];
    const I count = this->c.row_offsets[row + 1] - begin;
    I* const keys = this->c.columns + begin;
    T* const values = this->c.values + begin;
    sort_in_place(keys, count, [&](std::int64_t i, std::int64_t j) {
      std::swap(keys[i], keys[j]);
      std::swap(values[i], values[j]);
    });
  }
};

}  // namespace plimsoll::detail::sycl_math

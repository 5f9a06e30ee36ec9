#pragma once

#include "library/math/sycl/kernel_parts.hpp"

namespace plimsoll::detail::sycl_math {

/// c = alpha a b. A count leaves the length of each row after its offset.
template <class T, class I>
struct SparseProduct {
  Csr<T, I> a;
  Csr<T, I> b;
  Csr<T, I> c;
  std::int64_t rows;
  std::int64_t width;

  /// Calls `visit(column, place in a, place in b)` for each product of a row.
  template <class Visit>
  void for_each_product(std::int64_t row, Visit visit) const {
    for (I i = a.row_offsets[row], a_end = a.row_offsets[row + 1]; i < a_end; ++i) {
      const I inner = a.columns[i];
      for (I j = b.row_offsets[inner], b_end = b.row_offsets[inner + 1]; j < b_end; ++j)
        visit(b.columns[j], i, j);
    }
  }

  /// A product's cost does not show in `a`, so the parts take turns at short runs of rows.
  template <class Visit>
  void for_each_row(Item item, Visit visit) const {
    const std::int64_t run = std::min<std::int64_t>(512, divide_up(rows, 32 * items_of(item)));
    for (std::int64_t first = place_of(item) * run; first < rows; first += items_of(item) * run) {
      for (std::int64_t row = first; row < std::min(rows, first + run); ++row) visit(row);
    }
  }
};

/// The scratch of one part: a dense row of the result.
struct DenseRow {
  std::byte* scratch;
  std::size_t part_bytes;
  std::size_t sums_offset;
  std::size_t bits_offset;

  template <class T>
  [[nodiscard]] T* at(Item item, std::size_t offset) const {
    return reinterpret_cast<T*>(scratch + (item.get_global_id(0) * part_bytes) + offset);
  }

  /// For each column, the last row that had it.
  template <class I>
  [[nodiscard]] I* fresh_stamps(Item item, std::int64_t width) const {
    I* const stamps = at<I>(item, 0);
    for (std::int64_t column = 0; column < width; ++column) stamps[column] = -1;
    return stamps;
  }

  /// A bit for each column, and then one for each word of those.
  static constexpr std::int64_t words(std::int64_t width) {
    return divide_up(width, 64) + divide_up(width, 4096);
  }
};

template <class I>
struct CountDenseRows : SparseProduct<void, I> {
  DenseRow scratch;

  void operator()(Item item) const {
    if (place_of(item) == 0) this->c.row_offsets[0] = 0;
    I* const stamps = scratch.fresh_stamps<I>(item, this->width);
    this->for_each_row(item, [&](std::int64_t index) {
      const auto row = static_cast<I>(index);
      I count = 0;
      this->for_each_product(row, [&](I column, I /*i*/, I /*j*/) {
        count += std::exchange(stamps[column], row) != row ? 1 : 0;
      });
      this->c.row_offsets[row + 1] = count;
    });
  }
};

template <class T, class I>
struct FillDenseRows : SparseProduct<T, I> {
  DenseRow scratch;
  T alpha;
  bool has_columns;

  void operator()(Item item) const {
    T* const sums = scratch.at<T>(item, scratch.sums_offset);
    auto* const bits = scratch.at<std::uint64_t>(item, scratch.bits_offset);
    I* const stamps = has_columns ? nullptr : scratch.fresh_stamps<I>(item, this->width);
    for (std::int64_t word = 0; word < DenseRow::words(this->width); ++word) bits[word] = 0;

    this->for_each_row(item, [&](std::int64_t index) {
      const auto row = static_cast<I>(index);
      const I begin = this->c.row_offsets[row];
      const I count = this->c.row_offsets[row + 1] - begin;
      I* const columns = this->c.columns + begin;
      const auto product = [&](I i, I j) { return this->a.values[i] * this->b.values[j]; };
      if (has_columns) {
        for (I place = 0; place < count; ++place) sums[columns[place]] = {};
        this->for_each_product(row, [&](I column, I i, I j) { sums[column] += product(i, j); });
      } else {
        I found = 0;
        this->for_each_product(row, [&](I column, I i, I j) {
          if (stamps[column] == row) {
            sums[column] += product(i, j);
          } else {
            stamps[column] = row;
            sums[column] = product(i, j);
            columns[found++] = column;
          }
        });
        sort(columns, count, bits);
      }
      for (I place = 0; place < count; ++place) this->c.values[begin + place] = alpha * sums[columns[place]];
    });
  }

 private:
  void sort(I* columns, I count, std::uint64_t* bits) const {
    if (count <= 32) {
      for (I sorted = 1; sorted < count; ++sorted) {
        const I column = columns[sorted];
        I place = sorted;
        for (; place > 0 && columns[place - 1] > column; --place) columns[place] = columns[place - 1];
        columns[place] = column;
      }
    } else if (this->width / 4096 <= std::int64_t{count} * 32) {
      sort_by_bits(columns, count, bits);
    } else {
      sort_in_place(columns, count,
                    [&](std::int64_t i, std::int64_t j) { std::swap(columns[i], columns[j]); });
    }
  }

  /// The bits are clear before and after.
  void sort_by_bits(I* columns, I count, std::uint64_t* bits) const {
    std::uint64_t* const used_words = bits + divide_up(this->width, 64);
    I least = columns[0];
    for (I place = 0; place < count; ++place) {
      const auto column = static_cast<std::uint64_t>(columns[place]);
      bits[column / 64] |= std::uint64_t{1} << (column % 64);
      used_words[column / 4096] |= std::uint64_t{1} << (column / 64 % 64);
      least = std::min(least, columns[place]);
    }
    I place = 0;
    for (auto block = static_cast<std::uint64_t>(least) / 4096; place < count; ++block) {
      if (used_words[block] == 0) continue;
      for (std::uint64_t used = std::exchange(used_words[block], 0); used != 0; used &= used - 1) {
        const std::uint64_t word = (block * 64) + sycl::ctz(used);
        for (std::uint64_t left = std::exchange(bits[word], 0); left != 0; left &= left - 1) {
          columns[place++] = static_cast<I>((word * 64) + sycl::ctz(left));
        }
      }
    }
  }
};

}  // namespace plimsoll::detail::sycl_math

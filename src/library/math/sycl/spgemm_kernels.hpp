#pragma once

#include <limits>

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

constexpr std::int64_t panel_group_size = 64;

/// Counts the columns of each row, or with `c.columns` writes them. A work-group marks them in its local
/// memory, one panel of columns after another, and skips the empty panels.
template <class I>
struct FindColumnsInPanels : SparseProduct<void, I> {
  /// The items that share a row of `b`.
  int lanes;

  void operator()(Item item) const {
    using Bits = std::array<std::uint32_t, panel_group_size * 33>;
    const auto group = item.get_group();
    // Each item clears and reads 32 words of bits, and one word that says which of those are used.
    std::uint32_t* const used_words =
        sycl::ext::oneapi::group_local_memory_for_overwrite<Bits>(group)->data();
    std::uint32_t* const bits = used_words + panel_group_size;
    std::uint32_t* const own = bits + (local_place_of(item) * 32);
    for (int word = 0; word < 32; ++word) own[word] = 0;
    used_words[local_place_of(item)] = 0;
    const bool is_count = this->c.columns == nullptr;
    if (is_count && place_of(item) == 0) this->c.row_offsets[0] = 0;

    for (std::int64_t row = group_of(item); row < this->rows; row += groups_of(item)) {
      I found = 0;
      for (I start = 0; start != none;) {
        sycl::group_barrier(group);
        const I next = mark(item, row, start, used_words, bits);
        sycl::group_barrier(group);
        const std::uint32_t used = std::exchange(used_words[local_place_of(item)], 0);
        I count = 0;
        for (std::uint32_t left = used; left != 0; left &= left - 1) {
          count += static_cast<I>(sycl::popcount(own[sycl::ctz(left)]));
        }
        const I before = found + sycl::exclusive_scan_over_group(group, count, sycl::plus<I>{});
        collect(own, used, start + (local_place_of(item) * 1024),
                is_count ? nullptr : this->c.columns + this->c.row_offsets[row] + before);
        found = sycl::group_broadcast(group, before + count, item.get_local_range(0) - 1);
        start = sycl::reduce_over_group(group, next, sycl::minimum<I>{});
      }
      if (is_count && local_place_of(item) == 0) this->c.row_offsets[row + 1] = found;
    }
  }

 private:
  static constexpr I none = std::numeric_limits<I>::max();

  static void set_bit(std::uint32_t* words, std::uint32_t bit) {
    sycl::atomic_ref<std::uint32_t, sycl::memory_order::relaxed, sycl::memory_scope::work_group,
                     sycl::access::address_space::local_space>{words[bit / 32]}
        .fetch_or(1U << (bit % 32));
  }

  /// Returns the least column that this item has seen beyond the panel.
  I mark(Item item, std::int64_t row, I start, std::uint32_t* used_words, std::uint32_t* bits) const {
    const std::int64_t a_end = this->a.row_offsets[row + 1];
    I next = none;
    for (std::int64_t i = this->a.row_offsets[row] + (local_place_of(item) / lanes); i < a_end;
         i += group_size_of(item) / lanes) {
      const I* const offsets = this->b.row_offsets + this->a.columns[i];
      const I first = start == 0 ? offsets[0] : find_column(this->b.columns, offsets[0], offsets[1], start);
      for (std::int64_t j = first + (local_place_of(item) % lanes); j < offsets[1]; j += lanes) {
        const I column = this->b.columns[j];
        if (column - start >= group_size_of(item) * 1024) {
          next = std::min(next, column);
          break;
        }
        set_bit(bits, static_cast<std::uint32_t>(column - start));
        set_bit(used_words, static_cast<std::uint32_t>(column - start) / 32);
      }
    }
    return next;
  }

  static void collect(std::uint32_t* own, std::uint32_t used, std::int64_t first_column, I* columns) {
    for (; used != 0; used &= used - 1) {
      const std::int64_t word = sycl::ctz(used);
      for (std::uint32_t left = std::exchange(own[word], 0); left != 0 && columns != nullptr;
           left &= left - 1) {
        *columns++ = static_cast<I>(first_column + (word * 32) + sycl::ctz(left));
      }
    }
  }
};

/// Each work-item owns a panel of one row of `c`, so that sums need no atomics and are the same in each run.
template <class T, class I>
struct FillPanels : SparseProduct<T, I> {
  T alpha;
  int lanes;

  void operator()(Item item) const {
    for (std::int64_t row = place_of(item) / lanes; row < this->rows; row += items_of(item) / lanes) {
      const I begin = this->c.row_offsets[row];
      const auto mine = share_of(this->c.row_offsets[row + 1] - begin, place_of(item) % lanes, lanes);
      if (mine.begin != mine.end)
        fill(row, static_cast<I>(begin + mine.begin), static_cast<I>(begin + mine.end));
    }
  }

 private:
  void fill(std::int64_t row, I begin, I end) const {
    const auto& [left, right, result] = std::array{this->a, this->b, this->c};
    for (I place = begin; place < end; ++place) result.values[place] = {};
    const I least = result.columns[begin];
    const I most = result.columns[end - 1];
    for (I i = left.row_offsets[row]; i < left.row_offsets[row + 1]; ++i) {
      const T factor = alpha * left.values[i];
      const I* const offsets = right.row_offsets + left.columns[i];
      I place = begin;
      for (I j = find_column(right.columns, offsets[0], offsets[1], least);
           j < offsets[1] && right.columns[j] <= most; ++j) {
        place = find_column(result.columns, place, end, right.columns[j]);
        result.values[place] += factor * right.values[j];
      }
    }
  }
};

}  // namespace plimsoll::detail::sycl_math

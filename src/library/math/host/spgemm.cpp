#include <bit>

#include "library/math/host/plans.hpp"
#include "library/math/host/staged.hpp"
#include "library/math/normal_form.hpp"
#include "library/math/rows.hpp"

// A row of the product is the sum of some rows of b. Here each thread adds them up in a dense row.

namespace plimsoll::detail::host_math {
namespace {

/// A set of columns that yields them in order, with no sorting. It has a bit for each, and in each further
/// level a bit for each word of the one before.
class ColumnSet {
 public:
  static std::size_t bytes_for(std::int64_t columns) noexcept {
    return sizeof(Word) * (words(columns, 1) + words(columns, 2) + words(columns, 3));
  }
  ColumnSet(std::byte* zeros, std::int64_t columns) noexcept
      : low_{reinterpret_cast<Word*>(zeros)},
        middle_{low_ + words(columns, 1)},
        high_{middle_ + words(columns, 2)} {}

  void insert(std::size_t column) noexcept {
    low_[column >> 6U] |= bit(column);
    middle_[column >> 12U] |= bit(column >> 6U);
    high_[column >> 18U] |= bit(column >> 12U);
  }

  /// Empties the set, which has nothing outside these bounds.
  template <class I>
  void drain(I least, I most, I* out) noexcept {
    for (auto i = static_cast<std::size_t>(least) >> 18U; i <= static_cast<std::size_t>(most) >> 18U; ++i) {
      for (Word high = std::exchange(high_[i], 0); high != 0; high &= high - 1) {
        const std::size_t j = lowest(i, high);
        for (Word middle = std::exchange(middle_[j], 0); middle != 0; middle &= middle - 1) {
          const std::size_t k = lowest(j, middle);
          for (Word low = std::exchange(low_[k], 0); low != 0; low &= low - 1) {
            *out++ = static_cast<I>(lowest(k, low));
          }
        }
      }
    }
  }

 private:
  using Word = std::uint64_t;
  static std::size_t words(std::int64_t columns, unsigned level) noexcept {
    return (static_cast<std::size_t>(columns - 1) >> (6 * level)) + 1;
  }
  static Word bit(std::size_t index) noexcept { return Word{1} << (index & 63U); }
  static std::size_t lowest(std::size_t index, Word word) noexcept {
    return (index << 6U) + static_cast<std::size_t>(std::countr_zero(word));
  }

  Word* low_;
  Word* middle_;
  Word* high_;
};

/// The rows of b lie anywhere, so they are fetched some entries of a ahead: first their offsets.
template <class T, class I>
[[gnu::always_inline]] inline void fetch_ahead(const Csr<T, I>& a, const Csr<T, I>& b, std::int64_t k,
                                               std::int64_t end) {
  constexpr std::int64_t distance = 8;
  if (k + (2 * distance) >= end) return;
  __builtin_prefetch(b.row_offsets + a.columns[k + (2 * distance)]);
  const I first = b.row_offsets[a.columns[k + distance]];
  __builtin_prefetch(b.columns + first);
  if constexpr (!std::is_void_v<T>) __builtin_prefetch(b.values + first);
}

/// The scratch holds, for each column, the last row that had it, from 1.
template <class I>
void count_with_dense_rows(const RowWork& work) {
  const auto a = csr_of<void, I>(work.call.a);
  const auto b = right_factor_of<void, I>(work.call.b);
  I* const offsets = static_cast<I*>(work.call.c.row_offsets);
  I* const last_rows = reinterpret_cast<I*>(work.scratch);
  const std::int64_t part_end = a.row_offsets[work.rows.end];
  for (std::int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    const auto mark = static_cast<I>(row + 1);
    I length = 0;
    for (std::int64_t k = a.row_offsets[row], a_end = a.row_offsets[row + 1]; k < a_end; ++k) {
      fetch_ahead(a, b, k, part_end);
      const I inner = a.columns[k];
      for (std::int64_t p = b.row_offsets[inner], b_end = b.row_offsets[inner + 1]; p < b_end; ++p) {
        length += std::exchange(last_rows[b.columns[p]], mark) != mark ? 1 : 0;
      }
    }
    offsets[row + 1] = length;
  }
}

template <class T, class I>
void fill_with_dense_rows(const RowWork& work) {
  const auto a = csr_of<T, I>(work.call.a);
  const auto b = right_factor_of<T, I>(work.call.b);
  const auto c = csr_of<T, I>(work.call.c);
  const T alpha = number_from<T>(work.call.alpha);
  const bool finds_columns = !work.call.has_columns;
  ColumnSet found{work.scratch, work.capacity};
  T* const sums = reinterpret_cast<T*>(work.scratch + ColumnSet::bytes_for(work.capacity));
  const std::int64_t part_end = a.row_offsets[work.rows.end];
  for (std::int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    auto least = static_cast<I>(work.capacity - 1);
    I most = 0;
    for (std::int64_t k = a.row_offsets[row], a_end = a.row_offsets[row + 1]; k < a_end; ++k) {
      fetch_ahead(a, b, k, part_end);
      const std::int64_t begin = b.row_offsets[a.columns[k]];
      const std::int64_t end = b.row_offsets[a.columns[k] + 1];
      if (begin == end) continue;
      least = std::min(least, b.columns[begin]);
      most = std::max(most, b.columns[end - 1]);
      const T value = a.values[k];
      for (std::int64_t p = begin; p < end; ++p) {
        const auto column = static_cast<std::size_t>(b.columns[p]);
        sums[column] += value * b.values[p];
        if (finds_columns) found.insert(column);
      }
    }
    if (finds_columns) found.drain(least, most, c.columns + c.row_offsets[row]);
    for (std::int64_t place = c.row_offsets[row], end = c.row_offsets[row + 1]; place < end; ++place) {
      c.values[place] = alpha * std::exchange(sums[c.columns[place]], T{});
    }
  }
}

}  // namespace

void plan_spgemm(TaskPlan& plan, const math::Description& d) {
  const std::int64_t columns = d.c.columns;
  const std::int64_t products = capped_product(d.a.nonzeros, (d.b.nonzeros / d.b.rows) + 1);
  const std::size_t threads = threads_for(d.a.rows + products);
  // A thread clears its dense row in each stage, which only pays if there is about as much to add up.
  const auto worthwhile = static_cast<std::size_t>(16 * (products + 256) / columns);
  if (worthwhile != 0) {
    add_row_algorithm(plan, d, with_types(d.scalar, d.a.index, [&]<class T, class I>(T, I) {
                        return RowAlgorithm{
                            "dense_rows",
                            std::min(threads, worthwhile),
                            count_with_dense_rows<I>,
                            fill_with_dense_rows<T, I>,
                            columns,
                            ColumnSet::bytes_for(columns) +
                                (std::max(sizeof(T), sizeof(I)) * static_cast<std::size_t>(columns))};
                      }));
  }
  add_row_algorithm(plan, d, row_panels(d, threads));
}

}  // namespace plimsoll::detail::host_math

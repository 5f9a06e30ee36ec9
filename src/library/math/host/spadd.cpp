#include "library/math/host/plans.hpp"
#include "library/math/host/staged.hpp"
#include "library/math/rows.hpp"

namespace plimsoll::detail::host_math {
namespace {

template <class I>
void count_sum(const RowWork& work) {
  const auto a = csr_of<void, I>(work.call.a);
  const auto b = csr_of<void, I>(work.call.b);
  I* const offsets = static_cast<I*>(work.call.c.row_offsets);
  for (std::int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    fetch_next_rows(a, row);
    fetch_next_rows(b, row);
    std::int64_t i = a.row_offsets[row];
    std::int64_t j = b.row_offsets[row];
    const std::int64_t a_end = a.row_offsets[row + 1];
    const std::int64_t b_end = b.row_offsets[row + 1];
    std::int64_t length = 0;
    // Unlike merge_rows, this has no branch on the columns, which a processor cannot predict.
    for (; i < a_end && j < b_end; ++length) {
      const I in_a = a.columns[i];
      const I in_b = b.columns[j];
      i += static_cast<std::int64_t>(in_a <= in_b);
      j += static_cast<std::int64_t>(in_b <= in_a);
    }
    offsets[row + 1] = static_cast<I>(length + (a_end - i) + (b_end - j));
  }
}

template <class T, class I>
void fill_sum(const RowWork& work) {
  const auto a = csr_of<T, I>(work.call.a);
  const auto b = csr_of<T, I>(work.call.b);
  const auto c = csr_of<T, I>(work.call.c);
  const T alpha = number_from<T>(work.call.alpha);
  const T beta = number_from<T>(work.call.beta);
  const bool writes_columns = !work.call.has_columns;
  std::int64_t place = c.row_offsets[work.rows.begin];
  for (std::int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    fetch_next_rows(a, row);
    fetch_next_rows(b, row);
    merge_rows(a, b, row, [&](I column, I in_a, I in_b) {
      const T from_a = in_a >= 0 ? alpha * a.values[in_a] : T{};
      if (writes_columns) c.columns[place] = column;
      c.values[place++] = in_b >= 0 ? blend(from_a, beta, b.values[in_b]) : from_a;
    });
  }
}

}  // namespace

void plan_spadd(TaskPlan& plan, const math::Description& d) {
  const std::size_t threads = threads_for(d.a.rows + d.a.nonzeros + d.b.nonzeros);
  add_row_algorithm(plan, d, with_types(d.scalar, d.a.index, [&]<class T, class I>(T, I) {
                      return RowAlgorithm{"merge", threads, count_sum<I>, fill_sum<T, I>};
                    }));
}

}  // namespace plimsoll::detail::host_math

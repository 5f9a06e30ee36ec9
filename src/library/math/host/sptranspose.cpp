#include <array>
#include <numeric>

#include "library/math/host/plans.hpp"
#include "library/math/rows.hpp"

// A counting sort by column, in which each part of the rows has its own counters. The columns of a may be in
// any order, as the copies for spmv need.

namespace plimsoll::detail::host_math {
namespace {

template <class T, class I>
void place_entries(const Call& call, Interval rows, bool is_conjugated, I* next_places) {
  const auto a = csr_of<T, I>(call.a);
  const auto c = csr_of<T, I>(call.c);
  const std::int64_t last = a.row_offsets[rows.end] - 1;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    fetch_next_rows(a, row);
    for (std::int64_t k = a.row_offsets[row], end = a.row_offsets[row + 1]; k < end; ++k) {
      const I later = next_places[a.column_at(std::min(k + 16, last))];
      __builtin_prefetch(c.columns + later, 1);
      __builtin_prefetch(c.values + later, 1);
      const I place = next_places[a.column_at(k)]++;
      c.columns[place] = static_cast<I>(row + c.base);
      c.values[place] = conjugate_if(is_conjugated, a.values[k]);
    }
  }
}

template <class I>
void transpose_in_parts(math::Scalar scalar, const math::Matrix& shape, std::size_t parts, const Call& call) {
  const auto a = csr_of<void, I>(call.a);
  I* const offsets = static_cast<I*>(call.c.row_offsets);
  offsets[0] = a.base;
  // The last part's counters end up at the ends of the rows of c, so they can live in its offsets.
  std::array<I*, most_pool_threads> counters{};
  for (std::size_t part = 0; part < parts; ++part) {
    counters[part] = part + 1 == parts ? offsets + 1
                                       : reinterpret_cast<I*>(call.scratch) +
                                             (static_cast<std::int64_t>(part) * shape.columns);
  }

  parallel_for(parts, parts, [&](std::size_t part, std::size_t /*worker*/) {
    const Interval rows = row_share(shape, a.row_offsets, part, parts);
    I* const counts = counters[part];
    std::fill_n(counts, shape.columns, 0);
    for (std::int64_t k = a.row_offsets[rows.begin], end = a.row_offsets[rows.end]; k < end; ++k) {
      ++counts[a.column_at(k)];
    }
  });

  // Counts become places, in blocks of columns.
  std::array<I, most_pool_threads> starts{a.base};
  parallel_for(parts - 1, parts, [&](std::size_t block, std::size_t /*worker*/) {
    const Interval columns = even_share(shape.columns, block, parts);
    for (std::size_t part = 0; part < parts; ++part) {
      starts[block + 1] += std::accumulate(counters[part] + columns.begin, counters[part] + columns.end, I{});
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  parallel_for(parts, parts, [&](std::size_t block, std::size_t /*worker*/) {
    const Interval columns = even_share(shape.columns, block, parts);
    I place = starts[block];
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      for (std::size_t part = 0; part < parts; ++part) {
        const I count = counters[part][column];
        counters[part][column] = place;
        place += count;
      }
    }
  });

  const auto kernel = with_type(scalar, []<class T>(T) { return &place_entries<T, I>; });
  parallel_for(parts, parts, [&](std::size_t part, std::size_t /*worker*/) {
    kernel(call, row_share(shape, a.row_offsets, part, parts), is_adjoint(shape), counters[part]);
  });
}

}  // namespace

void plan_sptranspose(TaskPlan& plan, const math::Description& d) {
  const auto transpose = with_type(d.a.index, []<class I>(I) { return &transpose_in_parts<I>; });
  const auto add = [&](const char* name, std::size_t parts) {
    plan.add({name, (parts - 1) * bytes_of(d.a.index, d.a.columns)},
             [transpose, scalar = d.scalar, a = d.a, parts](const Call& call) {
               transpose(scalar, a, parts, call);
             });
  };
  // No more counters than entries.
  const std::size_t parts =
      std::min(threads_for(2 * d.a.nonzeros), static_cast<std::size_t>(d.a.nonzeros / d.a.columns));
  if (parts > 1) add("threaded_sort", parts);
  add("counting_sort", 1);
}

}  // namespace plimsoll::detail::host_math

#include "library/math/cuda/teams.hpp"

// Sums and transposes of sparse matrices, and the scan that makes row offsets.

namespace plimsoll::detail::kernels {
namespace {

/// Each block sums a part. With `before`, the sums of the parts, it also writes the running sums.
template <class I>
__global__ void scan_kernel(I* offsets, int base, std::int64_t rows, bool gives_starts,
                            const std::int64_t* before, std::int64_t* sums) {
  const std::int64_t part = (rows + gridDim.x - 1) / gridDim.x;
  const std::int64_t end = min(rows, part * (blockIdx.x + 1));
  I* lengths = offsets + 1;
  std::int64_t own = 0;
  std::int64_t running = 0;
  if (before == nullptr) {
    for (std::int64_t i = (part * blockIdx.x) + threadIdx.x; i < end; i += block_threads) own += lengths[i];
    sum_before_in_block(own, running);
    if (threadIdx.x == 0) sums[blockIdx.x] = running;
    return;
  }
  for (unsigned i = threadIdx.x; i < blockIdx.x; i += block_threads) own += before[i];
  sum_before_in_block(own, running);
  for (std::int64_t first = part * blockIdx.x; first < end; first += block_threads) {
    const std::int64_t i = first + threadIdx.x;
    own = i < end ? lengths[i] : 0;
    std::int64_t total = 0;
    const std::int64_t start = base + running + sum_before_in_block(own, total);
    if (i < end) lengths[i] = static_cast<I>(gives_starts ? start : start + own);
    running += total;
  }
  if (blockIdx.x + 1 == gridDim.x && threadIdx.x == 0) {
    offsets[0] = base;
    *sums = running;
  }
}

/// A thread does `alone` for a short row, and its warp `together` for a long one.
template <class Length, class Alone, class Together>
__device__ void for_rows_by_length(std::int64_t rows, Length length, Alone alone, Together together) {
  for (std::int64_t row = thread_number(); row - lane_number() < rows; row += thread_count()) {
    const bool is_long = row < rows && length(row) > warp_threads;
    if (row < rows && !is_long) alone(row);
    for (unsigned left = __ballot_sync(all_lanes, is_long); left != 0; left &= left - 1) {
      together(row - lane_number() + __ffs(static_cast<int>(left)) - 1);
    }
  }
}

/// A warp calls `visit(place in the union, place in own, place in other or -1)` for each entry of a row of
/// `own`. It returns how many columns both have.
template <class T, class I, class Visit>
__device__ std::int64_t place_in_union(const Csr<T, I>& own, const Csr<T, I>& other, std::int64_t row,
                                       Visit visit) {
  const I begin = own.row_offsets[row];
  const I end = own.row_offsets[row + 1];
  const I other_begin = other.row_offsets[row];
  const I other_end = other.row_offsets[row + 1];
  std::int64_t shared = 0;
  for (std::int64_t first = begin; first < end; first += warp_threads) {
    const std::int64_t place = first + lane_number();
    const I found =
        place < end ? find_column(other.columns, other_begin, other_end, own.columns[place]) : other_end;
    const bool is_shared = found < other_end && other.columns[found] == own.columns[place];
    const unsigned sharers = __ballot_sync(all_lanes, is_shared);
    const std::int64_t before = shared + __popc(sharers & ((1U << lane_number()) - 1));
    if (place < end)
      visit((place - begin) + (found - other_begin) - before, static_cast<I>(place),
            is_shared ? found : I{-1});
    shared += __popc(sharers);
  }
  return shared;
}

template <class I>
__global__ void count_sum_kernel(Csr<void, I> a, Csr<void, I> b, std::int64_t rows, I* lengths) {
  const auto both = [&](std::int64_t row) { return length_of(a, row) + length_of(b, row); };
  for_rows_by_length(
      rows, both,
      [&](std::int64_t row) {
        I count = 0;
        merge_rows(a, b, row, [&](I, I, I) { ++count; });
        lengths[row] = count;
      },
      [&](std::int64_t row) {
        const std::int64_t shared = place_in_union(a, b, row, [](std::int64_t, I, I) {});
        if (lane_number() == 0) lengths[row] = static_cast<I>(both(row) - shared);
      });
}

template <class T, class I>
__global__ void sum_kernel(T alpha, Csr<T, I> a, T beta, Csr<T, I> b, std::int64_t rows, Csr<T, I> c,
                           const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  const auto write = [&](std::int64_t place, I in_a, I in_b) {
    c.columns[place] = in_a >= 0 ? a.columns[in_a] : b.columns[in_b];
    c.values[place] = (in_a >= 0 ? alpha * a.values[in_a] : T{}) + (in_b >= 0 ? beta * b.values[in_b] : T{});
  };
  for_rows_by_length(
      rows, [&](std::int64_t row) { return length_of(a, row) + length_of(b, row); },
      [&](std::int64_t row) {
        I place = c.row_offsets[row];
        merge_rows(a, b, row, [&](I, I in_a, I in_b) { write(place++, in_a, in_b); });
      },
      [&](std::int64_t row) {
        const I start = c.row_offsets[row];
        place_in_union(a, b, row,
                       [&](std::int64_t place, I in_a, I in_b) { write(start + place, in_a, in_b); });
        place_in_union(b, a, row, [&](std::int64_t place, I in_b, I in_a) {
          if (in_a < 0) write(start + place, in_a, in_b);
        });
      });
}

template <class T, class I, class Visit>
__device__ void for_entries(const Csr<T, I>& m, std::int64_t rows, Visit visit) {
  const auto walk = [&](std::int64_t row, int first, int step) {
    const I end = m.row_offsets[row + 1];
    for (std::int64_t place = std::int64_t{m.row_offsets[row]} + first; place < end; place += step) {
      visit(static_cast<I>(row), place);
    }
  };
  for_rows_by_length(
      rows, [&](std::int64_t row) { return length_of(m, row); }, [&](std::int64_t row) { walk(row, 0, 1); },
      [&](std::int64_t row) { walk(row, lane_number(), warp_threads); });
}

template <class I>
__global__ void count_columns_kernel(Csr<void, I> a, std::int64_t rows, I* counts,
                                     const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  const std::int64_t end = a.row_offsets[rows];
  for (std::int64_t place = a.row_offsets[0] + thread_number(); place < end; place += thread_count()) {
    take_next(counts + a.column_at(place));
  }
}

/// Adds each entry to its row of the transpose, in no order.
template <class T, class I>
__global__ void scatter_entries_kernel(Csr<T, I> a, Csr<T, I> c, std::int64_t rows, bool conjugates,
                                       const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  for_entries(a, rows, [&](I row, std::int64_t place) {
    const T value = conjugate_if(conjugates, a.values[place]);
    const I next = take_next(c.row_offsets + 1 + a.column_at(place));
    c.columns[next] = row + c.base;
    c.values[next] = value;
  });
}

template <class Team, class T, class I, class N>
__device__ void sort_entries(const Team& team, I* columns, T* values, N count) {
  sort_keys(team, columns, count, [&](N low, N high) {
    const T first = values[low];
    values[low] = values[high];
    values[high] = first;
  });
}

/// Each member has one entry at most, and counts those that belong before it.
template <class T, class I>
__device__ void rank_entries(const Lanes& team, I* columns, T* values, int count) {
  const bool has_entry = team.member < count;
  const I column = has_entry ? columns[team.member] : I{};
  const T value = has_entry ? values[team.member] : T{};
  int rank = 0;
  for (int other = 0; other < count; ++other) {
    const I theirs = team.from(other, column);
    rank += static_cast<int>(theirs < column || (theirs == column && other < team.member));
  }
  team.meet();
  if (has_entry && rank != team.member) {
    columns[rank] = column;
    values[rank] = value;
  }
}

constexpr std::int64_t longest_sort_of_lanes = 512;

template <class T, class I>
__global__ void sort_short_rows_kernel(Csr<T, I> m, std::int64_t rows, int lanes) {
  const Lanes team{lanes};
  team.for_rows(
      rows, [&](std::int64_t row) { return length_of(m, row) <= longest_sort_of_lanes; },
      [&](std::int64_t row) {
        const I first = m.row_offsets[row];
        const auto count = static_cast<int>(length_of(m, row));
        if (count <= team.size) {
          rank_entries(team, m.columns + first, m.values + first, count);
        } else {
          sort_entries(team, m.columns + first, m.values + first, count);
        }
      });
}

template <class T, class I>
__global__ __launch_bounds__(WideBlock::size) void sort_long_rows_kernel(Csr<T, I> m, std::int64_t rows) {
  const WideBlock team;
  team.for_rows(
      rows, [&](std::int64_t row) { return length_of(m, row) > longest_sort_of_lanes; },
      [&](std::int64_t row) {
        const I first = m.row_offsets[row];
        sort_entries(team, m.columns + first, m.values + first, length_of(m, row));
      });
}

}  // namespace

void scan_lengths(cudaStream_t stream, math::Index index, const MatrixArrays& m, std::int64_t rows,
                  bool gives_starts, void* scratch) {
  auto* total = static_cast<std::int64_t*>(scratch);
  const auto parts = static_cast<unsigned>(scan_parts(rows));
  with_type(index, [&](auto zero) {
    auto* typed = static_cast<decltype(zero)*>(m.row_offsets);
    if (parts > 1)
      scan_kernel<<<parts, block_threads, 0, stream>>>(typed, m.base, rows, gives_starts, nullptr, total + 1);
    scan_kernel<<<parts, block_threads, 0, stream>>>(typed, m.base, rows, gives_starts, total + 1, total);
  });
}

void count_result(cudaStream_t stream, const math::Description& d, const SparseOperands& operands,
                  void* scratch) {
  if (d.kind == math::Kind::spgemm) {
    find_product_pattern(stream, d, operands, nullptr);
  } else {
    with_type(d.c.index, [&](auto zero) {
      using I = decltype(zero);
      count_sum_kernel<<<blocks_for(d.c.rows), block_threads, 0, stream>>>(
          csr_of<void, I>(operands.a), csr_of<void, I>(operands.b), d.c.rows,
          static_cast<I*>(operands.c.row_offsets) + 1);
    });
  }
  scan_lengths(stream, d.c.index, operands.c, d.c.rows, false, scratch);
}

void compute_result(cudaStream_t stream, const math::Description& d, const SparseOperands& operands,
                    bool has_columns) {
  if (d.kind == math::Kind::spgemm) return compute_product(stream, d, operands, has_columns);
  with_types(d.scalar, d.c.index, [&](auto zero, auto index) {
    using T = decltype(zero);
    using I = decltype(index);
    sum_kernel<<<blocks_for(d.c.rows), block_threads, 0, stream>>>(
        number_from<T>(operands.alpha), csr_of<T, I>(operands.a), number_from<T>(operands.beta),
        csr_of<T, I>(operands.b), d.c.rows, csr_of<T, I>(operands.c), operands.scan_result);
  });
}

// The result's offsets serve as counters: each goes from the start of its row to the end. After a stop they
// stay at the base, so there is nothing to sort.
void sparse_transpose(cudaStream_t stream, const math::Description& d, const SparseOperands& operands,
                      void* scratch) {
  cudaMemsetAsync(operands.c.row_offsets, 0, bytes_of(d.c.index, d.c.rows + 1), stream);
  with_types(d.scalar, d.c.index, [&](auto zero, auto index) {
    using T = decltype(zero);
    using I = decltype(index);
    const auto c = csr_of<T, I>(operands.c);
    count_columns_kernel<<<blocks_for(d.c.nonzeros, 4 * block_threads), block_threads, 0, stream>>>(
        csr_of<void, I>(operands.a), d.a.rows, c.row_offsets + 1, operands.scan_result);
    scan_lengths(stream, d.c.index, operands.c, d.c.rows, true, scratch);
    scatter_entries_kernel<<<blocks_for(d.a.rows), block_threads, 0, stream>>>(
        csr_of<T, I>(operands.a), c, d.a.rows, is_adjoint(d.a), operands.scan_result);
    const int lanes = threads_for_rows(d.c.nonzeros, d.c.rows, warp_threads);
    sort_short_rows_kernel<<<blocks_for_lanes(d.c.rows, lanes), block_threads, 0, stream>>>(c, d.c.rows,
                                                                                            lanes);
    if (d.c.columns > longest_sort_of_lanes) {
      sort_long_rows_kernel<<<wide_blocks_for(d.c.rows), WideBlock::size, 0, stream>>>(c, d.c.rows);
    }
  });
}

}  // namespace plimsoll::detail::kernels

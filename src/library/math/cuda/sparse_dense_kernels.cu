#include "library/math/cuda/teams.hpp"

namespace plimsoll::detail::kernels {
namespace {

template <class T>
struct Strided {
  T* values;
  std::int64_t row_step;
  std::int64_t column_step;

  __device__ T& operator()(std::int64_t i, std::int64_t j) const {
    return values[(i * row_step) + (j * column_step)];
  }
};

template <class T>
Strided<T> strided(const math::Matrix& m, const void* values) {
  return {static_cast<T*>(const_cast<void*>(values)), row_step(m), column_step(m)};
}

/// How a stored entry counts.
struct Reading {
  bool is_whole;
  bool is_lower;
  bool is_unit;
  bool is_hermitian;
  /// It adds to the result in its row, in its column, or both.
  bool gathers;
  bool scatters;
  bool conjugates_scattered;

  explicit Reading(const math::Matrix& a)
      : is_whole{a.structure == math::Structure::general},
        is_lower{detail::is_lower(a)},
        is_unit{detail::is_unit(a)},
        is_hermitian{detail::is_hermitian(a)},
        gathers{!is_transposed(a)},
        scatters{is_transposed(a) || is_mirrored(a)},
        conjugates_scattered{is_adjoint(a) || is_hermitian} {}

  __device__ bool takes(std::int64_t row, std::int64_t column) const {
    return is_whole || (row == column ? !is_unit : (column < row) == is_lower);
  }
};

/// `width` lanes share a row. If it scatters, y has been scaled by beta.
template <class T, class I>
__global__ void sparse_product_kernel(Csr<T, I> a, std::int64_t rows, Reading reading, int width, T alpha,
                                      Strided<T> x, T beta, Strided<T> y, std::int64_t columns,
                                      const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  const int lane = lane_number() & (width - 1);
  const int shift = __ffs(width) - 1;
  // Whole warps stay in the loop, for the shuffles.
  for (std::int64_t thread = thread_number(); (thread - lane_number()) >> shift < rows;
       thread += thread_count()) {
    const std::int64_t row = thread >> shift;
    const I begin = row < rows ? a.row_offsets[row] : 0;
    const I end = row < rows ? a.row_offsets[row + 1] : 0;
    for (std::int64_t k = blockIdx.y; k < columns; k += gridDim.y) {
      T sum = reading.is_unit && lane == 0 && row < rows ? x(row, k) : T{};
      const T own = reading.scatters && row < rows ? alpha * x(row, k) : T{};
      for (std::int64_t place = std::int64_t{begin} + lane; place < end; place += width) {
        const I column = a.columns[place] - a.base;
        if (!reading.takes(row, column)) continue;
        const T value = real_part_if(reading.is_hermitian && column == row, a.values[place]);
        if (reading.gathers) sum += value * x(column, k);
        if (reading.scatters && (!reading.gathers || column != row)) {
          add_atomically(&y(column, k), conjugate_if(reading.conjugates_scattered, value) * own);
        }
      }
      sum = alpha * sum_of_lanes(sum, width);
      if (lane != 0 || row >= rows) continue;
      if (!reading.scatters) {
        y(row, k) = blend(sum, beta, y(row, k));
      } else if (reading.gathers || reading.is_unit) {
        add_atomically(&y(row, k), sum);
      }
    }
  }
}

/// Past the caches that another multiprocessor's writes do not reach.
template <class T>
__device__ T load_fresh(const T& place) {
  if constexpr (is_complex_number<T>) {
    return {load_fresh(place.re), load_fresh(place.im)};
  } else {
    return *static_cast<const volatile T*>(&place);
  }
}

/// `width` lanes share a row. Warps draw their rows in order, so a row waits only for warps that are running.
/// They poll together, as one row of a warp may need another.
template <class T, class I>
__global__ void sparse_solve_kernel(Csr<T, I> a, std::int64_t rows, Reading reading, int width, T alpha,
                                    Strided<T> x, Strided<T> y, std::int64_t columns, std::int64_t* tickets,
                                    volatile unsigned char* is_solved, const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  const Lanes team{width};
  for (;;) {
    const std::int64_t check_number = __shfl_sync(all_lanes, lane_number() == 0 ? take_next(tickets) : 0, 0);
    if (check_number * (warp_threads / width) >= rows) return;
    const std::int64_t turn = (check_number * (warp_threads / width)) + (lane_number() / width);
    bool is_done = turn >= rows;
    const auto row = static_cast<I>(is_done ? 0 : (reading.is_lower ? turn : rows - 1 - turn));
    const I begin = a.row_offsets[row];
    const I end = a.row_offsets[row + 1];
    const auto skip = [](T, std::int64_t) {};
    const T divisor =
        sum_of_lanes(walk_triangle(a, row, reading.is_lower, skip, team.member, width), width, team.mask);
    const auto is_needed = [&](std::int64_t place) {
      return is_off_diagonal(row, a.column_at(place), reading.is_lower);
    };

    for (std::int64_t awaited = std::int64_t{begin} + team.member; !__all_sync(all_lanes, is_done);) {
      if (is_done) continue;
      while (awaited < end && (!is_needed(awaited) || is_solved[a.column_at(awaited)] != 0)) awaited += width;
      if (team.vote(awaited < end) != 0) continue;
      __threadfence();
      for (std::int64_t k = 0; k < columns; ++k) {
        T sum{};
        for (std::int64_t place = std::int64_t{begin} + team.member; place < end; place += width) {
          if (is_needed(place)) sum += a.values[place] * load_fresh(y(a.column_at(place), k));
        }
        sum = (alpha * x(row, k)) - sum_of_lanes(sum, width, team.mask);
        if (team.member == 0) y(row, k) = reading.is_unit ? sum : sum / divisor;
      }
      __threadfence();
      if (team.member == 0) is_solved[row] = 1;
      is_done = true;
    }
  }
}

}  // namespace

void sparse_product(cudaStream_t stream, math::Scalar scalar, const math::Matrix& a, const math::Matrix& b,
                    const math::Matrix& c, const Operands& operands) {
  const Reading reading{a};
  if (reading.scatters && operands.beta != 1.0) {
    const std::array<std::int64_t, 4> strides{row_step(c), column_step(c)};
    copy_box(stream, scalar, {{c.rows, c.columns, 1, 1}, strides, strides}, operands.y, operands.y,
             operands.beta);
  }
  const int width = threads_for_rows(a.nonzeros / 2, a.rows, warp_threads);
  const dim3 grid{blocks_for(a.rows * width), static_cast<unsigned>(std::min<std::int64_t>(c.columns, 1024))};
  with_types(scalar, a.index, [&](auto zero, auto index) {
    using T = decltype(zero);
    sparse_product_kernel<<<grid, block_threads, 0, stream>>>(
        csr_of<T, decltype(index)>(operands.a), a.rows, reading, width, number_from<T>(operands.alpha),
        strided<T>(b, operands.x), number_from<T>(operands.beta), strided<T>(c, operands.y), c.columns,
        operands.scan_result);
  });
}

void sparse_solve(cudaStream_t stream, math::Scalar scalar, const math::Matrix& a, const math::Matrix& b,
                  const math::Matrix& c, const Operands& operands, void* scratch) {
  cudaMemsetAsync(scratch, 0, sparse_solve_bytes(a.rows), stream);
  auto* tickets = static_cast<std::int64_t*>(scratch);
  const int width = threads_for_rows(a.nonzeros / 4, a.rows, warp_threads);
  with_types(scalar, a.index, [&](auto zero, auto index) {
    using T = decltype(zero);
    sparse_solve_kernel<<<std::min(blocks_for(a.rows * width), 2048U), block_threads, 0, stream>>>(
        csr_of<T, decltype(index)>(operands.a), a.rows, Reading{a}, width, number_from<T>(operands.alpha),
        strided<T>(b, operands.x), strided<T>(c, operands.y), c.columns, tickets,
        reinterpret_cast<unsigned char*>(tickets + 1), operands.scan_result);
  });
}

}  // namespace plimsoll::detail::kernels

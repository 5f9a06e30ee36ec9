#include <numeric>

#include "library/math/cuda/kernel_tools.hpp"

namespace plimsoll::detail::kernels {
namespace {

/// The first loop is the innermost.
struct Loops {
  int depth = 0;
  std::int64_t total = 1;
  std::int64_t counts[4]{};
  std::int64_t to_strides[4]{};
  std::int64_t from_strides[4]{};
};

/// Orders the loops for the writes' sake, and joins those that continue each other.
Loops simplify(const Box& box) {
  std::array<std::size_t, 4> order{};
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](auto a, auto b) { return box.to_strides[a] < box.to_strides[b]; });
  Loops loops;
  for (const std::size_t i : order) {
    if (box.counts[i] == 1) continue;
    loops.total *= box.counts[i];
    const int last = loops.depth - 1;
    if (last >= 0 && box.to_strides[i] == loops.to_strides[last] * loops.counts[last] &&
        box.from_strides[i] == loops.from_strides[last] * loops.counts[last]) {
      loops.counts[last] *= box.counts[i];
      continue;
    }
    loops.counts[loops.depth] = box.counts[i];
    loops.to_strides[loops.depth] = box.to_strides[i];
    loops.from_strides[loops.depth++] = box.from_strides[i];
  }
  return loops;
}

template <class T>
__global__ void copy_box_kernel(Loops loops, T* to, const T* from, T factor, bool is_scaled,
                                bool conjugates) {
  for (std::int64_t number = thread_number(); number < loops.total; number += thread_count()) {
    std::int64_t rest = number;
    std::int64_t target = 0;
    std::int64_t source = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i >= loops.depth) break;
      const std::int64_t outer = i + 1 < loops.depth ? rest / loops.counts[i] : 0;
      const std::int64_t place = rest - (outer * loops.counts[i]);
      target += place * loops.to_strides[i];
      source += place * loops.from_strides[i];
      rest = outer;
    }
    const T value = is_zero(factor) ? T{} : conjugate_if(conjugates, from[source]);
    to[target] = is_scaled ? factor * value : value;
  }
}

/// Exchanges follow each other, so a thread has a column. Each finds a stretch of pivots in shared memory.
template <class T>
__global__ void swap_rows_kernel(T* b, std::int64_t rows, std::int64_t columns, std::int64_t row_step,
                                 std::int64_t column_step, const std::int64_t* pivots, bool is_backward,
                                 const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  __shared__ std::int64_t others[block_threads];
  const auto row_at = [&](std::int64_t turn) { return is_backward ? rows - 1 - turn : turn; };
  T* column = b + (thread_number() * column_step);
  for (std::int64_t first = 0; first < rows; first += block_threads) {
    __syncthreads();
    if (first + threadIdx.x < rows) others[threadIdx.x] = pivots[row_at(first + threadIdx.x)] - 1;
    __syncthreads();
    for (int i = 0; thread_number() < columns && i < block_threads && first + i < rows; ++i) {
      const std::int64_t row = row_at(first + i);
      if (others[i] == row) continue;
      const T kept = column[row * row_step];
      column[row * row_step] = column[others[i] * row_step];
      column[others[i] * row_step] = kept;
    }
  }
}

/// A block exchanges two tiles.
template <class T>
__global__ void transpose_square_kernel(T* a, std::int64_t size, std::int64_t leading) {
  __shared__ T tiles[2][warp_threads][warp_threads + 1];
  if (blockIdx.y > blockIdx.x) return;
  const std::int64_t corners[2] = {std::int64_t{blockIdx.x} * warp_threads,
                                   std::int64_t{blockIdx.y} * warp_threads};
  const auto each = [&](auto visit) {
    for (int side = 0; side < (blockIdx.x == blockIdx.y ? 1 : 2); ++side) {
      for (int j = warp_number(); j < warp_threads; j += block_warps) {
        const std::int64_t row = corners[side] + lane_number();
        const std::int64_t column = corners[1 - side] + j;
        if (row < size && column < size) visit(side, j, a[row + (column * leading)]);
      }
    }
  };
  each([&](int side, int j, T& element) { tiles[side][j][lane_number()] = element; });
  __syncthreads();
  each([&](int side, int j, T& element) {
    element = tiles[blockIdx.x == blockIdx.y ? 0 : 1 - side][lane_number()][j];
  });
}

/// A block has a tile of rows. Lanes always lie along memory: down the rows, or along them. A symmetric
/// matrix needs one way for its stored half and the other for the mirrored one.
template <class T>
__global__ void batch_kernel(const BatchEntry* table, T alpha, T beta, const T* a, const T* x, T* y) {
  __shared__ T sums[block_warps + 1][warp_threads];
  const BatchEntry item = table[blockIdx.x];
  const bool is_down = item.row_step == 1;
  // The columns of row i that are taken one way or the other.
  const auto begin = [&](bool down, std::int64_t i) {
    return down == is_down ? 0 : (item.is_mirrored ? i + 1 : item.width);
  };
  const auto end = [&](bool down, std::int64_t i) {
    return down == is_down && item.is_mirrored ? i + 1 : item.width;
  };
  x += item.x_offset;
  for (std::int64_t top = blockIdx.y * batch_tile_rows; top < item.height;
       top += gridDim.y * batch_tile_rows) {
    const std::int64_t own = top + lane_number();
    T sum{};
    if (own < item.height) {
      const std::int64_t first = begin(true, own);
      for (std::int64_t j = begin(true, top) + warp_number(); j < end(true, own); j += block_warps) {
        if (j >= first) sum += item.at(a, own, j) * x[j];
      }
    }
    sums[warp_number()][lane_number()] = sum;
    for (int row = warp_number(); row < batch_tile_rows; row += block_warps) {
      const std::int64_t i = top + row;
      sum = T{};
      if (i < item.height && begin(false, i) < end(false, i)) {
        for (std::int64_t j = begin(false, i) + lane_number(); j < end(false, i); j += warp_threads) {
          sum += item.at(a, i, j) * x[j];
        }
        sum = sum_of_lanes(sum);
      }
      if (lane_number() == 0) sums[block_warps][row] = sum;
    }
    __syncthreads();
    if (warp_number() == 0 && own < item.height) {
      sum = T{};
      for (const auto& part : sums) sum += part[lane_number()];
      y[item.y_offset + own] = blend(alpha * sum, beta, y[item.y_offset + own]);
    }
    __syncthreads();
  }
}

template <class T, class Combine>
__device__ T combine_in_block(T value, Combine combine) {
  __shared__ T values[block_threads];
  __syncthreads();
  values[threadIdx.x] = value;
  for (unsigned half = block_threads / 2; half != 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
  }
  __syncthreads();
  return values[0];
}

template <class T>
__global__ void dot_kernel(std::int64_t size, const T* x, std::int64_t x_stride, const T* y,
                           std::int64_t y_stride, bool conjugates, T* result) {
  T sum{};
  for (std::int64_t i = threadIdx.x; i < size; i += block_threads) {
    sum += conjugate_if(conjugates, x[i * x_stride]) * y[i * y_stride];
  }
  sum = combine_in_block(sum, [](T a, T b) { return a + b; });
  if (threadIdx.x == 0) *result = sum;
}

/// An element has one or two `parts`. The squares are of ratios to the largest, so that none overflows.
template <class R>
__global__ void norm_kernel(std::int64_t size, const R* x, std::int64_t stride, int parts, R* result) {
  const auto fold = [&](auto combine, auto term) {
    double value = 0;
    for (std::int64_t i = threadIdx.x; i < size; i += block_threads) {
      for (int part = 0; part < parts; ++part) value = combine(value, term(x[(i * stride * parts) + part]));
    }
    return combine_in_block(value, combine);
  };
  const double largest =
      fold([](double a, double b) { return fmax(a, b); }, [](double v) { return fabs(v); });
  const double unit = largest == 0 || isinf(largest) ? 1 : largest;
  const double sum =
      fold([](double a, double b) { return a + b; }, [&](double v) { return (v / unit) * (v / unit); });
  if (threadIdx.x == 0) *result = static_cast<R>(unit * sqrt(sum));
}

}  // namespace

void copy_box(cudaStream_t stream, math::Scalar scalar, const Box& box, void* to, const void* from,
              std::complex<double> factor, bool conjugates) {
  const Loops loops = simplify(box);
  with_type(scalar, [&](auto zero) {
    using T = decltype(zero);
    copy_box_kernel<<<blocks_for(loops.total, 2 * block_threads), block_threads, 0, stream>>>(
        loops, static_cast<T*>(to), static_cast<const T*>(from), number_from<T>(factor), factor != 1.0,
        conjugates);
  });
}

void swap_rows(cudaStream_t stream, math::Scalar scalar, const math::Matrix& b, void* values,
               const std::int64_t* pivots, math::Direction direction, const ScanResult* scan_result) {
  const auto blocks = static_cast<unsigned>((b.columns + block_threads - 1) / block_threads);
  with_type(scalar, [&](auto zero) {
    swap_rows_kernel<<<blocks, block_threads, 0, stream>>>(
        static_cast<decltype(zero)*>(values), b.rows, b.columns, row_step(b), column_step(b), pivots,
        direction == math::Direction::backward, scan_result);
  });
}

void transpose_square(cudaStream_t stream, math::Scalar scalar, const math::Matrix& a, void* values) {
  const unsigned tiles = blocks_for(a.rows, warp_threads);
  with_type(scalar, [&](auto zero) {
    transpose_square_kernel<<<dim3{tiles, tiles}, block_threads, 0, stream>>>(
        static_cast<decltype(zero)*>(values), a.rows, a.leading);
  });
}

void batch_product(cudaStream_t stream, math::Scalar scalar, const void* table, std::size_t items,
                   unsigned tiles, const Operands& operands) {
  with_type(scalar, [&](auto zero) {
    using T = decltype(zero);
    batch_kernel<<<dim3{static_cast<unsigned>(items), tiles}, block_threads, 0, stream>>>(
        static_cast<const BatchEntry*>(table), number_from<T>(operands.alpha), number_from<T>(operands.beta),
        static_cast<const T*>(operands.a.values), static_cast<const T*>(operands.x),
        static_cast<T*>(operands.y));
  });
}

void reduce(cudaStream_t stream, const math::Description& d, const void* x, const void* y, void* result) {
  with_type(d.kind == math::Kind::dot ? d.scalar : real_of(d.scalar), [&](auto zero) {
    using T = decltype(zero);
    if (d.kind == math::Kind::dot) {
      dot_kernel<<<1, block_threads, 0, stream>>>(d.size, static_cast<const T*>(x), d.x_stride,
                                                  static_cast<const T*>(y), d.y_stride, d.conjugates_x,
                                                  static_cast<T*>(result));
    } else if constexpr (!is_complex_number<T>) {
      norm_kernel<<<1, block_threads, 0, stream>>>(d.size, static_cast<const T*>(x), d.x_stride,
                                                   is_complex(d.scalar) ? 2 : 1, static_cast<T*>(result));
    }
  });
}

}  // namespace plimsoll::detail::kernels

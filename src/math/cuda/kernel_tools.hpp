#pragma once

#include <algorithm>

#include "math/cuda/kernels.hpp"
#include "math/rows.hpp"

// For nvcc only.

namespace plimsoll::detail::kernels {

constexpr int block_threads = 256;
constexpr int warp_threads = 32;
constexpr int block_warps = block_threads / warp_threads;
constexpr unsigned all_lanes = 0xFFFFFFFF;

/// Kernels loop over what their grid does not cover.
inline unsigned blocks_for(std::int64_t items, std::int64_t per_block = block_threads) {
  return static_cast<unsigned>(std::clamp<std::int64_t>((items + per_block - 1) / per_block, 1, 1 << 22));
}

__device__ inline std::int64_t thread_number() {
  return (std::int64_t{blockIdx.x} * block_threads) + threadIdx.x;
}
__device__ inline std::int64_t thread_count() { return std::int64_t{gridDim.x} * block_threads; }
__device__ inline int lane_number() { return static_cast<int>(threadIdx.x) % warp_threads; }
__device__ inline int warp_number() { return static_cast<int>(threadIdx.x) / warp_threads; }

/// A power of two of at most `most` threads that suits rows of this average length.
PLIMSOLL_ANYWHERE inline int threads_for_rows(std::int64_t entries, std::int64_t rows, int most) {
  int threads = 1;
  while (threads < most && threads * rows < entries) threads *= 2;
  return threads;
}

template <class T>
__device__ void add_atomically(T* to, T value) {
  if constexpr (is_complex_number<T>) {
    atomicAdd(&to->re, value.re);
    atomicAdd(&to->im, value.im);
  } else {
    atomicAdd(to, value);
  }
}

/// CUDA's integer atomics take these.
template <class I>
using Word = std::conditional_t<sizeof(I) == 4, unsigned, unsigned long long>;

template <class I>
__device__ I take_next(I* counter) {
  return static_cast<I>(atomicAdd(reinterpret_cast<Word<I>*>(counter), Word<I>{1}));
}

/// Each of `width` neighbouring lanes gets their sum. The whole warp calls it.
template <class T>
__device__ T sum_of_lanes(T value, int width = warp_threads) {
  if constexpr (is_complex_number<T>) {
    return {sum_of_lanes(value.re, width), sum_of_lanes(value.im, width)};
  } else {
    for (int distance = width / 2; distance != 0; distance /= 2)
      value += __shfl_xor_sync(all_lanes, value, distance);
    return value;
  }
}

/// The sum of the values of the threads before this one. `total` becomes that of the whole block.
template <class N>
__device__ N sum_before_in_block(N value, N& total) {
  __shared__ N of_warps[block_warps];
  N sum = value;
  for (int distance = 1; distance < warp_threads; distance *= 2) {
    const N other = __shfl_up_sync(all_lanes, sum, distance);
    if (lane_number() >= distance) sum += other;
  }
  __syncthreads();
  if (lane_number() == warp_threads - 1) of_warps[warp_number()] = sum;
  __syncthreads();
  total = 0;
  for (int warp = 0; warp < block_warps; ++warp) {
    if (warp < warp_number()) sum += of_warps[warp];
    total += of_warps[warp];
  }
  return sum - value;
}

/// The threads that work on one row: a warp, or the whole block.
template <int Threads>
struct Team {
  static constexpr int size = Threads;
  __device__ static int member() { return static_cast<int>(threadIdx.x) % Threads; }
  __device__ static void meet() {
    if constexpr (Threads == warp_threads) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }
};
using Warp = Team<warp_threads>;
using WholeBlock = Team<block_threads>;

/// Takes a panel of rows at a time. Each warp tries `light` on one, and the whole block then does `heavy` for
/// each on which that was false. So rows of all lengths are served without a list of the long ones.
template <class Light, class Heavy>
__device__ void for_row_panels(std::int64_t rows, Light light, Heavy heavy) {
  __shared__ bool is_left[block_warps];
  for (std::int64_t first = std::int64_t{blockIdx.x} * block_warps; first < rows;
       first += std::int64_t{gridDim.x} * block_warps) {
    const std::int64_t row = first + warp_number();
    const bool is_done = row >= rows || light(row);
    if (lane_number() == 0) is_left[warp_number()] = !is_done;
    if (__syncthreads_and(is_done) != 0) continue;
    for (int warp = 0; warp < block_warps; ++warp) {
      if (is_left[warp]) heavy(first + warp);
      __syncthreads();
    }
  }
}

/// A bitonic network whose comparisons all point one way, so that it sorts any count in place.
template <class Crew, class I, class N>
__device__ void sort_keys(I* keys, N count) {
  const auto step = [&](N half, N flip) {
    for (N pair = Crew::member();; pair += Crew::size) {
      const N low = ((pair & ~(half - 1)) * 2) + (pair & (half - 1));
      if (low >= count) break;
      const N high = low ^ flip;
      if (high >= count) continue;
      const I first = keys[low];
      const I second = keys[high];
      if (second < first) {
        keys[low] = second;
        keys[high] = first;
      }
    }
    Crew::meet();
  };
  for (N half = 1; half < count; half *= 2) {
    step(half, (half * 2) - 1);
    for (N inner = half / 2; inner != 0; inner /= 2) step(inner, inner);
  }
}

/// Turns the lengths in offsets[1] to offsets[rows] into the rows' ends, or with `gives_starts` into their
/// starts. offsets[0] becomes zero, and the scratch begins with the total.
void scan_lengths(cudaStream_t stream, math::Index index, void* offsets, std::int64_t rows, bool gives_starts,
                  void* scratch);

void count_product(cudaStream_t stream, const math::Description& description, const SparseOperands& operands);
void compute_product(cudaStream_t stream, const math::Description& description,
                     const SparseOperands& operands, bool has_columns);

}  // namespace plimsoll::detail::kernels

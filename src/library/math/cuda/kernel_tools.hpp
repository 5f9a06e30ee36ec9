#pragma once

#include <algorithm>

#include "library/math/cuda/kernels.hpp"
#include "library/math/rows.hpp"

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

/// Each of `width` neighbouring lanes gets their sum. All lanes of the mask call it.
template <class T>
__device__ T sum_of_lanes(T value, int width = warp_threads, unsigned mask = all_lanes) {
  if constexpr (is_complex_number<T>) {
    return {sum_of_lanes(value.re, width, mask), sum_of_lanes(value.im, width, mask)};
  } else {
    for (int distance = width / 2; distance != 0; distance /= 2)
      value += __shfl_xor_sync(mask, value, distance);
    return value;
  }
}

/// The sum of the values of the threads before this one. `total` becomes that of the whole block.
template <int Threads = block_threads, class N>
__device__ N sum_before_in_block(N value, N& total) {
  __shared__ N of_warps[Threads / warp_threads];
  N sum = value;
  for (int distance = 1; distance < warp_threads; distance *= 2) {
    const N other = __shfl_up_sync(all_lanes, sum, distance);
    if (lane_number() >= distance) sum += other;
  }
  __syncthreads();
  if (lane_number() == warp_threads - 1) of_warps[warp_number()] = sum;
  __syncthreads();
  total = 0;
  for (int warp = 0; warp < Threads / warp_threads; ++warp) {
    if (warp < warp_number()) sum += of_warps[warp];
    total += of_warps[warp];
  }
  return sum - value;
}

template <class T, class I>
__device__ std::int64_t length_of(const Csr<T, I>& m, std::int64_t row) {
  return m.row_offsets[row + 1] - m.row_offsets[row];
}

/// Turns the lengths in the offsets of `m`, from the second on, into the rows' ends, or with `gives_starts`
/// into their starts. The first offset becomes the base, and the scratch begins with the total.
void scan_lengths(cudaStream_t stream, math::Index index, const MatrixArrays& m, std::int64_t rows,
                  bool gives_starts, void* scratch);

/// Writes the columns of a product or, without any, the lengths of its rows.
void find_product_pattern(cudaStream_t stream, const math::Description& description,
                          const SparseOperands& operands, void* columns);
void compute_product(cudaStream_t stream, const math::Description& description,
                     const SparseOperands& operands, bool has_columns);

}  // namespace plimsoll::detail::kernels

#pragma once

#include "library/math/cuda/kernel_tools.hpp"

// The threads that share a row: some lanes of a warp, or a whole block. For nvcc only.

namespace plimsoll::detail::kernels {

struct Lanes {
  /// A power of two, up to a warp.
  int size;
  int member;
  unsigned mask;

  __device__ explicit Lanes(int lanes)
      : size{lanes},
        member{lane_number() & (lanes - 1)},
        mask{(all_lanes >> (warp_threads - lanes)) << (lane_number() - member)} {}

  __device__ int number_in_block() const { return static_cast<int>(threadIdx.x) >> (__ffs(size) - 1); }
  __device__ void meet() const { __syncwarp(mask); }
  /// A bit for each member, from the lowest.
  __device__ unsigned vote(bool yes) const {
    return (__ballot_sync(mask, yes) & mask) >> (lane_number() - member);
  }
  template <class N>
  __device__ N from(int other, N value) const {
    return __shfl_sync(mask, value, other, size);
  }
  template <class N>
  __device__ N sum_up_to_here(N value) const {
    for (int distance = 1; distance < size; distance *= 2) {
      const N other = __shfl_up_sync(mask, value, distance, size);
      if (member >= distance) value += other;
    }
    return value;
  }

  /// Each member tests a row, and all then work on each that is wanted. Neighbouring teams have neighbouring
  /// rows, which share what they read.
  template <class Wanted, class Work>
  __device__ void for_rows(std::int64_t rows, Wanted wanted, Work work) const {
    const std::int64_t teams = thread_count() >> (__ffs(size) - 1);
    for (std::int64_t first = thread_number() >> (__ffs(size) - 1); first < rows; first += teams * size) {
      const std::int64_t own = first + (member * teams);
      for (unsigned left = vote(own < rows && wanted(own)); left != 0; left &= left - 1) {
        work(first + ((__ffs(static_cast<int>(left)) - 1) * teams));
        meet();
      }
    }
  }
};

/// Enough blocks to fill any card, and few enough that to pass over unwanted rows costs little.
inline unsigned blocks_for_lanes(std::int64_t rows, int lanes) {
  return std::max(blocks_for(rows), std::min(blocks_for(rows * lanes), 8192U));
}

struct WideBlock {
  static constexpr int size = 1024;
  int member = static_cast<int>(threadIdx.x);

  __device__ void meet() const { __syncthreads(); }

  template <class Wanted, class Work>
  __device__ void for_rows(std::int64_t rows, Wanted wanted, Work work) const {
    __shared__ unsigned votes[size / warp_threads];
    for (std::int64_t first = blockIdx.x; first < rows; first += std::int64_t{gridDim.x} * size) {
      const std::int64_t own = first + (std::int64_t{member} * gridDim.x);
      const unsigned vote = __ballot_sync(all_lanes, own < rows && wanted(own));
      if (lane_number() == 0) votes[warp_number()] = vote;
      if (__syncthreads_or(static_cast<int>(vote != 0)) == 0) continue;
      for (int warp = 0; warp < size / warp_threads; ++warp) {
        for (unsigned left = votes[warp]; left != 0; left &= left - 1) {
          work(first + (std::int64_t{(warp * warp_threads) + __ffs(static_cast<int>(left)) - 1} * gridDim.x));
          meet();
        }
      }
      meet();
    }
  }
};

inline unsigned wide_blocks_for(std::int64_t rows) { return std::min(blocks_for(rows, 1), 2048U); }

/// A bitonic network whose comparisons all point one way, so that it sorts any count in place.
/// `swapped` is told the places of each exchange.
template <class Team, class I, class N, class Swapped>
__device__ void sort_keys(const Team& team, I* keys, N count, Swapped swapped) {
  const auto step = [&](N half, N flip) {
    for (N pair = team.member;; pair += team.size) {
      const N low = ((pair & ~(half - 1)) * 2) + (pair & (half - 1));
      if (low >= count) break;
      const N high = low ^ flip;
      if (high >= count) continue;
      const I first = keys[low];
      const I second = keys[high];
      if (second < first) {
        keys[low] = second;
        keys[high] = first;
        swapped(low, high);
      }
    }
    team.meet();
  };
  for (N half = 1; half < count; half *= 2) {
    step(half, (half * 2) - 1);
    for (N inner = half / 2; inner != 0; inner /= 2) step(inner, inner);
  }
}

template <class Team, class I, class N>
__device__ void sort_keys(const Team& team, I* keys, N count) {
  sort_keys(team, keys, count, [](N, N) {});
}

}  // namespace plimsoll::detail::kernels

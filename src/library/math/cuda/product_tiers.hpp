#pragma once

#include "library/math/cuda/teams.hpp"

// Sparse times sparse, a panel of rows to a block, with all working memory on the chip.
//
// A row's columns are found first: in a hash table or, if they are too many, in a bitmap that moves along the
// row. Its values are then summed at the places of those columns. Each pass has up to three tiers: a few
// lanes for each short row, a warp for each longer one, and a block for each of the rest.

namespace plimsoll::detail::kernels {

/// Of shared memory, for each lane of a team within a warp.
constexpr int lane_bytes = 128;

/// The rows that a team of lanes can take.
struct Reach {
  std::int64_t entries = -1;
  std::int64_t results = -1;

  template <class T, class I>
  __device__ bool covers(const Csr<T, I>& a, const Csr<T, I>& c, std::int64_t row) const {
    return length_of(a, row) <= entries && length_of(c, row) <= results;
  }
};

struct Tier {
  int lanes;
  Reach reach;
  /// Of the tier before.
  Reach taken;
};

/// Deals a row's products out evenly, however long the rows of b are. The whole team calls
/// `visit(has one, place in a, place in b)` together, until that is false.
template <class T, class I, class Visit>
__device__ bool for_products(const Lanes& team, const Csr<T, I>& a, const Csr<T, I>& b, std::int64_t row,
                             Visit visit) {
  const I end = a.row_offsets[row + 1];
  for (I first = a.row_offsets[row]; first < end; first += min(end - first, I{team.size})) {
    const bool has_entry = team.member < end - first;
    const I middle = has_entry ? a.columns[first + team.member] : 0;
    const I b_end = has_entry ? b.row_offsets[middle + 1] : 0;
    const I ends = team.sum_up_to_here(has_entry ? b_end - b.row_offsets[middle] : 0);
    const I total = team.from(team.size - 1, ends);
    for (I done = 0; done < total; done += min(total - done, I{team.size})) {
      const I product = done + min(I{team.member}, total - done - 1);
      int owner = 0;
      for (int step = team.size / 2; step != 0; step /= 2)
        owner += team.from(owner + step - 1, ends) <= product ? step : 0;
      if (!visit(team.member < total - done, first + owner, team.from(owner, b_end - ends) + product))
        return false;
    }
  }
  return true;
}

/// One for all of a kernel's walks: each instance of a template would declare its own.
template <class I>
__device__ I* walk_room() {
  __shared__ I room[2 * WideBlock::size];
  return room;
}

/// The same for a block, and only for the columns from `least` up to `limit`. It returns each thread's least
/// column beyond those, or `width`.
template <class T, class I, class Visit>
__device__ I for_products(const WideBlock& team, const Csr<T, I>& a, const Csr<T, I>& b, std::int64_t row,
                          I least, I limit, I width, Visit visit) {
  I* starts = walk_room<I>();
  I* places = starts + WideBlock::size;
  I beyond = width;
  const I end = a.row_offsets[row + 1];
  for (std::int64_t first = a.row_offsets[row]; first < end; first += team.size) {
    I begin = 0;
    I stop = 0;
    if (first + team.member < end) {
      const I middle = a.columns[first + team.member];
      const I whole = b.row_offsets[middle + 1];
      begin =
          least == 0 ? b.row_offsets[middle] : find_column(b.columns, b.row_offsets[middle], whole, least);
      stop = limit == width ? whole : find_column(b.columns, begin, whole, limit);
      if (stop < whole) beyond = min(beyond, b.columns[stop]);
    }
    I total = 0;
    const I start = sum_before_in_block<WideBlock::size>(stop - begin, total);
    starts[team.member] = start;
    places[team.member] = begin - start;
    team.meet();
    for (std::int64_t product = team.member; product < total; product += team.size) {
      int owner = 0;
      for (int step = team.size / 2; step != 0; step /= 2)
        owner += starts[owner + step] <= product ? step : 0;
      visit(first + owner, places[owner] + product);
    }
  }
  team.meet();
  return beyond;
}

/// Launches the tiers that the matrices can need. `results_of(lanes)` is the longest row of such a team.
template <class Results, class Short, class Kernel, class Long>
void launch_tiers(const math::Description& d, Results results_of, Short launch_short, Kernel long_kernel,
                  Long launch_long) {
  Reach taken;
  for (const int lanes : {8, warp_threads}) {
    if (lanes != warp_threads && !has_few_products(d)) continue;
    const Reach reach{lanes * lanes, results_of(lanes)};
    launch_short(blocks_for_lanes(d.c.rows, lanes), Tier{lanes, reach, taken});
    taken = reach;
    if (d.a.columns <= taken.entries && d.c.columns <= taken.results) return;
  }
  // Two blocks fit a multiprocessor of the large cards.
  int device = 0;
  int most_bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  cudaFuncAttributes declared{};
  cudaFuncGetAttributes(&declared, long_kernel);
  const int room_bytes =
      std::min((most_bytes - static_cast<int>(declared.sharedSizeBytes)) / 1024, 96) * 1024;
  cudaFuncSetAttribute(long_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room_bytes);
  launch_long(wide_blocks_for(d.c.rows), taken, room_bytes);
}

}  // namespace plimsoll::detail::kernels

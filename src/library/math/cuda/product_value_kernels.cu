#include "library/math/cuda/product_tiers.hpp"

namespace plimsoll::detail::kernels {
namespace {

/// The sums of one row: on the chip, or in the result itself if they do not fit there.
template <class T, class I>
struct RowSums {
  T* sums;
  const I* columns;
  I length;

  template <class Team>
  __device__ static RowSums start(const Team& team, const Csr<T, I>& c, std::int64_t row, T* room,
                                  int capacity) {
    const I begin = c.row_offsets[row];
    const I length = c.row_offsets[row + 1] - begin;
    const bool is_on_chip = std::is_same_v<Team, Lanes> || length <= capacity;
    I* copy = reinterpret_cast<I*>(room + capacity);
    const RowSums made{is_on_chip ? room : c.values + begin, is_on_chip ? copy : c.columns + begin, length};
    for (std::int64_t i = team.member; i < length; i += team.size) {
      if (is_on_chip) copy[i] = c.columns[begin + i];
      made.sums[i] = T{};
    }
    team.meet();
    return made;
  }

  __device__ void add(I column, T value) const {
    I place = 0;
    for (I span = length; span > 1; span -= span / 2)
      place += columns[place + (span / 2)] <= column ? span / 2 : 0;
    add_atomically(sums + place, value);
  }

  template <class Team>
  __device__ void finish(const Team& team, T alpha, T* values) const {
    team.meet();
    for (std::int64_t i = team.member; i < length; i += team.size) values[i] = alpha * sums[i];
  }
};

/// Even, so that the columns behind the values are aligned.
PLIMSOLL_ANYWHERE int capacity_of(int bytes, std::size_t entry_bytes) {
  return bytes / static_cast<int>(entry_bytes) / 2 * 2;
}

template <class T, class I>
__global__ void short_values_kernel(T alpha, Csr<T, I> a, Csr<T, I> b, std::int64_t rows, Csr<T, I> c,
                                    Tier tier, const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  __shared__ int4 room[block_threads * lane_bytes / 16];
  const Lanes team{tier.lanes};
  T* own_room = reinterpret_cast<T*>(room + (team.number_in_block() * team.size * lane_bytes / 16));
  const auto wanted = [&](std::int64_t row) {
    return tier.reach.covers(a, c, row) && !tier.taken.covers(a, c, row);
  };
  team.for_rows(rows, wanted, [&](std::int64_t row) {
    const auto sums = RowSums<T, I>::start(team, c, row, own_room, static_cast<int>(tier.reach.results));
    for_products(team, a, b, row, [&](bool has_one, I in_a, I in_b) {
      if (has_one) sums.add(b.columns[in_b], a.values[in_a] * b.values[in_b]);
      return true;
    });
    sums.finish(team, alpha, c.values + c.row_offsets[row]);
  });
}

template <class T, class I>
__global__ __launch_bounds__(WideBlock::size) void long_values_kernel(T alpha, Csr<T, I> a, Csr<T, I> b,
                                                                      std::int64_t rows, I width, Csr<T, I> c,
                                                                      Reach taken, int room_bytes,
                                                                      const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  extern __shared__ int4 wide_room[];
  const WideBlock team;
  team.for_rows(
      rows, [&](std::int64_t row) { return !taken.covers(a, c, row); },
      [&](std::int64_t row) {
        const auto sums = RowSums<T, I>::start(team, c, row, reinterpret_cast<T*>(wide_room),
                                               capacity_of(room_bytes, sizeof(T) + sizeof(I)));
        for_products(team, a, b, row, I{0}, width, width, [&](std::int64_t in_a, std::int64_t in_b) {
          sums.add(b.columns[in_b], a.values[in_a] * b.values[in_b]);
        });
        sums.finish(team, alpha, c.values + c.row_offsets[row]);
      });
}

}  // namespace

void compute_product(cudaStream_t stream, const math::Description& d, const SparseOperands& operands,
                     bool has_columns) {
  if (!has_columns) find_product_pattern(stream, d, operands, operands.c.columns);
  with_types(d.scalar, d.c.index, [&](auto zero, auto index) {
    using T = decltype(zero);
    using I = decltype(index);
    const T alpha = number_from<T>(operands.alpha);
    const auto a = csr_of<T, I>(operands.a);
    const auto b = right_factor_of<T, I>(operands.b);
    const auto c = csr_of<T, I>(operands.c);
    launch_tiers(
        d, [](int lanes) { return capacity_of(lanes * lane_bytes, sizeof(T) + sizeof(I)); },
        [&](unsigned blocks, Tier tier) {
          short_values_kernel<<<blocks, block_threads, 0, stream>>>(alpha, a, b, d.c.rows, c, tier,
                                                                    operands.scan_result);
        },
        long_values_kernel<T, I>,
        [&](unsigned blocks, Reach taken, int room_bytes) {
          long_values_kernel<<<blocks, WideBlock::size, room_bytes, stream>>>(
              alpha, a, b, d.c.rows, static_cast<I>(d.c.columns), c, taken, room_bytes, operands.scan_result);
        });
  });
}

}  // namespace plimsoll::detail::kernels

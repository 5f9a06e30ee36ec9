#include "math/cuda/teams.hpp"

// Sparse times sparse, a panel of rows to a block, with all working memory on the chip.
//
// A row's columns are found first: in a hash table or, if they are too many, in a bitmap that moves along the
// row. Its values are then summed at the places of those columns. Each pass has up to three tiers: a few
// lanes for each short row, a warp for each longer one, and a block for each of the rest.

namespace plimsoll::detail::kernels {
namespace {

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

/// The same for a block, and only for the columns from `least` up to `limit`. It returns each thread's least
/// column beyond those, or `width`.
template <class T, class I, class Visit>
__device__ I for_products(const WideBlock& team, const Csr<T, I>& a, const Csr<T, I>& b, std::int64_t row,
                          I least, I limit, I width, Visit visit) {
  __shared__ I starts[WideBlock::size];
  __shared__ I places[WideBlock::size];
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

/// True if the column is new. The table, of a power of two slots, must not be full.
template <class I>
__device__ bool insert(I* table, int slots, I column) {
  unsigned slot = (static_cast<unsigned>(column) * 0x9E3779B1U) >> (__clz(slots) + 1);
  for (unsigned probe = 1;; slot = (slot + probe++) & (slots - 1)) {
    I old = static_cast<volatile I*>(table)[slot];
    if (old == -1) {
      old = static_cast<I>(
          atomicCAS(reinterpret_cast<Word<I>*>(table + slot), ~Word<I>{0}, static_cast<Word<I>>(column)));
    }
    if (old == -1 || old == column) return old == -1;
  }
}

template <class Team, class I>
__device__ void clear_table(const Team& team, I* table, int slots) {
  auto* wide = reinterpret_cast<int4*>(table);
  for (int i = team.member; i < slots * static_cast<int>(sizeof(I)) / 16; i += team.size)
    wide[i] = {-1, -1, -1, -1};
  team.meet();
}

__device__ int power_of_two_from(int count) { return 1 << (32 - __clz(count - 1)); }

template <class I>
__device__ void write_in_order(const Lanes& team, I* table, int slots, I* columns) {
  int length = 0;
  for (int first = 0; first < slots; first += team.size) {
    const I column = table[first + team.member];
    team.meet();
    const unsigned taken = team.vote(column != -1);
    if (column != -1) table[length + __popc(taken & ((1U << team.member) - 1))] = column;
    length += __popc(taken);
  }
  team.meet();
  const bool is_short = length <= 4 * team.size;
  if (!is_short) sort_keys(team, table, length);
  for (int i = team.member; i < length; i += team.size) {
    const I column = table[i];
    int rank = is_short ? 0 : i;
    for (int other = 0; is_short && other < length; ++other) rank += table[other] < column ? 1 : 0;
    columns[rank] = column;
  }
}

/// With `c.columns` it writes those. Otherwise it writes each row's length after its offset, or -1 for the
/// next tier.
template <class I>
__global__ void short_patterns_kernel(Csr<void, I> a, Csr<void, I> b, std::int64_t rows, Csr<void, I> c,
                                      Tier tier) {
  __shared__ int4 room[block_threads * lane_bytes / 16];
  const Lanes team{tier.lanes};
  const int most_slots = team.size * lane_bytes / static_cast<int>(sizeof(I));
  I* table = reinterpret_cast<I*>(room) + (team.number_in_block() * most_slots);
  const bool counts = c.columns == nullptr;
  const auto wanted = [&](std::int64_t row) {
    if (counts) return tier.taken.entries < 0 || c.row_offsets[row + 1] < 0;
    return tier.reach.covers(a, c, row) && !tier.taken.covers(a, c, row);
  };
  team.for_rows(rows, wanted, [&](std::int64_t row) {
    const int slots =
        counts ? most_slots
               : min(most_slots, power_of_two_from(max(team.size, 2 * static_cast<int>(length_of(c, row)))));
    clear_table(team, table, slots);
    int found = 0;
    const bool fits = length_of(a, row) <= tier.reach.entries &&
                      for_products(team, a, b, row, [&](bool has_one, I, I in_b) {
                        found += __popc(team.vote(has_one && insert(table, slots, b.columns[in_b])));
                        return found <= tier.reach.results;
                      });
    team.meet();
    if (!counts) {
      write_in_order(team, table, slots, c.columns + c.row_offsets[row]);
    } else if (team.member == 0) {
      c.row_offsets[row + 1] = fits ? found : -1;
    }
  });
}

/// Returns the row's length, and with `columns` writes them. Each window begins at the least column that is
/// left.
template <class I>
__device__ std::int64_t mark_columns(const WideBlock& team, const Csr<void, I>& a, const Csr<void, I>& b,
                                     std::int64_t row, I width, unsigned* bits, int room_bytes, I* columns) {
  __shared__ Word<I> next_least;
  std::int64_t found = 0;
  for (I least = 0; least < width;) {
    const auto window = static_cast<int>(min(I{room_bytes * 8}, width - least));
    const int words = (window + 31) / 32;
    for (int word = team.member; word < words; word += team.size) bits[word] = 0;
    if (team.member == 0) next_least = static_cast<Word<I>>(width);
    team.meet();
    const I beyond =
        for_products(team, a, b, row, least, least + window, width, [&](std::int64_t, std::int64_t in_b) {
          const auto bit = static_cast<unsigned>(b.columns[in_b] - least);
          atomicOr(&bits[bit / 32], 1U << (bit % 32));
        });
    if (beyond < width) atomicMin(&next_least, static_cast<Word<I>>(beyond));

    // Each thread has a run of words. An odd length keeps the lanes in different banks.
    const int share = ((words + team.size - 1) / team.size) | 1;
    const int first = team.member * share;
    const int last = min(words, first + share);
    int own = 0;
    for (int word = first; word < last; ++word) own += __popc(bits[word]);
    int total = 0;
    std::int64_t place = found + sum_before_in_block<WideBlock::size>(own, total);
    for (int word = first; columns != nullptr && own != 0 && word < last; ++word) {
      for (unsigned left = bits[word]; left != 0; left &= left - 1) {
        columns[place++] = least + (word * 32) + (__ffs(static_cast<int>(left)) - 1);
      }
    }
    found += total;
    least = static_cast<I>(next_least);
    team.meet();
  }
  return found;
}

/// The same through a hash table, which has room for all products.
template <class I>
__device__ std::int64_t hash_columns(const WideBlock& team, const Csr<void, I>& a, const Csr<void, I>& b,
                                     std::int64_t row, I width, I* table, int slots, I* columns) {
  clear_table(team, table, slots);
  for_products(team, a, b, row, I{0}, width, width,
               [&](std::int64_t, std::int64_t in_b) { insert(table, slots, b.columns[in_b]); });
  int length = 0;
  for (int first = 0; first < slots; first += team.size) {
    const I column = table[first + team.member];
    int total = 0;
    const int place = length + sum_before_in_block<WideBlock::size>(column != -1 ? 1 : 0, total);
    if (column != -1) table[place] = column;
    length += total;
  }
  if (columns == nullptr) return length;
  team.meet();
  sort_keys(team, table, length);
  for (int i = team.member; i < length; i += team.size) columns[i] = table[i];
  return length;
}

template <class I>
__global__ __launch_bounds__(WideBlock::size) void long_patterns_kernel(Csr<void, I> a, Csr<void, I> b,
                                                                        std::int64_t rows, I width,
                                                                        Csr<void, I> c, Reach taken,
                                                                        int room_bytes) {
  extern __shared__ int4 wide_room[];
  const WideBlock team;
  const bool counts = c.columns == nullptr;
  const auto wanted = [&](std::int64_t row) {
    return counts ? c.row_offsets[row + 1] < 0 : !taken.covers(a, c, row);
  };
  team.for_rows(rows, wanted, [&](std::int64_t row) {
    I* columns = counts ? nullptr : c.columns + c.row_offsets[row];
    // A bitmap is faster, unless it takes many windows for few products.
    std::int64_t products = INT32_MAX;
    if (width / 16 > room_bytes) {
      std::int64_t own = 0;
      for (std::int64_t place = std::int64_t{a.row_offsets[row]} + team.member;
           place < a.row_offsets[row + 1]; place += team.size) {
        own += length_of(b, a.columns[place]);
      }
      sum_before_in_block<WideBlock::size>(own, products);
    }
    const int slots = power_of_two_from(static_cast<int>(
        min(max(products + (products / 2), std::int64_t{team.size}), std::int64_t{room_bytes})));
    const std::int64_t length =
        slots * static_cast<int>(sizeof(I)) <= room_bytes
            ? hash_columns(team, a, b, row, width, reinterpret_cast<I*>(wide_room), slots, columns)
            : mark_columns(team, a, b, row, width, reinterpret_cast<unsigned*>(wide_room), room_bytes,
                           columns);
    if (counts && team.member == 0) c.row_offsets[row + 1] = static_cast<I>(length);
  });
}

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
                                    Tier tier) {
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
                                                                      Reach taken, int room_bytes) {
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
  // Two blocks fit a multiprocessor of the large cards, beside the 17 KiB that each declares.
  int device = 0;
  int most_bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  const int room_bytes = std::min(most_bytes - (17 << 10), 96 << 10);
  cudaFuncSetAttribute(long_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room_bytes);
  launch_long(wide_blocks_for(d.c.rows), taken, room_bytes);
}

void find_pattern(cudaStream_t stream, const math::Description& d, const SparseOperands& operands,
                  void* columns) {
  with_type(d.c.index, [&](auto zero) {
    using I = decltype(zero);
    const auto a = csr_of<void, I>(operands.a);
    const auto b = csr_of<void, I>(operands.b);
    const auto c = csr_of<void, I>(MatrixArrays{operands.c.row_offsets, columns});
    launch_tiers(
        d, [](int lanes) { return lanes * lane_bytes / static_cast<int>(sizeof(I)) * 3 / 4; },
        [&](unsigned blocks, Tier tier) {
          short_patterns_kernel<<<blocks, block_threads, 0, stream>>>(a, b, d.c.rows, c, tier);
        },
        long_patterns_kernel<I>,
        [&](unsigned blocks, Reach taken, int room_bytes) {
          long_patterns_kernel<<<blocks, WideBlock::size, room_bytes, stream>>>(
              a, b, d.c.rows, static_cast<I>(d.c.columns), c, taken, room_bytes);
        });
  });
}

}  // namespace

void count_product(cudaStream_t stream, const math::Description& d, const SparseOperands& operands) {
  find_pattern(stream, d, operands, nullptr);
}

void compute_product(cudaStream_t stream, const math::Description& d, const SparseOperands& operands,
                     bool has_columns) {
  if (!has_columns) find_pattern(stream, d, operands, operands.c.columns);
  with_types(d.scalar, d.c.index, [&](auto zero, auto index) {
    using T = decltype(zero);
    using I = decltype(index);
    const T alpha = number_from<T>(operands.alpha);
    const auto a = csr_of<T, I>(operands.a);
    const auto b = csr_of<T, I>(operands.b);
    const auto c = csr_of<T, I>(operands.c);
    launch_tiers(
        d, [](int lanes) { return capacity_of(lanes * lane_bytes, sizeof(T) + sizeof(I)); },
        [&](unsigned blocks, Tier tier) {
          short_values_kernel<<<blocks, block_threads, 0, stream>>>(alpha, a, b, d.c.rows, c, tier);
        },
        long_values_kernel<T, I>,
        [&](unsigned blocks, Reach taken, int room_bytes) {
          long_values_kernel<<<blocks, WideBlock::size, room_bytes, stream>>>(
              alpha, a, b, d.c.rows, static_cast<I>(d.c.columns), c, taken, room_bytes);
        });
  });
}

}  // namespace plimsoll::detail::kernels

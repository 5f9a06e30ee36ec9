#include "library/math/cuda/product_tiers.hpp"

namespace plimsoll::detail::kernels {
namespace {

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
                                      Tier tier, const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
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
                                                                        int room_bytes,
                                                                        const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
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

}  // namespace

void find_product_pattern(cudaStream_t stream, const math::Description& d, const SparseOperands& operands,
                          void* columns) {
  with_type(d.c.index, [&](auto zero) {
    using I = decltype(zero);
    const auto a = csr_of<void, I>(operands.a);
    const auto b = right_factor_of<void, I>(operands.b);
    const auto c = csr_of<void, I>(MatrixArrays{operands.c.row_offsets, columns, nullptr, operands.c.base});
    launch_tiers(
        d, [](int lanes) { return lanes * lane_bytes / static_cast<int>(sizeof(I)) * 3 / 4; },
        [&](unsigned blocks, Tier tier) {
          short_patterns_kernel<<<blocks, block_threads, 0, stream>>>(a, b, d.c.rows, c, tier,
                                                                      operands.scan_result);
        },
        long_patterns_kernel<I>,
        [&](unsigned blocks, Reach taken, int room_bytes) {
          long_patterns_kernel<<<blocks, WideBlock::size, room_bytes, stream>>>(
              a, b, d.c.rows, static_cast<I>(d.c.columns), c, taken, room_bytes, operands.scan_result);
        });
  });
}

}  // namespace plimsoll::detail::kernels

#include "math/cuda/kernel_tools.hpp"

// Sparse times sparse in panels of rows, with all working memory on the chip.
//
// A row's columns are found first: by a warp in a hash table or, if they are too many, by a block in a bitmap
// that moves along the row. Its values are then summed at the places of those columns.

namespace plimsoll::detail::kernels {
namespace {

constexpr int warp_bytes = 4096;
constexpr int panel_bytes = warp_bytes * block_warps;

/// How a team walks the products of one row: groups of `width` threads each take a row of b.
template <class I>
struct Walk {
  I begin;
  I end;
  std::int64_t products;
  int width;
};

template <class Crew, class T, class I>
__device__ Walk<I> plan_walk(const Csr<T, I>& a, const Csr<T, I>& b, std::int64_t row) {
  Walk<I> walk{a.row_offsets[row], a.row_offsets[row + 1], 0, 1};
  std::int64_t own = 0;
  for (std::int64_t place = std::int64_t{walk.begin} + Crew::member(); place < walk.end;
       place += Crew::size) {
    own += b.row_offsets[a.columns[place] + 1] - b.row_offsets[a.columns[place]];
  }
  if constexpr (Crew::size == warp_threads) {
    walk.products = sum_of_lanes(own);
  } else {
    sum_before_in_block(own, walk.products);
  }
  walk.width = threads_for_rows(walk.products, walk.end - walk.begin, Crew::size);
  // A few long rows among short ones would be left to narrow groups.
  if (walk.products > 4 * Crew::size) walk.width = max(walk.width, Crew::size / block_warps);
  return walk;
}

/// Calls `visit(place in a, place in b)` from the column `least` on, and leaves a row of b once it is false.
template <class Crew, class T, class I, class Visit>
__device__ void for_products(const Csr<T, I>& a, const Csr<T, I>& b, const Walk<I>& walk, I least,
                             Visit visit) {
  const int shift = __ffs(walk.width) - 1;
  for (std::int64_t in_a = std::int64_t{walk.begin} + (Crew::member() >> shift); in_a < walk.end;
       in_a += Crew::size >> shift) {
    I begin = b.row_offsets[a.columns[in_a]];
    const I end = b.row_offsets[a.columns[in_a] + 1];
    if (least != 0) begin = find_column(b.columns, begin, end, least);
    for (std::int64_t in_b = std::int64_t{begin} + (Crew::member() & (walk.width - 1)); in_b < end;
         in_b += walk.width) {
      if (!visit(in_a, in_b)) break;
    }
  }
}

/// Returns the row's length, or -1 if the table is too small. With `columns` it writes them there.
template <class I>
__device__ int hash_columns(const Csr<void, I>& a, const Csr<void, I>& b, std::int64_t row, I* table,
                            I* columns) {
  constexpr int most_slots = warp_bytes / sizeof(I);
  constexpr int most_probes = 48;
  const Walk<I> walk = plan_walk<Warp>(a, b, row);
  const int slots = max(warp_threads, threads_for_rows(walk.products * 2, 1, most_slots));
  for (int slot = lane_number(); slot < slots; slot += warp_threads) table[slot] = -1;
  __syncwarp();

  int found = 0;
  bool is_full = false;
  for_products<Warp>(a, b, walk, I{0}, [&](std::int64_t, std::int64_t in_b) {
    if (is_full) return false;
    const I column = b.columns[in_b];
    unsigned slot = (static_cast<unsigned>(column) * 0x9E3779B1U) >> (__clz(slots) + 1);
    for (int probe = 1; probe <= most_probes; slot = (slot + probe++) & (slots - 1)) {
      I old = static_cast<volatile I*>(table)[slot];
      if (old == -1) {
        old = static_cast<I>(
            atomicCAS(reinterpret_cast<Word<I>*>(table + slot), ~Word<I>{0}, static_cast<Word<I>>(column)));
      }
      found += old == -1 ? 1 : 0;
      if (old == -1 || old == column) return true;
    }
    is_full = true;
    return false;
  });
  if (__any_sync(all_lanes, is_full)) return -1;
  found = sum_of_lanes(found);
  if (columns == nullptr) return found;

  __syncwarp();
  for (int first = 0, kept = 0; first < slots; first += warp_threads) {
    const I column = table[first + lane_number()];
    __syncwarp();
    const unsigned taken = __ballot_sync(all_lanes, column != -1);
    if (column != -1) table[kept + __popc(taken & ((1U << lane_number()) - 1))] = column;
    kept += __popc(taken);
    __syncwarp();
  }
  sort_keys<Warp>(table, found);
  for (int i = lane_number(); i < found; i += warp_threads) columns[i] = table[i];
  return found;
}

/// The same for a row of any length. Each window begins at the least column that is left.
template <class I>
__device__ std::int64_t mark_columns(const Csr<void, I>& a, const Csr<void, I>& b, std::int64_t row, I width,
                                     unsigned* bits, I* columns) {
  __shared__ Word<I> next_least;
  const Walk<I> walk = plan_walk<WholeBlock>(a, b, row);
  std::int64_t found = 0;
  for (I least = 0; least < width;) {
    const auto window = static_cast<int>(min(std::int64_t{panel_bytes} * 8, std::int64_t{width - least}));
    const int words = (window + 31) / 32;
    for (int word = threadIdx.x; word < words; word += block_threads) bits[word] = 0;
    if (threadIdx.x == 0) next_least = static_cast<Word<I>>(width);
    __syncthreads();
    I beyond = width;
    for_products<WholeBlock>(a, b, walk, least, [&](std::int64_t, std::int64_t in_b) {
      const I bit = b.columns[in_b] - least;
      if (bit < window) {
        atomicOr(&bits[bit / 32], 1U << (bit % 32));
        return true;
      }
      beyond = min(beyond, bit + least);
      return false;
    });
    if (beyond < width) atomicMin(&next_least, static_cast<Word<I>>(beyond));
    __syncthreads();

    // Each thread has a run of words. An odd length keeps the lanes in different banks.
    const int share = ((words + block_threads - 1) / block_threads) | 1;
    const int first = static_cast<int>(threadIdx.x) * share;
    const int last = min(words, first + share);
    int own = 0;
    for (int word = first; word < last; ++word) own += __popc(bits[word]);
    int total = 0;
    std::int64_t place = found + sum_before_in_block(own, total);
    for (int word = first; columns != nullptr && own != 0 && word < last; ++word) {
      for (unsigned left = bits[word]; left != 0; left &= left - 1) {
        columns[place++] = least + (word * 32) + (__ffs(static_cast<int>(left)) - 1);
      }
    }
    found += total;
    least = static_cast<I>(next_least);
    __syncthreads();
  }
  return found;
}

/// With `c.columns` it writes those. Otherwise it writes each row's length after its offset.
template <class I>
__global__ void product_pattern_kernel(Csr<void, I> a, Csr<void, I> b, std::int64_t rows, I width,
                                       Csr<void, I> c) {
  __shared__ I tables[block_warps][warp_bytes / sizeof(I)];
  const auto columns_of = [&](std::int64_t row) {
    return c.columns != nullptr ? c.columns + c.row_offsets[row] : nullptr;
  };
  for_row_panels(
      rows,
      [&](std::int64_t row) {
        if (c.columns != nullptr && (c.row_offsets[row + 1] - c.row_offsets[row]) * sizeof(I) > warp_bytes)
          return false;
        const int length = hash_columns(a, b, row, tables[warp_number()], columns_of(row));
        if (c.columns == nullptr && lane_number() == 0) c.row_offsets[row + 1] = length;
        return length >= 0;
      },
      [&](std::int64_t row) {
        const std::int64_t length =
            mark_columns(a, b, row, width, reinterpret_cast<unsigned*>(tables), columns_of(row));
        if (c.columns == nullptr && threadIdx.x == 0) c.row_offsets[row + 1] = static_cast<I>(length);
      });
}

/// Sums a row in pieces that fit `room`, which has space for `capacity` values and as many columns.
template <class Crew, class T, class I>
__device__ void sum_products(T alpha, const Csr<T, I>& a, const Csr<T, I>& b, const Csr<T, I>& c,
                             std::int64_t row, T* room, int capacity) {
  const Walk<I> walk = plan_walk<Crew>(a, b, row);
  I* columns = reinterpret_cast<I*>(room + capacity);
  const I begin = c.row_offsets[row];
  const I end = c.row_offsets[row + 1];
  for (std::int64_t first = begin; first < end; first += capacity) {
    const auto length = static_cast<int>(min(std::int64_t{capacity}, end - first));
    for (int i = Crew::member(); i < length; i += Crew::size) {
      columns[i] = c.columns[first + i];
      room[i] = T{};
    }
    Crew::meet();
    const I greatest = columns[length - 1];
    for_products<Crew>(a, b, walk, first == begin ? I{0} : columns[0],
                       [&](std::int64_t in_a, std::int64_t in_b) {
                         const I column = b.columns[in_b];
                         if (column > greatest) return false;
                         int place = 0;
                         for (int span = length; span > 1; span -= span / 2)
                           place += columns[place + (span / 2)] <= column ? span / 2 : 0;
                         add_atomically(room + place, a.values[in_a] * b.values[in_b]);
                         return true;
                       });
    Crew::meet();
    for (int i = Crew::member(); i < length; i += Crew::size) c.values[first + i] = alpha * room[i];
    Crew::meet();
  }
}

template <class T, class I>
__global__ void product_values_kernel(T alpha, Csr<T, I> a, Csr<T, I> b, std::int64_t rows, Csr<T, I> c) {
  constexpr int capacity = warp_bytes / (sizeof(T) + sizeof(I)) / 2 * 2;
  __shared__ double rooms[block_warps][warp_bytes / sizeof(double)];
  for_row_panels(
      rows,
      [&](std::int64_t row) {
        const bool is_long = a.row_offsets[row + 1] - a.row_offsets[row] > 1024;
        if (is_long || c.row_offsets[row + 1] - c.row_offsets[row] > capacity) return false;
        sum_products<Warp>(alpha, a, b, c, row, reinterpret_cast<T*>(rooms[warp_number()]), capacity);
        return true;
      },
      [&](std::int64_t row) {
        sum_products<WholeBlock>(alpha, a, b, c, row, reinterpret_cast<T*>(rooms), capacity * block_warps);
      });
}

void find_pattern(cudaStream_t stream, const math::Description& d, const SparseOperands& operands,
                  void* columns) {
  with_type(d.c.index, [&](auto zero) {
    using I = decltype(zero);
    product_pattern_kernel<<<blocks_for(d.c.rows, block_warps), block_threads, 0, stream>>>(
        csr_of<void, I>(operands.a), csr_of<void, I>(operands.b), d.c.rows, static_cast<I>(d.c.columns),
        csr_of<void, I>(MatrixArrays{operands.c.row_offsets, columns}));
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
    product_values_kernel<<<blocks_for(d.c.rows, block_warps), block_threads, 0, stream>>>(
        number_from<T>(operands.alpha), csr_of<T, I>(operands.a), csr_of<T, I>(operands.b), d.c.rows,
        csr_of<T, I>(operands.c));
  });
}

}  // namespace plimsoll::detail::kernels

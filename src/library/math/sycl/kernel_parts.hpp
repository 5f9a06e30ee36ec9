#pragma once

#include <array>
#include <sycl/sycl.hpp>
#include <vector>

#include "library/math/check_kernels.hpp"
#include "library/math/rows.hpp"

// A kernel is a struct with its arguments, which the ordinary compiler can fill in. Only kernels.cpp meets
// the device compiler.
//
// Kernels come in two shapes. For a processor, a work-group of one item walks a long part of the data. For a
// GPU, teams of neighbouring items share a row. Either is right on any device. No work-group waits for
// another, except in WaitingRows.

#ifdef __SYCL_DEVICE_ONLY__
#define PLIMSOLL_UNROLL _Pragma("unroll")
#define PLIMSOLL_KEEP_LOOP _Pragma("unroll 1")
#else
#define PLIMSOLL_UNROLL
#define PLIMSOLL_KEEP_LOOP
#endif

namespace plimsoll::detail::sycl_math {

using Events = std::vector<sycl::event>;
using Item = sycl::nd_item<1>;

constexpr int usual_group_size = 128;
constexpr int largest_group_size = 1024;

struct Grid {
  std::int64_t groups = 1;
  /// A power of two.
  std::int64_t group_size = 1;
};

/// The kernel does nothing if the scan result, which may be null, stops it.
template <class Kernel>
sycl::event launch(sycl::queue& queue, const Events& after, Grid grid, const Kernel& kernel,
                   const ScanResult* scan_result);

/// Whether the build has code for this device.
bool has_kernels_for(const sycl::device& device);

inline std::int64_t place_of(Item item) { return static_cast<std::int64_t>(item.get_global_id(0)); }
inline std::int64_t items_of(Item item) { return static_cast<std::int64_t>(item.get_global_range(0)); }
inline std::int64_t group_of(Item item) { return static_cast<std::int64_t>(item.get_group(0)); }
inline std::int64_t groups_of(Item item) { return static_cast<std::int64_t>(item.get_group_range(0)); }
inline std::int64_t local_place_of(Item item) { return static_cast<std::int64_t>(item.get_local_id(0)); }
inline std::int64_t group_size_of(Item item) { return static_cast<std::int64_t>(item.get_local_range(0)); }

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t size) {
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): only the host's stubs of SYCL give empty ranges.
  return (count + size - 1) / size;
}

template <class I>
struct Span {
  I begin;
  I end;
};

/// One of `parts` runs of equal length.
inline Span<std::int64_t> share_of(std::int64_t count, std::int64_t part, std::int64_t parts) {
  const std::int64_t size = divide_up(count, parts);
  return {std::min(count, part * size), std::min(count, (part + 1) * size)};
}

/// The rows of one of `parts` that are equal in rows and nonzeros together.
template <class I>
Span<std::int64_t> share_of_rows(const I* offsets, std::int64_t rows, std::int64_t part, std::int64_t parts) {
  if (parts == 1) return {0, rows};
  const auto row_at = [&](std::int64_t work) {
    Span<std::int64_t> left{0, rows};
    while (left.begin < left.end) {
      const std::int64_t middle = (left.begin + left.end) / 2;
      left = middle + offsets[middle] < work ? Span<std::int64_t>{middle + 1, left.end}
                                             : Span<std::int64_t>{left.begin, middle};
    }
    return left.begin;
  };
  const auto work = share_of(rows + offsets[rows], part, parts);
  return {row_at(work.begin), row_at(work.end)};
}

template <class T>
struct Dense {
  T* values;
  std::int64_t row_step = 1;
  std::int64_t column_step = 0;

  T& operator()(std::int64_t row, std::int64_t column) const {
    return values[(row * row_step) + (column * column_step)];
  }
};

template <class T>
Dense<T> dense_of(void* values, const math::Matrix& shape) {
  return {static_cast<T*>(values), row_step(shape), column_step(shape)};
}

template <class T>
using GlobalAtomic = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device,
                                      sycl::access::address_space::global_space>;

template <class T>
using LocalAtomic = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::work_group,
                                     sycl::access::address_space::local_space>;

template <template <class> class Atomic = GlobalAtomic, class T>
void add_atomically(T& sum, T term) {
  if constexpr (is_complex_number<T>) {
    add_atomically<Atomic>(sum.re, term.re);
    add_atomically<Atomic>(sum.im, term.im);
  } else {
    Atomic<T>{sum}.fetch_add(term);
  }
}

/// Two sums keep the adder busy. With more, short rows spend their time in branches.
template <class T, class I>
T multiply_row(const Csr<T, I>& a, Span<I> entries, const T* x) {
  T even{};
  T odd{};
  std::int64_t place = entries.begin;
  PLIMSOLL_KEEP_LOOP
  for (; place + 2 <= entries.end; place += 2) {
    even += a.values[place] * x[a.column_at(place)];
    odd += a.values[place + 1] * x[a.column_at(place + 1)];
  }
  if (place < entries.end) even += a.values[place] * x[a.column_at(place)];
  return even + odd;
}

/// The products of some entries of `a` with `Width` columns of `x`, which begins at the first of them.
template <std::size_t Width, class T, class I>
std::array<T, Width> multiply_tile(const Csr<T, I>& a, Span<I> entries, const Dense<T>& x) {
  if (Width == 1 && x.row_step == 1) return {multiply_row(a, entries, x.values)};
  std::array<T, Width> sums{};
  for (I place = entries.begin; place < entries.end; ++place) {
    const T value = a.values[place];
    const T* row = &x(a.column_at(place), 0);
    PLIMSOLL_UNROLL
    for (std::size_t i = 0; i < Width; ++i)
      sums[i] += value * row[static_cast<std::int64_t>(i) * x.column_step];
  }
  return sums;
}

/// Calls `visit(width, first column, x from there)` for tiles that cover the columns. The widest are for rows
/// without gaps, which the compiler is told so that it can use vectors.
template <class T, class Visit>
void for_each_tile(Span<std::int64_t> columns, const Dense<T>& x, Visit visit) {
  std::int64_t column = columns.begin;
  const auto cover = [&](auto width, std::int64_t step) {
    constexpr auto size = static_cast<std::int64_t>(decltype(width)::value);
    for (; column + size <= columns.end; column += size) {
      visit(width, column, Dense<T>{&x(0, column), x.row_step, step});
    }
  };
  if (x.column_step == 1) cover(std::integral_constant<std::size_t, 8>{}, 1);
  cover(std::integral_constant<std::size_t, 4>{}, x.column_step);
  cover(std::integral_constant<std::size_t, 1>{}, 0);
}

}  // namespace plimsoll::detail::sycl_math

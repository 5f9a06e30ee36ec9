#include <bit>
#include <cstring>

#include "library/math/host/plans.hpp"
#include "library/math/host/steps.hpp"
#include "library/math/host/strips.hpp"

// Each row of a gives one row of the result, so threads share nothing.

namespace plimsoll::detail::host_math {
namespace {

template <class T, class I>
[[gnu::always_inline]] inline T row_times_vector(const Csr<T, I>& a, std::int64_t begin, std::int64_t end,
                                                 const T* x) {
  T sum{};
  for (std::int64_t k = begin; k < end; ++k) sum += a.values[k] * x[a.column_at(k)];
  return sum;
}

template <class T, class I>
void gather_vector(const MixedShapes& /*shapes*/, const Call& call, Interval rows) {
  const auto a = csr_of<T, I>(call.a);
  const T* const x = static_cast<const T*>(call.b.values);
  T* const y = static_cast<T*>(call.c.values);
  const T alpha = number_from<T>(call.alpha);
  const T beta = number_from<T>(call.beta);
  const bool reads_y = !is_zero(beta);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    fetch_next_rows(a, row);
    const T sum = alpha * row_times_vector(a, a.row_offsets[row], a.row_offsets[row + 1], x);
    y[row] = reads_y ? sum + (beta * y[row]) : sum;
  }
}

template <class T, class I>
void gather_triangle(const MixedShapes& shapes, const Call& call, Interval rows) {
  const auto a = csr_of<T, I>(call.a);
  const T* const x = static_cast<const T*>(call.b.values);
  T* const y = static_cast<T*>(call.c.values);
  const T alpha = number_from<T>(call.alpha);
  const T beta = number_from<T>(call.beta);
  const bool is_lower_triangle = is_lower(shapes.a);
  const bool has_unit_diagonal = is_unit(shapes.a);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    fetch_next_rows(a, row);
    T sum{};
    const T diagonal = walk_triangle(a, row, is_lower_triangle,
                                     [&](T value, std::int64_t column) { sum += value * x[column]; });
    // A diagonal that is not stored must not meet an infinite x.
    sum = has_unit_diagonal ? sum + x[row] : blend(sum, diagonal, x[row]);
    y[row] = blend(alpha * sum, beta, y[row]);
  }
}

constexpr std::int64_t packed_width_of(bool is_complex_scalar) { return is_complex_scalar ? 4 : 8; }

/// The scalars that one instruction multiplies. Compilers do not vectorise a loop that prefetches.
template <class T, bool IsVector>
struct Lanes {
  using Type = T;
};
template <class T>
struct Lanes<T, true> {
  using Type [[gnu::vector_size(16)]] = T;
};

/// With IsPacked the columns of b lie side by side.
template <class T, class I, std::int64_t Width, bool IsPacked>
[[gnu::noinline]] void gather_strip(const MixedShapes& shapes, const Call& call, Interval rows,
                                    std::int64_t column) {
  using Group = typename Lanes<T, IsPacked && !is_complex_number<T>>::Type;
  constexpr std::int64_t lanes = IsPacked && !is_complex_number<T> ? 16 / sizeof(T) : 1;
  const auto a = csr_of<T, I>(call.a);
  const Strip<T> b{shapes.b, call.b.values, column};
  const Strip<T> c{shapes.c, call.c.values, column};
  const T alpha = number_from<T>(call.alpha);
  const T beta = number_from<T>(call.beta);
  [[maybe_unused]] const std::int64_t last = shapes.a.nonzeros - 1 + a.base;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    fetch_next_rows(a, row);
    std::array<Group, Width / lanes> groups{};
    for (std::int64_t k = a.row_offsets[row], end = a.row_offsets[row + 1]; k < end; ++k) {
      const T value = a.values[k];
      const T* from = &b(a.column_at(k), 0);
      if constexpr (IsPacked) {
        const T* const later = &b(a.column_at(std::min(k + 16, last)), 0);
        for (std::int64_t j = 0; j < Width; j += std::int64_t{64 / sizeof(T)}) __builtin_prefetch(later + j);
        __builtin_prefetch(later + Width - 1);
      }
      for (std::int64_t j = 0; j < Width / lanes; ++j) {
        Group group;
        std::memcpy(&group, from + (j * (IsPacked ? lanes : b.across)), sizeof group);
        groups[static_cast<std::size_t>(j)] += value * group;
      }
    }
    for (Group& group : groups) group = alpha * group;
    const auto sums = std::bit_cast<std::array<T, Width>>(groups);
    T* const to = &c(row, 0);
    if (is_zero(beta) && c.across == 1) {
      std::memcpy(to, sums.data(), sizeof sums);
      continue;
    }
    for (std::int64_t j = 0; j < Width; ++j) {
      to[j * c.across] = blend(sums[static_cast<std::size_t>(j)], beta, to[j * c.across]);
    }
  }
}

template <class T, class I>
void gather_matrix(const MixedShapes& shapes, const Call& call, Interval rows) {
  constexpr std::int64_t packed_width = packed_width_of(is_complex_number<T>);
  const std::int64_t columns = shapes.c.columns;
  const bool is_packed = is_row_major(shapes.b);
  // The strips of a row-major b share cache lines and pages, so a few rows go through all of them.
  const std::int64_t height = is_packed ? 32 : rows.end - rows.begin;
  for (std::int64_t top = rows.begin; top < rows.end; top += height) {
    const Interval block{top, std::min(top + height, rows.end)};
    std::int64_t column = 0;
    if constexpr (!is_complex_number<T>) {
      for (; is_packed && column + (2 * packed_width) <= columns; column += 2 * packed_width) {
        gather_strip<T, I, 2 * packed_width, true>(shapes, call, block, column);
      }
    }
    for (; is_packed && column + packed_width <= columns; column += packed_width) {
      gather_strip<T, I, packed_width, true>(shapes, call, block, column);
    }
    for (; column + strip_width <= columns; column += strip_width) {
      gather_strip<T, I, strip_width, false>(shapes, call, block, column);
    }
    for (; column < columns; ++column) gather_strip<T, I, 1, false>(shapes, call, block, column);
  }
}

void gather(const MixedShapes& shapes, MixedKernel kernel, const Call& call) {
  const std::size_t parts = parts_for(shapes.threads);
  parallel_for(parts, shapes.threads, [&](std::size_t part, std::size_t /*worker*/) {
    kernel(shapes, call, row_share(shapes.a, call.a.row_offsets, part, parts));
  });
}

/// Turns a column-major b into row-major panels, in which an entry of a needs one cache line and not one for
/// each column.
void gather_from_panels(const MixedShapes& shapes, MixedKernel kernel, std::int64_t width, const Call& call) {
  const math::Scalar scalar = shapes.scalar;
  for (std::int64_t first = 0; first < shapes.c.columns; first += width) {
    const Interval columns{first, std::min(first + width, shapes.c.columns)};
    const DenseBlock c = block_of(scalar, shapes.c, call.c.values, {0, shapes.c.rows}, columns);
    MixedShapes panel = shapes;
    panel.b = math::dense(shapes.b.rows, c.shape.columns, math::Layout::row_major, c.shape.columns);
    panel.c = c.shape;
    parallel_for(shapes.threads, shapes.threads, [&](std::size_t part, std::size_t /*worker*/) {
      const Interval rows = even_share(shapes.b.rows, part, shapes.threads);
      copy_scaled(scalar, block_of(scalar, shapes.b, call.b.values, rows, columns),
                  block_of(scalar, panel.b, call.scratch, rows, {0, panel.b.columns}), call.alpha);
    });
    gather(panel, kernel,
           {.beta = call.beta, .a = call.a, .b = {.values = call.scratch}, .c = {.values = c.values}});
  }
}

}  // namespace

void plan_gathering_product(TaskPlan& plan, const math::Description& d) {
  const MixedShapes shapes{d};
  const MixedKernel kernel = with_types(d.scalar, d.a.index, [&]<class T, class I>(T, I) {
    if (!shapes.has_vectors) return &gather_matrix<T, I>;
    return is_triangular(d.a) ? &gather_triangle<T, I> : &gather_vector<T, I>;
  });
  constexpr std::size_t cache_bytes = std::size_t{1} << 20U;
  const std::int64_t width = std::min(packed_width_of(is_complex(d.scalar)), shapes.b.columns);
  const std::size_t panel_bytes = bytes_of(d.scalar, shapes.b.rows * width);
  if (!is_row_major(shapes.b) && width >= strip_width && panel_bytes > cache_bytes &&
      d.a.nonzeros >= 4 * shapes.b.rows) {
    plan.add({"gather_from_panels", panel_bytes},
             [=](const Call& call) { gather_from_panels(shapes, kernel, width, call); });
  }
  plan.add({"gather"}, [=](const Call& call) { gather(shapes, kernel, shapes.with_matrices(call)); });
}

}  // namespace plimsoll::detail::host_math

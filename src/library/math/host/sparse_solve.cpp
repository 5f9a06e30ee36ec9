#include "library/math/host/plans.hpp"
#include "library/math/host/steps.hpp"
#include "library/math/host/strips.hpp"

// Substitution needs no analysis. Threads share the right-hand sides.

namespace plimsoll::detail::host_math {
namespace {

template <class T, class I, std::int64_t Width>
[[gnu::noinline]] void substitute(const MixedShapes& shapes, const Call& call, std::int64_t column) {
  const auto a = csr_of<T, I>(call.a);
  const Strip<T> b{shapes.b, call.b.values, column};
  const Strip<T> c{shapes.c, call.c.values, column};
  const T alpha = number_from<T>(call.alpha);
  const bool is_forward = is_lower(shapes.a);
  const bool divides = !is_unit(shapes.a);
  const std::int64_t step = is_forward ? 1 : -1;
  const std::int64_t stop = is_forward ? shapes.a.rows : -1;
  for (std::int64_t row = is_forward ? 0 : shapes.a.rows - 1; row != stop; row += step) {
    fetch_next_rows(a, row, step);
    std::array<T, Width> room{};
    T* const sums = room.data();
    for (std::int64_t j = 0; j < Width; ++j) sums[j] = alpha * b(row, j);
    const T divisor = walk_triangle(a, row, is_forward, [&](T value, std::int64_t from) {
      for (std::int64_t j = 0; j < Width; ++j) sums[j] -= value * c(from, j);
    });
    for (std::int64_t j = 0; j < Width; ++j) c(row, j) = divides ? sums[j] / divisor : sums[j];
  }
}

/// A row of a is a column of its transpose: each unknown is taken out of the equations that are left.
template <class T, class I, std::int64_t Width>
[[gnu::noinline]] void eliminate(const MixedShapes& shapes, const Call& call, std::int64_t column) {
  const auto a = csr_of<T, I>(call.a);
  const Strip<T> c{shapes.c, call.c.values, column};
  const bool is_forward = !is_lower(shapes.a);
  const bool divides = !is_unit(shapes.a);
  const bool is_conjugated = is_adjoint(shapes.a);
  const std::int64_t step = is_forward ? 1 : -1;
  const std::int64_t stop = is_forward ? shapes.a.rows : -1;
  for (std::int64_t row = is_forward ? 0 : shapes.a.rows - 1; row != stop; row += step) {
    fetch_next_rows(a, row, step);
    const T divisor = divides ? conjugate_if(is_conjugated, diagonal_in(a, row)) : T{};
    std::array<T, Width> room{};
    T* const unknowns = room.data();
    for (std::int64_t j = 0; j < Width; ++j)
      c(row, j) = unknowns[j] = divides ? c(row, j) / divisor : c(row, j);
    walk_triangle(a, row, !is_forward, [&](T stored, std::int64_t to) {
      const T value = conjugate_if(is_conjugated, stored);
      for (std::int64_t j = 0; j < Width; ++j) c(to, j) -= value * unknowns[j];
    });
  }
}

template <class T, class I>
void solve_columns(const MixedShapes& shapes, const Call& call, Interval columns) {
  const bool is_across = is_transposed(shapes.a);
  if (is_across) {
    copy_scaled(shapes.scalar, block_of(shapes.scalar, shapes.b, call.b.values, {0, shapes.b.rows}, columns),
                block_of(shapes.scalar, shapes.c, call.c.values, {0, shapes.c.rows}, columns), call.alpha);
  }
  std::int64_t column = columns.begin;
  for (; column + strip_width <= columns.end; column += strip_width) {
    (is_across ? eliminate<T, I, strip_width> : substitute<T, I, strip_width>)(shapes, call, column);
  }
  for (; column < columns.end; ++column) {
    (is_across ? eliminate<T, I, 1> : substitute<T, I, 1>)(shapes, call, column);
  }
}

}  // namespace

void plan_sparse_solve(TaskPlan& plan, const math::Description& d) {
  const auto kernel =
      with_types(d.scalar, d.a.index, []<class T, class I>(T, I) { return &solve_columns<T, I>; });
  plan.add({"substitution"}, [shapes = MixedShapes{d}, kernel](const Call& call) {
    shapes.share_columns(shapes.with_matrices(call), kernel);
  });
}

}  // namespace plimsoll::detail::host_math

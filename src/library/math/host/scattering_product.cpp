#include "library/math/host/plans.hpp"
#include "library/math/host/steps.hpp"
#include "library/math/host/strips.hpp"

// A row of a transposed or mirrored a reaches many rows of the result. The kernels add to what is there.

namespace plimsoll::detail::host_math {
namespace {

template <class T, class I>
void scatter_triangle(const MixedShapes& shapes, const Call& call, Interval rows) {
  const auto a = csr_of<T, I>(call.a);
  const T* const x = static_cast<const T*>(call.b.values);
  T* const y = static_cast<T*>(call.c.values);
  const T alpha = number_from<T>(call.alpha);
  const bool is_conjugated = is_adjoint(shapes.a);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    fetch_next_rows(a, row);
    const T factor = alpha * x[row];
    const T diagonal = walk_triangle(a, row, is_lower(shapes.a), [&](T value, std::int64_t column) {
      y[column] += conjugate_if(is_conjugated, value) * factor;
    });
    y[row] =
        is_unit(shapes.a) ? y[row] + factor : blend(y[row], conjugate_if(is_conjugated, diagonal), factor);
  }
}

template <class T, class I>
void scatter_mirrored(const MixedShapes& shapes, const Call& call, Interval rows) {
  const auto a = csr_of<T, I>(call.a);
  const T* const x = static_cast<const T*>(call.b.values);
  T* const y = static_cast<T*>(call.c.values);
  const T alpha = number_from<T>(call.alpha);
  const bool is_conjugated = is_hermitian(shapes.a);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    fetch_next_rows(a, row);
    const T factor = alpha * x[row];
    T sum{};
    const T diagonal = walk_triangle(a, row, is_lower(shapes.a), [&](T value, std::int64_t column) {
      sum += value * x[column];
      y[column] += conjugate_if(is_conjugated, value) * factor;
    });
    y[row] += alpha * blend(sum, real_part_if(is_conjugated, diagonal), x[row]);
  }
}

template <class T, class I, std::int64_t Width>
[[gnu::noinline]] void scatter_strip(const MixedShapes& shapes, const Call& call, Interval rows,
                                     std::int64_t column) {
  const auto a = csr_of<T, I>(call.a);
  const Strip<T> b{shapes.b, call.b.values, column};
  const Strip<T> c{shapes.c, call.c.values, column};
  const T alpha = number_from<T>(call.alpha);
  const bool is_conjugated = is_adjoint(shapes.a);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    fetch_next_rows(a, row);
    std::array<T, Width> room{};
    T* const factors = room.data();
    for (std::int64_t j = 0; j < Width; ++j) factors[j] = alpha * b(row, j);
    for (std::int64_t k = a.row_offsets[row], end = a.row_offsets[row + 1]; k < end; ++k) {
      const T value = conjugate_if(is_conjugated, a.values[k]);
      const std::int64_t to = a.column_at(k);
      for (std::int64_t j = 0; j < Width; ++j) c(to, j) += value * factors[j];
    }
  }
}

template <class T, class I>
void scatter_vector(const MixedShapes& shapes, const Call& call, Interval rows) {
  scatter_strip<T, I, 1>(shapes, call, rows, 0);
}

template <class T, class I>
void scatter_columns(const MixedShapes& shapes, const Call& call, Interval columns) {
  const Interval rows{0, shapes.a.rows};
  std::int64_t column = columns.begin;
  for (; column + strip_width <= columns.end; column += strip_width) {
    scatter_strip<T, I, strip_width>(shapes, call, rows, column);
  }
  for (; column < columns.end; ++column) scatter_strip<T, I, 1>(shapes, call, rows, column);
}

/// The elements of y that some rows can scatter to.
template <class I>
Interval reach_of(const math::Matrix& shape, const MatrixArrays& arrays, Interval rows) {
  const auto a = csr_of<void, I>(arrays);
  const bool has_diagonal = shape.structure != math::Structure::general;
  auto least = static_cast<I>(a.base + (has_diagonal ? rows.begin : shape.columns));
  auto most = static_cast<I>(a.base + (has_diagonal ? rows.end - 1 : -1));
  for (std::int64_t k = a.row_offsets[rows.begin], end = a.row_offsets[rows.end]; k < end; ++k) {
    least = std::min(least, a.columns[k]);
    most = std::max(most, a.columns[k]);
  }
  return {least - a.base, std::max<std::int64_t>(least, most + 1) - a.base};
}

template <class R>
void add_reals(const void* from, void* to, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) static_cast<R*>(to)[i] += static_cast<const R*>(from)[i];
}

/// Each part scatters into a vector of its own, of which a banded matrix touches little.
void scatter_in_parts(const MixedShapes& shapes, MixedKernel kernel, std::size_t parts, const Call& call) {
  const math::Scalar scalar = shapes.scalar;
  const auto partial = [&](std::size_t part, std::int64_t index) {
    return element_at(scalar, call.scratch, (static_cast<std::int64_t>(part) * shapes.c.rows) + index);
  };
  std::array<Interval, most_pool_threads> reaches;
  parallel_for(parts, parts, [&](std::size_t part, std::size_t /*worker*/) {
    const Interval rows = row_share(shapes.a, call.a.row_offsets, part, parts);
    const Interval reach = reaches[part] =
        with_type(shapes.a.index, [&]<class I>(I) { return reach_of<I>(shapes.a, call.a, rows); });
    scale_vector(scalar, partial(part, reach.begin), reach.end - reach.begin, 1, 0);
    Call own = call;
    own.c.values = partial(part, 0);
    kernel(shapes, own, rows);
  });

  constexpr std::int64_t block = 2048;
  const auto add = is_double(scalar) ? add_reals<double> : add_reals<float>;
  const auto blocks = static_cast<std::size_t>((shapes.c.rows + block - 1) / block);
  parallel_for(blocks, parts, [&](std::size_t index, std::size_t /*worker*/) {
    const std::int64_t first = static_cast<std::int64_t>(index) * block;
    const std::int64_t last = std::min(first + block, shapes.c.rows);
    scale_vector(scalar, element_at(scalar, call.c.values, first), last - first, 1, call.beta);
    for (std::size_t part = 0; part < parts; ++part) {
      const std::int64_t begin = std::max(first, reaches[part].begin);
      const std::int64_t count = std::min(last, reaches[part].end) - begin;
      add(partial(part, begin), element_at(scalar, call.c.values, begin),
          count * (is_complex(scalar) ? 2 : 1));
    }
  });
}

}  // namespace

void plan_scattering_product(TaskPlan& plan, const math::Description& d) {
  const MixedShapes shapes{d};
  const MixedKernel kernel = with_types(d.scalar, d.a.index, [&]<class T, class I>(T, I) {
    if (!shapes.has_vectors) return &scatter_columns<T, I>;
    if (is_mirrored(d.a)) return &scatter_mirrored<T, I>;
    return is_triangular(d.a) ? &scatter_triangle<T, I> : &scatter_vector<T, I>;
  });
  // More vectors than this cost more to clear and to add than their threads gain.
  const std::size_t parts =
      std::min(shapes.threads, static_cast<std::size_t>(2 * d.a.nonzeros / shapes.c.rows));
  if (shapes.has_vectors && parts > 1) {
    plan.add({"partial_sums", parts * bytes_of(d.scalar, shapes.c.rows)},
             [=](const Call& call) { scatter_in_parts(shapes, kernel, parts, shapes.with_matrices(call)); });
  }
  plan.add({"scatter"}, [shapes, kernel](const Call& given) {
    const Call call = shapes.with_matrices(given);
    scale_matrix(shapes.scalar, shapes.c, call.c.values, call.beta);
    if (shapes.has_vectors) {
      kernel(shapes, call, {0, shapes.a.rows});
    } else {
      shapes.share_columns(call, kernel);
    }
  });
}

}  // namespace plimsoll::detail::host_math

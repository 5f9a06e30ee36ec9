#include "library/math/sycl/dense_kernels.hpp"
#include "library/math/sycl/plans.hpp"
#include "library/math/sycl/product_kernels.hpp"

namespace plimsoll::detail::sycl_math {
namespace {

/// An spmm, or an spmv as one of a single column.
struct ProductShape {
  explicit ProductShape(const math::Description& d)
      : scalar{d.scalar},
        is_vector{d.kind == math::Kind::spmv},
        a{d.a},
        x{is_vector ? math::dense(width_of(a), 1, math::Layout::column_major, width_of(a)) : d.b},
        y{is_vector ? math::dense(height_of(a), 1, math::Layout::column_major, height_of(a)) : d.c} {}

  [[nodiscard]] bool scatters() const { return is_transposed(a) || is_mirrored(a); }
  [[nodiscard]] std::int64_t work() const { return (a.nonzeros + a.rows) * y.columns; }
  [[nodiscard]] void* output(const Call& call) const { return is_vector ? call.y : call.c.values; }

  template <class Visit>
  void with_operands(const Call& call, Visit visit) const {
    with_types(scalar, a.index, [&]<class T, class I>(T, I) {
      visit(Product<T, I>{.a = csr_of<T, I>(call.a),
                          .x = dense_of<T>(is_vector ? call.x : call.b.values, x),
                          .y = dense_of<T>(output(call), y),
                          .alpha = number_from<T>(call.alpha),
                          .beta = number_from<T>(call.beta),
                          .rows = a.rows,
                          .height = y.rows,
                          .columns = y.columns,
                          .gathers = !is_transposed(a),
                          .scatters = scatters(),
                          .is_general = a.structure == math::Structure::general,
                          .is_lower = is_lower(a),
                          .is_unit = is_unit(a),
                          .is_hermitian = is_hermitian(a),
                          .is_conjugated = is_adjoint(a) || is_hermitian(a)});
    });
  }

  math::Scalar scalar;
  bool is_vector;
  math::Matrix a;
  math::Matrix x;
  math::Matrix y;
};

void add_vector_parts(ChainedPlan& plan, const SyclDevice& target, const ProductShape& shape,
                      const char* name, Grid grid) {
  const std::int64_t extra_sums = shape.scatters() ? grid.groups - 1 : 0;
  plan.add({name, bytes_of(shape.scalar, extra_sums * shape.y.rows)},
           [=, &target](Chain& chain, const Call& call) {
             shape.with_operands(call, [&]<class T, class I>(const Product<T, I>& product) {
               auto* const partial_sums = reinterpret_cast<T*>(call.scratch);
               chain.launch(grid, VectorByParts<T, I>{product, partial_sums});
               if (extra_sums == 0) return;
               chain.launch(target.parts(extra_sums * product.height),
                            AddPartialSums<T>{product.y.values, partial_sums, product.height, extra_sums});
             });
           });
}

void add_parts(ChainedPlan& plan, const SyclDevice& target, const ProductShape& shape) {
  const Grid grid = target.parts(shape.work());
  if (shape.is_vector && shape.scatters()) {
    // A part must clear and add a whole vector, so it needs at least as many entries.
    const std::int64_t parts =
        SyclDevice::parts_for(shape.work(), std::min(target.units, shape.a.nonzeros / shape.y.rows));
    add_vector_parts(plan, target, shape, "parts", {parts, 1});
  } else if (shape.is_vector) {
    add_vector_parts(plan, target, shape, "parts", grid);
  } else {
    // Parts that wrote to one cache line would hold each other up.
    const std::int64_t strips = is_row_major(shape.y) ? shape.y.columns / 8 : shape.y.columns;
    const Grid parts = shape.scatters()
                           ? Grid{SyclDevice::parts_for(shape.work(), std::min(target.units, strips)), 1}
                           : grid;
    plan.add({"parts"}, [=](Chain& chain, const Call& call) {
      shape.with_operands(call, [&]<class T, class I>(const Product<T, I>& product) {
        chain.launch(parts, MatrixByParts<T, I>{product});
      });
    });
  }
}

void add_teams(ChainedPlan& plan, const SyclDevice& target, const ProductShape& shape) {
  const bool is_wide = is_row_major(shape.x) && shape.x.columns >= 8;
  // Where x is wide, neighbouring teams read one line of it together, so small teams are best. A GPU needs
  // some members all the same, or its longest row would take all the time.
  const int most_lanes = !is_wide ? 32 : (target.is_cpu ? 1 : 8);
  const int lanes = std::min(target.lanes_for(shape.a.nonzeros, shape.a.rows), most_lanes);
  // A single work-group that scatters also scales, which saves a launch.
  const bool is_one_launch =
      shape.scatters() && shape.work() + (shape.y.rows * shape.y.columns) <= 16 * target.group_size;
  const Grid grid = target.items(is_one_launch ? 1 : shape.a.rows * shape.y.columns * lanes);
  plan.add({"teams"}, [=, &target](Chain& chain, const Call& call) {
    if (shape.scatters() && grid.groups != 1 && call.beta != 1.0) {
      scale_matrix(chain, target, shape.scalar, shape.y, shape.output(call), call.beta);
    }
    shape.with_operands(call, [&]<class T, class I>(const Product<T, I>& product) {
      if (product.scatters) {
        chain.launch(grid, ScatterByTeams<T, I>{product, lanes});
      } else if (product.is_general) {
        chain.launch(grid, GatherByTeams<T, I>{product, lanes});
      } else {
        chain.launch(grid, TriangleByTeams<T, I>{product, lanes});
      }
    });
  });
}

}  // namespace

void plan_product(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  const ProductShape shape{d};
  if (target.is_cpu) add_parts(plan, target, shape);
  if (!shape.scatters() || target.has_atomics(bytes_of(real_of(d.scalar)))) {
    add_teams(plan, target, shape);
  } else if (shape.is_vector) {
    add_vector_parts(plan, target, shape, "serial", {});
  }
}

void plan_batch(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  const auto table = std::make_shared<const std::vector<BatchEntry>>(batch_table(d));
  const auto count = static_cast<std::int64_t>(table->size());
  const std::size_t table_bytes = table->size() * sizeof(BatchEntry);
  std::int64_t rows = 0;
  std::int64_t work = 0;
  for (const BatchEntry& entry : *table) {
    rows += entry.height;
    work += std::int64_t{entry.height} * (entry.width + 8);
  }

  const auto add = [&]<template <class> class Kernel>(const char* name, Grid grid, std::int64_t slices,
                                                      bool is_best) {
    const auto run = [=, scalar = d.scalar](Chain& chain, const Call& call) {
      if (call.kept == Kept::nothing) {
        chain.copy(call.state, table->data(), table_bytes);
        // The plan may be gone before the copy has run.
        chain.keep_alive(table);
      }
      with_type(scalar, [&]<class T>(T) {
        chain.launch(grid, Kernel<T>{{reinterpret_cast<const BatchEntry*>(call.state), count, slices,
                                      static_cast<const T*>(call.a.values), static_cast<const T*>(call.x),
                                      static_cast<T*>(call.y), number_from<T>(call.alpha),
                                      number_from<T>(call.beta)}});
      });
    };
    plan.add({name, 0, table_bytes}, run, is_best);
  };
  const Grid parts = target.parts(work);
  add.operator()<BatchByParts>("parts", parts, divide_up(parts.groups, count), true);
  const std::int64_t slices = divide_up(rows, count * target.group_size);
  add.operator()<BatchByTeams>("teams", target.groups(count * slices), slices, !target.is_cpu);
}

}  // namespace plimsoll::detail::sycl_math

#include <algorithm>

#include "library/math/composition.hpp"

namespace plimsoll::detail {
namespace {

std::unique_ptr<Plan> nothing_to_do() {
  return std::make_unique<Direct>([](const Call& /*call*/) {});
}

/// Multiplies an output by beta, which is zero where the operation has none.
std::unique_ptr<Plan> scaling(Backend& backend, math::Scalar scalar, const math::Matrix& shape,
                              void* (*output)(const Call&)) {
  if (shape.rows == 0 || shape.columns == 0) return nothing_to_do();
  return std::make_unique<Direct>([&backend, scalar, shape, output](Call call) {
    call.c.values = output(call);
    backend.scale(scalar, shape, call);
  });
}

math::Matrix vector_shape(std::int64_t size, std::int64_t stride = 1) {
  return math::dense(size, 1, math::Layout::row_major, stride);
}

std::unique_ptr<Plan> zero_result(Backend& backend, math::Scalar scalar) {
  return scaling(backend, scalar, vector_shape(1), [](const Call& call) { return call.result; });
}

std::unique_ptr<Plan> empty_rows(Backend& backend, const math::Matrix& c) {
  const Conversion conversion{.pass = Conversion::Pass::empty_rows, .index = c.index, .rows = c.rows};
  return std::make_unique<Direct>([&backend, conversion](const Call& call) {
    Conversion placed = conversion;
    placed.sparse = call.c;
    backend.convert(placed, call);
  });
}

bool is_empty(const math::Matrix& m) {
  return m.rows == 0 || m.columns == 0 || (m.is_sparse && m.nonzeros == 0 && !is_unit(m));
}

}  // namespace

std::unique_ptr<Plan> trivial_plan(Backend& backend, const math::Description& d) {
  using enum math::Kind;
  const auto idle_if = [](bool is_idle) { return is_idle ? nothing_to_do() : nullptr; };
  switch (d.kind) {
    case gemm:
    case symm:
    case hemm:
    case spmm:
    case sptrsm:
      if (!is_empty(d.a) && !is_empty(d.b)) return nullptr;
      return scaling(backend, d.scalar, d.c, [](const Call& call) { return call.c.values; });
    case gemv:
    case symv:
    case spmv:
    case sptrsv:
      if (!is_empty(d.a)) return nullptr;
      return scaling(backend, d.scalar, vector_shape(height_of(d.a), d.y_stride),
                     [](const Call& call) { return call.y; });
    case trmv:
    case trsv: return idle_if(is_empty(d.a));
    case trsm:
    case lu_solve:
    case cholesky_solve: return idle_if(is_empty(d.b));
    case copy:
    case sparse_to_dense:
    case syrk: return idle_if(is_empty(d.c));
    case axpy: return idle_if(d.size == 0);
    case dot: return d.size == 0 ? zero_result(backend, d.scalar) : nullptr;
    case nrm2: return d.size == 0 ? zero_result(backend, real_of(d.scalar)) : nullptr;
    case gemv_batch:
    case symv_batch:
      return idle_if(std::ranges::all_of(d.batch, [](const auto& item) { return height_of(item.a) == 0; }));
    case lu:
    case cholesky: return is_empty(d.a) ? zero_result(backend, math::Scalar::float32) : nullptr;
    case dense_to_sparse:
    case spgemm:
    case spadd:
    case sptranspose: return is_empty(d.c) ? empty_rows(backend, d.c) : nullptr;
    case fft: return idle_if(d.fft.batch == 0);
  }
  return nullptr;
}

}  // namespace plimsoll::detail

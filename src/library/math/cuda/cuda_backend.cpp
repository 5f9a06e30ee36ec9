#include "library/math/cuda/card.hpp"
#include "library/math/cuda/kernels.hpp"

namespace plimsoll::detail::nvidia {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(BackendServices& services) : card_{services} {}

  std::unique_ptr<Plan> plan(const math::Description& d, bool use_once) override {
    using enum math::Kind;
    const Card::ContextScope scope{card_, true};
    switch (d.kind) {
      case dot:
      case nrm2: return plan_reduction(card_, d);
      case gemv_batch:
      case symv_batch: return plan_batch(card_, d);
      case lu:
      case cholesky: return plan_factorisation(card_, d);
      case spmv:
      case spmm: return plan_sparse_product(card_, d, use_once);
      case sptrsv:
      case sptrsm: return plan_sparse_solve(card_, d, use_once);
      case spgemm: return plan_spgemm(card_, d);
      case spadd: return plan_spadd(card_, d);
      case sptranspose: return plan_sptranspose(card_, d);
      case fft: return plan_fft(card_, d);
      default: return plan_blas(card_, d);
    }
  }

  void scale(math::Scalar scalar, const math::Matrix& c, const Call& call) override {
    const std::array<std::int64_t, 4> strides{row_step(c), column_step(c)};
    launch([&] {
      kernels::copy_box(stream_of(call), scalar, {{c.rows, c.columns, 1, 1}, strides, strides}, call.c.values,
                        call.c.values, call.beta);
    });
  }

  void swap_rows(math::Scalar scalar, const math::Matrix& b, math::Direction direction,
                 const Call& call) override {
    launch([&] {
      kernels::swap_rows(stream_of(call), scalar, b, call.b.values,
                         static_cast<const std::int64_t*>(call.pivots), direction, call.scan_result.get());
    });
  }

  void transpose_square(math::Scalar scalar, const math::Matrix& a, const Call& call) override {
    launch([&] { kernels::transpose_square(stream_of(call), scalar, a, call.a.values); });
  }

  void convert(const Conversion& conversion, const Call& call) override {
    launch([&] { kernels::convert(stream_of(call), conversion, call.alpha, call.scan_result.get()); });
  }

  void scan(const Check& what, const Call& call) override {
    launch([&] { kernels::scan(stream_of(call), what); });
  }
  void conclude(const Check& what, const Call& call) override {
    launch([&] { kernels::conclude(stream_of(call), what); });
  }

 private:
  template <class Launch>
  void launch(Launch kernel) {
    const Card::ContextScope scope{card_};
    kernel();
    check(cudaGetLastError(), "a kernel launch");
  }

  Card card_;
};

}  // namespace
}  // namespace plimsoll::detail::nvidia

const char* plimsoll_module_version() noexcept { return PLIMSOLL_VERSION; }

plimsoll::detail::Backend* plimsoll_math_start(plimsoll::detail::BackendServices* services) {
  return new plimsoll::detail::nvidia::CudaBackend{*services};
}

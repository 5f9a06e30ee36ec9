#include "library/math/cuda/tuned_gemm.hpp"

namespace plimsoll::detail::nvidia {

TunedGemm::TunedGemm(cublasLtHandle_t handle, const math::Description& d)
    : handle_{handle}, scalar_{d.scalar} {
  const cudaDataType type = data_type(d.scalar);
  PLIMSOLL_CHECKED(blas_lt, cublasLtMatmulDescInit_internal, &product_, sizeof product_,
                   is_double(d.scalar) ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, type);
  for (const auto& [attribute, operation] : {std::pair{CUBLASLT_MATMUL_DESC_TRANSA, blas_operation(d.a)},
                                             std::pair{CUBLASLT_MATMUL_DESC_TRANSB, blas_operation(d.b)}}) {
    PLIMSOLL_CHECKED(blas_lt, cublasLtMatmulDescSetAttribute, &product_, attribute, &operation,
                     sizeof operation);
  }
  for (const auto& [layout, m] : {std::pair{&a_, d.a}, std::pair{&b_, d.b}, std::pair{&c_, d.c}}) {
    PLIMSOLL_CHECKED(blas_lt, cublasLtMatrixLayoutInit_internal, layout, sizeof *layout, type,
                     static_cast<std::uint64_t>(m.rows), static_cast<std::uint64_t>(m.columns), m.leading);
  }
  // What NVIDIA advises for its largest cards.
  const std::uint64_t most_bytes = std::uint64_t{32} << 20U;
  cublasLtMatmulPreferenceOpaque_t preference{};
  PLIMSOLL_CHECKED(blas_lt, cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
  PLIMSOLL_CHECKED(blas_lt, cublasLtMatmulPreferenceSetAttribute, &preference,
                   CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &most_bytes, sizeof most_bytes);
  int count = 0;
  const cublasStatus_t status = PLIMSOLL_NVIDIA(blas_lt, cublasLtMatmulAlgoGetHeuristic)(
      handle, &product_, &a_, &b_, &c_, &c_, &preference, 1, &best_, &count);
  is_found_ = status == CUBLAS_STATUS_SUCCESS && count != 0;
}

bool TunedGemm::try_run(const Call& call, const void* a, const void* b, void* c) {
  if (!is_found_ || (address_of(a) | address_of(b) | address_of(c)) % 256 != 0) return false;
  PLIMSOLL_CHECKED(blas_lt, cublasLtMatmul, handle_, &product_, Coefficient{scalar_, call.alpha}.get(), a,
                   &a_, b, &b_, Coefficient{scalar_, call.beta}.get(), c, &c_, c, &c_, &best_.algo,
                   call.scratch, best_.workspaceSize, static_cast<cudaStream_t>(call.stream));
  return true;
}

}  // namespace plimsoll::detail::nvidia

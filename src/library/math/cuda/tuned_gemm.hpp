#pragma once

#include "library/math/backend.hpp"
#include "library/math/cuda/libraries.hpp"

namespace plimsoll::detail::nvidia {

/// The algorithm that cuBLASLt ranks first for one column-major product, with its exact workspace.
class TunedGemm {
 public:
  TunedGemm(cublasLtHandle_t handle, const math::Description& description);

  [[nodiscard]] std::size_t workspace_bytes() const noexcept { return is_found_ ? best_.workspaceSize : 0; }
  /// False, having done nothing, if the arrays are less aligned than the ranking assumed.
  bool try_run(const Call& call, const void* a, const void* b, void* c);

 private:
  cublasLtHandle_t handle_;
  math::Scalar scalar_;
  cublasLtMatmulDescOpaque_t product_{};
  cublasLtMatrixLayoutOpaque_t a_{};
  cublasLtMatrixLayoutOpaque_t b_{};
  cublasLtMatrixLayoutOpaque_t c_{};
  cublasLtMatmulHeuristicResult_t best_{};
  bool is_found_ = false;
};

}  // namespace plimsoll::detail::nvidia

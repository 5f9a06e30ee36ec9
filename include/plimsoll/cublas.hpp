#pragma once

#include <cublas_v2.h>

#include <cstddef>
#include <plimsoll/cuda.hpp>
#include <string>

namespace plimsoll::cuda {

/// Binds the caller's handle to the stream, and gives it workspace from the heap. NVIDIA advises 32 MiB from
/// Hopper on, and 4 MiB before. Keep the result until the handle is destroyed or given a stream again, which
/// makes cuBLAS forget the workspace.
[[nodiscard]] inline Array<std::byte> attach_workspace(cublasHandle_t handle, const Stream& stream,
                                                       std::size_t bytes = std::size_t{32} << 20U) {
  Array<std::byte> workspace{stream.device(), bytes, stream, {256, "cuBLAS workspace"}};
  cublasStatus_t status = cublasSetStream(handle, native(stream));
  if (status == CUBLAS_STATUS_SUCCESS) status = cublasSetWorkspace(handle, workspace.data(), bytes);
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw Error{ErrorCode::driver_failure,
                std::string{"cuBLAS refused the stream or the workspace: "} + cublasGetStatusName(status)};
  }
  return workspace;
}

}  // namespace plimsoll::cuda

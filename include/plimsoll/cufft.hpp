#pragma once

#include <cufft.h>

#include <cstddef>
#include <plimsoll/cuda.hpp>
#include <string>

namespace plimsoll::cuda {

/// Binds the caller's plan to the stream, and gives it the work area that it asks for from the heap. Keep the
/// result while the plan is run. Call cufftSetAutoAllocation(plan, 0) before making the plan, or cuFFT holds
/// a work area of its own until this call.
[[nodiscard]] inline Array<std::byte> attach_workspace(cufftHandle plan, const Stream& stream) {
  const auto check = [](cufftResult status) {
    if (status == CUFFT_SUCCESS) return;
    throw Error{ErrorCode::driver_failure, "cuFFT refused the plan, the stream or the work area: status " +
                                               std::to_string(static_cast<int>(status))};
  };
  std::size_t bytes = 0;
  check(cufftGetSize(plan, &bytes));
  Array<std::byte> workspace{stream.device(), bytes, stream, {256, "cuFFT workspace"}};
  check(cufftSetStream(plan, native(stream)));
  if (bytes != 0) check(cufftSetWorkArea(plan, workspace.data()));
  return workspace;
}

}  // namespace plimsoll::cuda

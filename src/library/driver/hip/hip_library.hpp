#pragma once

#include "library/driver/cuda/cuda_api.hpp"
#include "support/abi/hip_abi.hpp"
#include "support/base/range.hpp"

namespace plimsoll::detail {

/// The functions of libamdhip64, loaded at run time.
struct HipLibrary {
  /// Throws if there is no library, or if it lacks a function.
  static const HipLibrary& get();

  /// HIP's default stream is null, which Plimsoll keeps for "no stream". It goes by CUDA's legacy handle.
  static cu::Handle native(cu::Handle stream) noexcept {
    return address_of(stream) == cu::legacy_stream ? nullptr : stream;
  }

  /// Unlike CUDA's driver, HIP keeps a failure for the program's next hipGetLastError, which would blame a
  /// kernel launch of its own.
  cu::Result without_trace(cu::Result result) const noexcept {
    if (result != cu::success && peek_error.call() == result) take_error.call();
    return result;
  }

  template <class Signature, class... Args>
  cu::Result call(const CudaFunction<Signature>& function, Args... args) const noexcept {
    return without_trace(function.call(args...));
  }

  /// Those with the parameters of CUDA's, as HIP exports them.
  CudaFunctions alike;
#define PLIMSOLL_DECLARE(member, symbol, type) CudaFunction<type> member;
  PLIMSOLL_HIP_OWN_FUNCTIONS(PLIMSOLL_DECLARE)
  PLIMSOLL_HIP_OPTIONAL_FUNCTIONS(PLIMSOLL_DECLARE)
  PLIMSOLL_HIP_RECENT_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
};

}  // namespace plimsoll::detail

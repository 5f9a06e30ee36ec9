#pragma once

// A stand-in for libamdhip64, compiled against AMD's header, over a private copy of the stand-in for libcuda.
// Where ROCm differs from CUDA, it follows ROCm's source, and of releases 5.2 to 7.2 the least forgiving.

#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#pragma GCC visibility pop

#include <bit>

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {

int& current_device();
/// Keeps a failure for hipGetLastError.
hipError_t noted(cu::Result result);
cu::Handle context_for(int device);
/// Waits for the null stream of the thread's device, and for the streams that synchronise with it.
void wait_for_blocking_streams();

/// Calls the CUDA twin of a function on the thread's current device.
template <class... Parameters, class... Args>
hipError_t as_cuda(cu::Result (*twin)(Parameters...), Args... args) {
  cuCtxSetCurrent(context_for(current_device()));
  return noted(twin(args...));
}

/// The same, for a function whose first parameter receives a value of another type.
template <class Theirs, class Ours, class... Parameters, class... Args>
hipError_t as_cuda_into(Theirs* result, cu::Result (*twin)(Ours*, Parameters...), Args... args) {
  Ours value{};
  const hipError_t error = as_cuda(twin, &value, args...);
  // NOLINTNEXTLINE(bugprone-bitwise-pointer-cast): a handle is a pointer on one side, or on both.
  if (error == hipSuccess) *result = std::bit_cast<Theirs>(value);
  return error;
}

/// HIP 5 would take CUDA's handle for the legacy stream for an address.
inline cu::Handle twin_of(hipStream_t stream) {
  if (detail::address_of(stream) == cu::legacy_stream) std::abort();
  return stream;
}

}  // namespace plimsoll::test

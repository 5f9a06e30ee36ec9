#pragma once

#include "tracer/hooks/cuda/abi.hpp"
#include "tracer/hooks/cuda/paging/gating.hpp"
#include "tracer/work/streams/handlers.hpp"

/// Hooks for libcuda. A hook names a function as cudaTypedefs.h does, by its base name and the version that
/// introduced its form, and gives the suffix with which the driver exports that form:
///
///     PLIMSOLL_CUDA_HOOK(cuMemFree, _v2, 3020, handler);
#ifndef PLIMSOLL_CUDA_HOOK
#define PLIMSOLL_CUDA_HOOK(name, suffix, version, ...)                                        \
  PLIMSOLL_GATED_HOOK(::plimsoll::tracer::cuda::library, name##suffix, #name, version, false, \
                      ::plimsoll::tracer::cuda::gating_of(#name), __VA_ARGS__)
/// Use this for a function that has a twin for per-thread default streams, whose symbol ends in `twin`: _ptsz
/// or _ptds.
#define PLIMSOLL_CUDA_STREAM_HOOK(name, suffix, twin, version, ...)                                \
  PLIMSOLL_CUDA_HOOK(name, suffix, version, __VA_ARGS__);                                          \
  PLIMSOLL_GATED_HOOK(::plimsoll::tracer::cuda::library, name##suffix##twin, #name, version, true, \
                      ::plimsoll::tracer::cuda::gating_of(#name), hook_of_##name##suffix::handler)
#endif

// What the tracer calls beyond PLIMSOLL_CUDA_FUNCTIONS. An old driver may lack the last two.
#define PLIMSOLL_CUDA_TRACER_FUNCTIONS(X)                                     \
  X(driver_version, cuDriverGetVersion, (int*))                               \
  X(context_device, cuCtxGetDevice, (cu::Device*))                            \
  X(primary_state, cuDevicePrimaryCtxGetState, (cu::Device, unsigned*, int*)) \
  X(context_release, cuDevicePrimaryCtxRelease_v2, (cu::Device))              \
  X(function_name, cuFuncGetName, (const char**, cu::Handle))                 \
  X(kernel_name, cuKernelGetName, (const char**, cu::Handle))
#define PLIMSOLL_CUDA_IMPORTS(X) \
  PLIMSOLL_CUDA_FUNCTIONS(X)     \
  PLIMSOLL_CUDA_TRACER_FUNCTIONS(X) PLIMSOLL_CUDA_MEMORY_FUNCTIONS(X) PLIMSOLL_CUDA_PAGING_FUNCTIONS(X)

namespace plimsoll::tracer::cuda {

inline constexpr std::array sonames{"libcuda.so.1"};
inline constinit VendorLibrary library{sonames};

/// The driver's own functions, such as `real::allocate(&address, bytes)`.
namespace real {
PLIMSOLL_CUDA_IMPORTS(PLIMSOLL_IMPORT)
}  // namespace real

/// CUDA's tracker is never destroyed.
Tracker& tracker();
using On = Handlers<tracker>;
inline BlockTable& blocks() { return tracker().blocks; }

}  // namespace plimsoll::tracer::cuda

// Holds the tracer's hooks against AMD's header. To compile is to pass.

#include <hip/hip_runtime_api.h>

#include "tracer/cuda/hook_check.hpp"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

// The header overloads these for C++. Here each name stands for the exported function alone.
namespace plimsoll::tracer::hip {
// NOLINTBEGIN(readability-identifier-naming)
using std::size_t;
constexpr hipError_t (*hipMemcpyToSymbol)(const void*, const void*, size_t, size_t,
                                          hipMemcpyKind) = ::hipMemcpyToSymbol;
constexpr hipError_t (*hipMemcpyToSymbolAsync)(const void*, const void*, size_t, size_t, hipMemcpyKind,
                                               hipStream_t) = ::hipMemcpyToSymbolAsync;
constexpr hipError_t (*hipMemcpyFromSymbol)(void*, const void*, size_t, size_t,
                                            hipMemcpyKind) = ::hipMemcpyFromSymbol;
constexpr hipError_t (*hipMemcpyFromSymbolAsync)(void*, const void*, size_t, size_t, hipMemcpyKind,
                                                 hipStream_t) = ::hipMemcpyFromSymbolAsync;
constexpr hipError_t (*hipLaunchCooperativeKernel)(const void*, dim3, dim3, void**, unsigned,
                                                   hipStream_t) = ::hipLaunchCooperativeKernel;
constexpr hipError_t (*hipMallocAsync)(void**, size_t, hipStream_t) = ::hipMallocAsync;
constexpr hipError_t (*hipMallocFromPoolAsync)(void**, size_t, hipMemPool_t,
                                               hipStream_t) = ::hipMallocFromPoolAsync;
// NOLINTEND(readability-identifier-naming)
}  // namespace plimsoll::tracer::hip

#define PLIMSOLL_HIP_HOOK(name, ...)                          \
  namespace check_of_##name {                                 \
    constexpr auto handler = as_handler(__VA_ARGS__);         \
    static_assert(test::handles(handler, decltype(+name){})); \
  }                                                           \
  static_assert(true)
#define PLIMSOLL_HIP_STREAM_HOOK PLIMSOLL_HIP_HOOK

#include "tracer/hooks/hip/commands.cpp"
#include "tracer/hooks/hip/memory.cpp"
#include "tracer/hooks/hip/objects.cpp"

namespace plimsoll::tracer::hip {

PLIMSOLL_HIP_TRACER_FUNCTIONS(PLIMSOLL_CHECK_IMPORT)

static_assert(attribute_total_memory == hipDeviceAttributeTotalGlobalMem);
static_assert(offsetof(hipDeviceProp_t, totalGlobalMem) ==
              (HIP_VERSION_MAJOR < 6 ? early_total_offset : total_offset));

}  // namespace plimsoll::tracer::hip

#pragma once

#include <dlfcn.h>

#include "common/simulated_gpu.hpp"
#include "support/abi/cuda_abi.hpp"

// What libcuda has beyond the functions that CUDA and HIP share. Those named so exist only in the stand-in.
#define PLIMSOLL_CUDA_EXTRAS(X)                                                            \
  X(context_set, cuCtxSetCurrent, (cu::Handle))                                            \
  X(context_state, cuDevicePrimaryCtxGetState, (cu::Device, unsigned*, int*))              \
  X(begin_capture, cuStreamBeginCapture_v2, (cu::Handle, int))                             \
  X(end_capture, cuStreamEndCapture, (cu::Handle, cu::Handle*))                            \
  X(instantiate, cuGraphInstantiateWithFlags, (cu::Handle*, cu::Handle, std::uint64_t))    \
  X(launch, cuGraphLaunch, (cu::Handle, cu::Handle))                                       \
  X(destroy_executable, cuGraphExecDestroy, (cu::Handle))                                  \
  X(destroy_graph, cuGraphDestroy, (cu::Handle))                                           \
  X(stream_contexts, cuStreamGetCtx_v2, (cu::Handle, cu::Handle*, cu::Handle*))            \
  X(export_page, cuMemExportToShareableHandle, (void*, std::uint64_t, int, std::uint64_t)) \
  X(import_page, cuMemImportFromShareableHandle, (std::uint64_t*, void*, int))             \
  X(stand_in_green_stream, cuStandInGreenStream, (cu::Handle*))                            \
  X(stand_in_reset, cuStandInReset, (cu::Device))                                          \
  X(stand_in_counts, cuStandInCounts, (plimsoll::test::StandInCounts*))                    \
  X(stand_in_advice, cuStandInAdvice, (cu::Pointer, plimsoll::test::ManagedAdvice*))       \
  X(stand_in_gpu, cuStandInGpu, (cu::Device, plimsoll::test::SimulatedGpu**))

namespace plimsoll::test {

namespace cu = detail::cu;

constexpr int capture_mode_global = 0;

/// Since the process began.
struct StandInCounts {
  std::size_t kernels = 0;
  std::size_t host_functions = 0;
  std::size_t peer_copies = 0;
  std::size_t registrations = 0;
  /// Of those from programs' own modules.
  std::size_t most_unfinished_kernels = 0;
};

struct ManagedAdvice {
  std::optional<cu::Device> preferred;
  std::optional<cu::Device> accessed_by;
  std::optional<cu::Device> prefetched_to;
  bool is_read_mostly = false;
};

/// Those functions, from whichever libcuda is loaded. Null where it lacks one.
struct CudaExtras {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_LOAD(member, symbol, parameters) \
  cu::Result(*member) parameters = reinterpret_cast<cu::Result(*) parameters>(dlsym(library, #symbol));
  // NOLINTEND(bugprone-macro-parentheses)
  PLIMSOLL_CUDA_EXTRAS(PLIMSOLL_LOAD)
#undef PLIMSOLL_LOAD
};

}  // namespace plimsoll::test

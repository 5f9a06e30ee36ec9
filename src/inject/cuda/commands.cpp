// CUDA's launches and other commands, the order between streams, and waits.

#include "inject/cuda/tracker.hpp"
#include "inject/cuda/work_abi.hpp"

namespace plimsoll::inject::cuda {
namespace {

/// A launch takes a function of one context or a kernel of a library, and each query refuses the other kind.
const char* name_of_kernel(const void* kernel) {
  auto* handle = const_cast<cu::Handle>(kernel);
  const char* name = nullptr;
  const bool is_known =
      real::function_name(&name, handle) == cu::success || real::kernel_name(&name, handle) == cu::success;
  return is_known ? name : nullptr;
}

template <class... Arguments>
Status launch_kernel(const Next& next, cu::Handle kernel, unsigned /*grid_x*/, unsigned /*grid_y*/,
                     unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/,
                     unsigned /*shared_bytes*/, cu::Handle stream, Arguments... /*arguments*/) {
  return tracker().launch(next, stream, kernel, name_of_kernel);
}

template <class... Rest>
Status command_on(const Next& next, cu::Handle stream, Rest... /*rest*/) {
  return tracker().submit_named(next, stream);
}

template <class... First>
struct CommandAfter {
  static Status on(const Next& next, First... /*first*/, cu::Handle stream) {
    return tracker().submit_named(next, stream);
  }
};

template <class... Rest>
Status record_on(const Next& next, cu::Handle event, cu::Handle stream, Rest... /*rest*/) {
  return tracker().record_event(next, event, stream);
}

template <class... Rest>
Status begin_capture_on(const Next& next, cu::Handle /*stream*/, Rest... /*rest*/) {
  return tracker().begin_capture(next);
}

Status await_stream(const Next& next, cu::Handle stream) { return tracker().wait_for_stream(next, stream); }
Status await_event(const Next& next, cu::Handle event) { return tracker().wait_for_event(next, event); }

}  // namespace

PLIMSOLL_CUDA_STREAM_HOOK(cuLaunchKernel, , _ptsz, 4000, launch_kernel<void**, void**>);
PLIMSOLL_CUDA_STREAM_HOOK(cuLaunchCooperativeKernel, , _ptsz, 9000, launch_kernel<void**>);
PLIMSOLL_CUDA_STREAM_HOOK(cuLaunchKernelEx, , _ptsz, 11060,
                          [](const Next& next, const cu::LaunchConfig* config, cu::Handle kernel, void**,
                             void**) {
                            if (config == nullptr) return next();
                            return tracker().launch(next, config->stream, kernel, name_of_kernel);
                          });
PLIMSOLL_CUDA_HOOK(cuLaunch, , 2000, [](const Next& next, cu::Handle kernel) {
  return tracker().launch(next, nullptr, kernel, name_of_kernel);
});
PLIMSOLL_CUDA_HOOK(cuLaunchGrid, , 2000, [](const Next& next, cu::Handle kernel, int, int) {
  return tracker().launch(next, nullptr, kernel, name_of_kernel);
});
PLIMSOLL_CUDA_HOOK(cuLaunchGridAsync, , 2000,
                   [](const Next& next, cu::Handle kernel, int, int, cu::Handle stream) {
                     return tracker().launch(next, stream, kernel, name_of_kernel);
                   });
PLIMSOLL_CUDA_STREAM_HOOK(cuGraphLaunch, , _ptsz, 10000, CommandAfter<cu::Handle>::on);
PLIMSOLL_CUDA_STREAM_HOOK(cuLaunchHostFunc, , _ptsz, 10000, command_on<cu::HostFunction, void*>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamAddCallback, , _ptsz, 5000, command_on<cu::HostFunction, void*, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWaitValue32, _v2, _ptsz, 11070,
                          command_on<cu::Pointer, std::uint32_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWaitValue64, _v2, _ptsz, 11070,
                          command_on<cu::Pointer, std::uint64_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWriteValue32, _v2, _ptsz, 11070,
                          command_on<cu::Pointer, std::uint32_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWriteValue64, _v2, _ptsz, 11070,
                          command_on<cu::Pointer, std::uint64_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamBatchMemOp, _v2, _ptsz, 11070, command_on<unsigned, void*, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemPrefetchAsync, , _ptsz, 8000,
                          CommandAfter<cu::Pointer, std::size_t, cu::Device>::on);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemPrefetchAsync, _v2, _ptsz, 12020,
                          CommandAfter<cu::Pointer, std::size_t, cu::Location, unsigned>::on);

PLIMSOLL_CUDA_STREAM_HOOK(cuEventRecord, , _ptsz, 2000, record_on<>);
PLIMSOLL_CUDA_STREAM_HOOK(cuEventRecordWithFlags, , _ptsz, 11010, record_on<unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWaitEvent, , _ptsz, 3020,
                          [](const Next& next, cu::Handle stream, cu::Handle event, unsigned) {
                            return tracker().order_after(next, stream, event);
                          });

PLIMSOLL_CUDA_STREAM_HOOK(cuStreamSynchronize, , _ptsz, 2000, await_stream);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamQuery, , _ptsz, 2000, await_stream);
PLIMSOLL_CUDA_HOOK(cuEventSynchronize, , 2000, await_event);
PLIMSOLL_CUDA_HOOK(cuEventQuery, , 2000, await_event);
PLIMSOLL_CUDA_HOOK(cuCtxSynchronize, , 2000,
                   [](const Next& next) { return tracker().wait_for_context(next, nullptr); });
PLIMSOLL_CUDA_HOOK(cuCtxSynchronize, _v2, 13000, [](const Next& next, cu::Handle context) {
  return tracker().wait_for_context(next, context);
});

PLIMSOLL_CUDA_STREAM_HOOK(cuStreamBeginCapture, _v2, _ptsz, 10010, begin_capture_on<int>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamBeginCaptureToGraph, , _ptsz, 12030,
                          begin_capture_on<cu::Handle, const cu::Handle*, const void*, std::size_t, int>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamEndCapture, , _ptsz, 10000,
                          [](const Next& next, cu::Handle stream, cu::Handle* graph) {
                            return tracker().end_capture(next, stream, graph);
                          });

}  // namespace plimsoll::inject::cuda

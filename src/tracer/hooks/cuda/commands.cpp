// CUDA's launches and other commands, the order between streams, and waits.

#include "tracer/hooks/cuda/hooks.hpp"
#include "tracer/hooks/cuda/paging/submissions.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// A launch takes a function of one context or a kernel of a library, and each query refuses the other kind.
const char* name_of_kernel(const void* kernel) {
  auto* handle = const_cast<cu::Handle>(kernel);
  const char* name = nullptr;
  const bool is_known =
      real::function_name(&name, handle) == cu::success || real::kernel_name(&name, handle) == cu::success;
  return is_known ? name : nullptr;
}

Status launch_kernel(const Next& next, cu::Handle handle, const KernelArguments& arguments) {
  const auto submit = [&] { return tracker().launch(next, handle, arguments.kernel, name_of_kernel); };
  if (!is_shown_to_pagers(next, handle)) return submit();
  Words words;
  add_words(words, arguments);
  return show_and_submit(next, handle, {detail::address_of(arguments.kernel), {words.data(), words.size()}},
                         std::cref(submit));
}

/// A cooperative launch has no `extra`.
template <class... Extra>
struct GridLaunch {
  static Status call(const Next& next, cu::Handle kernel, unsigned /*grid_x*/, unsigned /*grid_y*/,
                     unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/,
                     unsigned /*shared_bytes*/, cu::Handle stream, void** each, Extra... extra) {
    return launch_kernel(next, stream, {kernel, each, extra...});
  }
};

}  // namespace

PLIMSOLL_CUDA_STREAM_HOOK(cuLaunchKernel, , _ptsz, 4000, GridLaunch<void**>::call);
PLIMSOLL_CUDA_STREAM_HOOK(cuLaunchCooperativeKernel, , _ptsz, 9000, GridLaunch<>::call);
PLIMSOLL_CUDA_STREAM_HOOK(cuLaunchKernelEx, , _ptsz, 11060,
                          [](const Next& next, const cu::LaunchConfig* config, cu::Handle kernel, void** each,
                             void** extra) {
                            if (config == nullptr) return next();
                            return launch_kernel(next, config->stream, {kernel, each, extra});
                          });
PLIMSOLL_CUDA_HOOK(cuLaunch, , 2000, [](const Next& next, cu::Handle kernel) {
  return launch_kernel(next, nullptr, {kernel});
});
PLIMSOLL_CUDA_HOOK(cuLaunchGrid, , 2000, [](const Next& next, cu::Handle kernel, int, int) {
  return launch_kernel(next, nullptr, {kernel});
});
PLIMSOLL_CUDA_HOOK(cuLaunchGridAsync, , 2000,
                   [](const Next& next, cu::Handle kernel, int, int, cu::Handle stream) {
                     return launch_kernel(next, stream, {kernel});
                   });
PLIMSOLL_CUDA_HOOK(cuLaunchCooperativeKernelMultiDevice, , 9000,
                   [](const Next& next, void*, unsigned, unsigned) { return next(); });
PLIMSOLL_CUDA_STREAM_HOOK(cuMemBatchDecompressAsync, , _ptsz, 12060,
                          On::Command<void*, std::size_t, unsigned, std::size_t*>::async);
PLIMSOLL_CUDA_STREAM_HOOK(cuLaunchHostFunc, , _ptsz, 10000, On::stream_first<cu::HostFunction, void*>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamAddCallback, , _ptsz, 5000,
                          On::stream_first<cu::HostFunction, void*, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWaitValue32, , _ptsz, 8000,
                          On::stream_first<cu::Pointer, std::uint32_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWaitValue64, , _ptsz, 9000,
                          On::stream_first<cu::Pointer, std::uint64_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWriteValue32, , _ptsz, 8000,
                          On::stream_first<cu::Pointer, std::uint32_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWriteValue64, , _ptsz, 9000,
                          On::stream_first<cu::Pointer, std::uint64_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamBatchMemOp, , _ptsz, 8000, On::stream_first<unsigned, void*, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWaitValue32, _v2, _ptsz, 11070,
                          On::stream_first<cu::Pointer, std::uint32_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWaitValue64, _v2, _ptsz, 11070,
                          On::stream_first<cu::Pointer, std::uint64_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWriteValue32, _v2, _ptsz, 11070,
                          On::stream_first<cu::Pointer, std::uint32_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWriteValue64, _v2, _ptsz, 11070,
                          On::stream_first<cu::Pointer, std::uint64_t, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamBatchMemOp, _v2, _ptsz, 11070, On::stream_first<unsigned, void*, unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemPrefetchAsync, , _ptsz, 8000,
                          On::Command<cu::Pointer, std::size_t, cu::Device>::async);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemPrefetchAsync, _v2, _ptsz, 12020,
                          On::Command<cu::Pointer, std::size_t, cu::Location, unsigned>::async);

PLIMSOLL_CUDA_STREAM_HOOK(cuEventRecord, , _ptsz, 2000, On::record_event<>);
PLIMSOLL_CUDA_STREAM_HOOK(cuEventRecordWithFlags, , _ptsz, 11010, On::record_event<unsigned>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamWaitEvent, , _ptsz, 3020, On::order_after);

PLIMSOLL_CUDA_STREAM_HOOK(cuStreamSynchronize, , _ptsz, 2000, On::wait_for_stream);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamQuery, , _ptsz, 2000, On::wait_for_stream);
PLIMSOLL_CUDA_HOOK(cuEventSynchronize, , 2000, On::wait_for_event);
PLIMSOLL_CUDA_HOOK(cuEventQuery, , 2000, On::wait_for_event);
PLIMSOLL_CUDA_HOOK(cuCtxSynchronize, , 2000, On::wait_for_context);
PLIMSOLL_CUDA_HOOK(cuCtxSynchronize, _v2, 13000, [](const Next& next, cu::Handle context) {
  return tracker().wait_for_context(next, context);
});

PLIMSOLL_CUDA_STREAM_HOOK(cuStreamBeginCapture, , _ptsz, 10000, On::begin_capture<>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamBeginCapture, _v2, _ptsz, 10010, On::begin_capture<int>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamBeginCaptureToGraph, , _ptsz, 12030,
                          On::begin_capture<cu::Handle, const cu::Handle*, const void*, std::size_t, int>);
PLIMSOLL_CUDA_STREAM_HOOK(cuStreamEndCapture, , _ptsz, 10000, On::end_capture);

}  // namespace plimsoll::tracer::cuda

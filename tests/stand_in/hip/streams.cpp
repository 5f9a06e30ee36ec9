#include <hip/hip_version.h>

#include "stand_in/hip/runtime.hpp"

using namespace plimsoll::test;

namespace {

/// The state's lock guards it.
std::set<Stream*>& blocking_streams() {
  static auto* const streams = new std::set<Stream*>;
  return *streams;
}

}  // namespace

void plimsoll::test::wait_for_blocking_streams() {
  auto& context = *static_cast<Context*>(context_for(current_device()));
  StateLock lock{state().mutex};
  std::vector ends{context.gpu.end_of(context.legacy.queue)};
  for (const Stream* stream : blocking_streams()) {
    if (stream->context == &context) ends.push_back(context.gpu.end_of(stream->queue));
  }
  lock.unlock();
  for (const SimulatedGpu::Point& end : ends) context.gpu.run_to(end);
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  const hipError_t error = as_cuda_into(stream, cuStreamCreate, flags);
  const StateLock lock{state().mutex};
  if (error == hipSuccess && flags != hipStreamNonBlocking) blocking_streams().insert(&stream_of(*stream));
  return error;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  std::ignore = as_cuda(cuStreamSynchronize, twin_of(stream));
  entry([&] { blocking_streams().erase(&stream_of(stream)); });
  return as_cuda(cuStreamDestroy_v2, twin_of(stream));
}

/// Unlike CUDA's, it answers during a capture too.
extern "C" [[gnu::visibility("default")]] hipError_t hipStreamGetId(hipStream_t stream,
                                                                    unsigned long long* id) {
  cuCtxSetCurrent(context_for(current_device()));
  return noted(entry([&] {
    const Stream& known = stream_of(twin_of(stream));
    *id = (2 * SimulatedGpu::id_of(*known.queue)) + static_cast<unsigned>(device_of(*known.context));
  }));
}

int hipGetStreamDeviceId(hipStream_t stream) {
  cu::Handle context = nullptr;
  return as_cuda(cuStreamGetCtx, twin_of(stream), &context) == hipSuccess
             ? device_of(*static_cast<Context*>(context))
             : -1;
}

hipError_t hipStreamQuery(hipStream_t stream) { return as_cuda(cuStreamQuery, twin_of(stream)); }
hipError_t hipStreamSynchronize(hipStream_t stream) { return as_cuda(cuStreamSynchronize, twin_of(stream)); }

hipError_t hipStreamWaitValue32(hipStream_t stream, void* word, uint32_t value, unsigned flags,
                                uint32_t mask) {
  if (mask != UINT32_MAX) return noted(hipErrorInvalidValue);
  return as_cuda(cuStreamWaitValue32_v2, twin_of(stream), plimsoll::detail::address_of(word), value, flags);
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* data,
                                unsigned flags) {
  if (flags != 0) return noted(hipErrorInvalidValue);
  using Call = std::function<void()>;
  auto call = std::make_unique<Call>([=] { callback(stream, hipSuccess, data); });
  const cu::HostFunction run = [](void* owned) { (*std::unique_ptr<Call>{static_cast<Call*>(owned)})(); };
  return as_cuda(cuLaunchHostFunc, twin_of(stream), run, call.release());
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  return as_cuda(cuStreamIsCapturing, twin_of(stream), reinterpret_cast<int*>(status));
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, hipStreamCaptureStatus* status,
                                      unsigned long long* id, hipGraph_t* graph,
                                      const hipGraphNode_t** /*dependencies*/, size_t* /*dependency_count*/) {
  return as_cuda(cuStreamGetCaptureInfo_v2, twin_of(stream), reinterpret_cast<int*>(status),
                 reinterpret_cast<std::uint64_t*>(id), reinterpret_cast<cu::Handle*>(graph), nullptr,
                 nullptr);
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return as_cuda(cuThreadExchangeStreamCaptureMode, reinterpret_cast<int*>(mode));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return as_cuda(cuStreamBeginCapture_v2, twin_of(stream), mode);
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return as_cuda(cuStreamEndCapture, twin_of(stream), reinterpret_cast<cu::Handle*>(graph));
}
hipError_t hipGraphDestroy(hipGraph_t graph) { return as_cuda(cuGraphDestroy, graph); }

#if HIP_VERSION_MAJOR >= 6
hipError_t hipUserObjectCreate(hipUserObject_t* object, void* data, hipHostFn_t destroy, unsigned references,
                               unsigned flags) {
  return as_cuda_into(object, cuUserObjectCreate, data, destroy, references, flags);
}
hipError_t hipUserObjectRelease(hipUserObject_t object, unsigned references) {
  return as_cuda(cuUserObjectRelease, object, references);
}
hipError_t hipGraphRetainUserObject(hipGraph_t graph, hipUserObject_t object, unsigned references,
                                    unsigned flags) {
  return as_cuda(cuGraphRetainUserObject, graph, object, references, flags);
}
#endif

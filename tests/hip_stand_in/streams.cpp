#include "hip_stand_in/runtime.hpp"

using namespace plimsoll::test;

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return as_cuda_into(stream, cuStreamCreate, flags);
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  std::ignore = as_cuda(cuStreamSynchronize, twin_of(stream));  // HIP may wait here.
  return as_cuda(cuStreamDestroy_v2, twin_of(stream));
}

int hipGetStreamDeviceId(hipStream_t stream) {
  cu::Handle context = nullptr;
  return as_cuda(cuStreamGetCtx, twin_of(stream), &context) == hipSuccess
             ? device_of(*static_cast<Context*>(context))
             : -1;
}

hipError_t hipStreamQuery(hipStream_t stream) { return as_cuda(cuStreamQuery, twin_of(stream)); }
hipError_t hipStreamSynchronize(hipStream_t stream) { return as_cuda(cuStreamSynchronize, twin_of(stream)); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  return as_cuda(cuStreamWaitEvent, twin_of(stream), event, flags);
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* data,
                                unsigned flags) {
  if (flags != 0) return noted(hipErrorInvalidValue);
  using Call = std::function<void()>;
  auto call = std::make_unique<Call>([=] { callback(stream, hipSuccess, data); });
  const cu::HostFunction run = [](void* owned) { (*std::unique_ptr<Call>{static_cast<Call*>(owned)})(); };
  return as_cuda(cuLaunchHostFunc, twin_of(stream), run, call.release());
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return as_cuda_into(event, cuEventCreate, flags);
}
hipError_t hipEventDestroy(hipEvent_t event) { return as_cuda(cuEventDestroy_v2, event); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return as_cuda(cuEventRecord, event, twin_of(stream));
}
hipError_t hipEventQuery(hipEvent_t event) { return as_cuda(cuEventQuery, event); }
hipError_t hipEventSynchronize(hipEvent_t event) { return as_cuda(cuEventSynchronize, event); }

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

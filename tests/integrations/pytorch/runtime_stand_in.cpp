// As much of CUDA's runtime as c10, its own allocator and Plimsoll's call. The real one cannot run on the
// stand-in driver.

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace {

thread_local int current_ordinal = 0;

CUcontext context_of(int ordinal) {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, ordinal);
  return context;
}

/// The two lists of errors agree on all that the stand-in returns.
template <class... Parameters, class... Arguments>
cudaError_t in_context(CUresult (*function)(Parameters...), Arguments... arguments) {
  cuCtxSetCurrent(context_of(current_ordinal));
  return static_cast<cudaError_t>(function(arguments...));
}

CUdeviceptr on_device(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#define PLIMSOLL_RUNTIME extern "C" [[gnu::visibility("default")]] cudaError_t

PLIMSOLL_RUNTIME cudaGetLastError() { return cudaSuccess; }
PLIMSOLL_RUNTIME cudaGetDeviceCount(int* count) {
  cuInit(0);
  return static_cast<cudaError_t>(cuDeviceGetCount(count));
}
PLIMSOLL_RUNTIME cudaGetDevice(int* ordinal) {
  *ordinal = current_ordinal;
  return cudaSuccess;
}
PLIMSOLL_RUNTIME cudaSetDevice(int ordinal) {
  current_ordinal = ordinal;
  return cudaSuccess;
}
PLIMSOLL_RUNTIME cudaDeviceSynchronize() { return in_context(cuCtxSynchronize); }
PLIMSOLL_RUNTIME cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  *properties = {};
  return in_context(cuDeviceTotalMem, &properties->totalGlobalMem, ordinal);
}
PLIMSOLL_RUNTIME cudaMemGetInfo(size_t* free, size_t* total) { return in_context(cuMemGetInfo, free, total); }
PLIMSOLL_RUNTIME cudaMalloc(void** pointer, size_t bytes) {
  return in_context(cuMemAlloc, reinterpret_cast<CUdeviceptr*>(pointer), bytes);
}
PLIMSOLL_RUNTIME cudaFree(void* pointer) { return in_context(cuMemFree, on_device(pointer)); }
PLIMSOLL_RUNTIME cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -1;
  return cudaSuccess;
}
PLIMSOLL_RUNTIME cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return in_context(cuStreamCreate, stream, flags);
}
PLIMSOLL_RUNTIME cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return in_context(cuStreamIsCapturing, stream, reinterpret_cast<CUstreamCaptureStatus*>(status));
}
PLIMSOLL_RUNTIME cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return in_context(cuThreadExchangeStreamCaptureMode, reinterpret_cast<CUstreamCaptureMode*>(mode));
}
PLIMSOLL_RUNTIME cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return in_context(cuEventCreate, event, flags);
}
PLIMSOLL_RUNTIME cudaEventDestroy(cudaEvent_t event) { return in_context(cuEventDestroy, event); }
PLIMSOLL_RUNTIME cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return in_context(cuEventRecord, event, stream);
}
PLIMSOLL_RUNTIME cudaEventQuery(cudaEvent_t event) { return in_context(cuEventQuery, event); }
PLIMSOLL_RUNTIME cudaEventSynchronize(cudaEvent_t event) { return in_context(cuEventSynchronize, event); }
PLIMSOLL_RUNTIME cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return in_context(cuMemsetD8Async, on_device(to), static_cast<unsigned char>(value), bytes, stream);
}
PLIMSOLL_RUNTIME cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                                 cudaStream_t stream) {
  return in_context(cuMemcpyAsync, on_device(to), on_device(from), bytes, stream);
}
PLIMSOLL_RUNTIME cudaMemcpyPeerAsync(void* to, int to_ordinal, const void* from, int from_ordinal,
                                     size_t bytes, cudaStream_t stream) {
  return in_context(cuMemcpyPeerAsync, on_device(to), context_of(to_ordinal), on_device(from),
                    context_of(from_ordinal), bytes, stream);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

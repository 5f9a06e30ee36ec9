// What unmodified programs call, and Plimsoll's driver does not. A kernel's stub is its name here.

#include "stand_in/hip/runtime.hpp"

using namespace plimsoll::test;

extern "C" [[gnu::visibility("default")]] std::size_t hipStandInMostUnfinished() {
  const StateLock lock{state().mutex};
  return state().counts.most_unfinished_kernels;
}

/// Stands for a way to begin a capture that the tracer does not know, such as a later release may bring.
extern "C" [[gnu::visibility("default")]] hipError_t hipStandInBeginCapture(hipStream_t stream) {
  return as_cuda(cuStreamBeginCapture_v2, twin_of(stream), capture_mode_global);
}

hipError_t hipLaunchKernel(const void* /*stub*/, dim3 grid, dim3 /*block*/, void** /*arguments*/,
                           size_t /*shared_bytes*/, hipStream_t stream) {
  cuCtxSetCurrent(context_for(current_device()));
  return noted(entry([&] {
    require(grid.x != 0);
    launch_idle_kernel(stream_of(twin_of(stream)));
  }));
}

const char* hipKernelNameRefByPtr(const void* stub, hipStream_t /*stream*/) {
  return static_cast<const char*>(stub);
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  const cu::Pointer target = plimsoll::detail::address_of(to);
  return kind == hipMemcpyDeviceToDevice
             ? as_cuda(cuMemcpyDtoD_v2, target, plimsoll::detail::address_of(from), bytes)
             : as_cuda(cuMemcpyHtoD_v2, target, from, bytes);
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  *properties = {};
  return noted(cuDeviceTotalMem_v2(&properties->totalGlobalMem, device));
}

hipError_t hipDeviceReset() { return as_cuda(cuDevicePrimaryCtxReset_v2, current_device()); }

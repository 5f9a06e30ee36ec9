#include <hip/hip_version.h>

#include <cstdio>

#include "stand_in/hip/runtime.hpp"

using namespace plimsoll::test;

namespace {
thread_local hipError_t last_error = hipSuccess;
}  // namespace

int& plimsoll::test::current_device() {
  thread_local int device = 0;
  return device;
}

hipError_t plimsoll::test::noted(cu::Result result) {
  if (result != cu::success) last_error = static_cast<hipError_t>(result);
  return static_cast<hipError_t>(result);
}

cu::Handle plimsoll::test::context_for(int device) {
  cu::Handle context = nullptr;
  cuDevicePrimaryCtxRetain(&context, device);
  return context;
}

extern "C" [[gnu::visibility("default")]] SimulatedGpu* hipStandInGpu() {
  return &state().contexts.front().gpu;
}

hipError_t hipInit(unsigned flags) {
  for (Context& context : state().contexts) context.gpu.allow_aliases(false);
  return noted(cuInit(flags));
}

hipError_t hipRuntimeGetVersion(int* version) {
  *version = HIP_VERSION;
  return hipSuccess;
}

hipError_t hipPeekAtLastError() { return last_error; }
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
const char* hipGetErrorName(hipError_t error) {
  return error == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipErrorUnknown";
}
const char* hipGetErrorString(hipError_t error) {
  return error == hipErrorOutOfMemory ? "out of memory" : "unknown error";
}

hipError_t hipGetDeviceCount(int* count) { return noted(cuDeviceGetCount(count)); }
hipError_t hipDeviceGet(hipDevice_t* device, int ordinal) { return noted(cuDeviceGet(device, ordinal)); }
hipError_t hipDeviceGetName(char* name, int length, hipDevice_t device) {
  return noted(cuDeviceGetName(name, length, device));
}
/// Neither card has a serial number.
hipError_t hipDeviceGetUuid(hipUUID* uuid, hipDevice_t /*device*/) {
  *uuid = {{'X', 'X'}};
  return hipSuccess;
}
/// They differ only in their domain, as the processors of one MI300A node do.
hipError_t hipDeviceGetPCIBusId(char* text, int length, int device) {
  std::snprintf(text, static_cast<std::size_t>(length), "%04x:c1:00.0", static_cast<unsigned>(device));
  return hipSuccess;
}
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t device) {
  return noted(cuDeviceTotalMem_v2(bytes, device));
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int /*device*/) {
  switch (attribute) {
    case hipDeviceAttributeMaxPitch: *value = max_pitch_bytes; break;
    case hipDeviceAttributeCanMapHostMemory:
    case hipDeviceAttributeManagedMemory:
    case hipDeviceAttributeConcurrentManagedAccess: *value = 1; break;
    case hipDeviceAttributeIntegrated:
    case hipDeviceAttributePageableMemoryAccess:
    case hipDeviceAttributePageableMemoryAccessUsesHostPageTables: *value = 0; break;
    default: return noted(hipErrorInvalidValue);
  }
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = current_device();
  return hipSuccess;
}

hipError_t hipSetDevice(int device) { return noted(cuDeviceGet(&current_device(), device)); }
hipError_t hipDeviceSynchronize() { return as_cuda(cuCtxSynchronize); }
hipError_t hipDeviceCanAccessPeer(int* is_possible, int device, int peer) {
  return noted(cuDeviceCanAccessPeer(is_possible, device, peer));
}
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  return as_cuda(cuCtxEnablePeerAccess, context_for(peer), flags);
}

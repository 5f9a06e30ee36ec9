#include <bit>

#include "stand_in/hip/runtime.hpp"

using namespace plimsoll::test;
using plimsoll::detail::address_of;

namespace {

/// Fills and copies look at the mapping or allocation in which they start, and must end in it.
bool stays_in_its_object(const void* pointer, size_t bytes) {
  const StateLock lock{state().mutex};
  const Region* region = region_at(address_of(pointer));
  return region == nullptr || address_of(pointer) + bytes <= region->range.end();
}

}  // namespace

hipError_t hipMemGetInfo(size_t* free, size_t* total) { return as_cuda(cuMemGetInfo_v2, free, total); }

hipError_t hipMalloc(void** pointer, size_t bytes) { return as_cuda_into(pointer, cuMemAlloc_v2, bytes); }
hipError_t hipFree(void* pointer) { return as_cuda(cuMemFree_v2, address_of(pointer)); }
hipError_t hipHostMalloc(void** pointer, size_t bytes, unsigned flags) {
  return as_cuda(cuMemHostAlloc, pointer, bytes, flags);
}
hipError_t hipHostFree(void* pointer) { return as_cuda(cuMemFreeHost, pointer); }
hipError_t hipHostRegister(void* pointer, size_t bytes, unsigned flags) {
  return as_cuda(cuMemHostRegister_v2, pointer, bytes, flags);
}
hipError_t hipHostUnregister(void* pointer) { return as_cuda(cuMemHostUnregister, pointer); }
hipError_t hipHostGetDevicePointer(void** on_device, void* pointer, unsigned flags) {
  return as_cuda_into(on_device, cuMemHostGetDevicePointer_v2, pointer, flags);
}
hipError_t hipMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  return as_cuda_into(pointer, cuMemAllocManaged, bytes, flags);
}
hipError_t hipMemAdvise(const void* pointer, size_t bytes, hipMemoryAdvise advice, int device) {
  return as_cuda(cuMemAdvise, address_of(pointer), bytes, advice, device);
}
hipError_t hipMemPrefetchAsync(const void* pointer, size_t bytes, int device, hipStream_t stream) {
  return as_cuda(cuMemPrefetchAsync, address_of(pointer), bytes, device, twin_of(stream));
}
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t* handle, void* pointer) {
  return as_cuda_into(handle, cuIpcGetMemHandle, address_of(pointer));
}

hipError_t hipIpcOpenMemHandle(void** pointer, hipIpcMemHandle_t handle, unsigned flags) {
  if (flags != hipIpcMemLazyEnablePeerAccess) return noted(hipErrorInvalidValue);
  return as_cuda_into(pointer, cuIpcOpenMemHandle_v2, std::bit_cast<cu::IpcHandle>(handle),
                      cu::ipc_lazy_peer_access);
}

hipError_t hipIpcCloseMemHandle(void* pointer) { return as_cuda(cuIpcCloseMemHandle, address_of(pointer)); }

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  return noted(entry([&] {
    const Region* region = region_at(address_of(pointer));
    require(region != nullptr);
    void* same = const_cast<void*>(pointer);
    // By position, as the first member's name depends on the release.
    *attributes = {region->is_on_host() ? hipMemoryTypeHost : hipMemoryTypeDevice,
                   device_of(*region->owner),
                   same,
                   region->is_on_host() ? same : nullptr,
                   region->kind == Region::Kind::managed ? 1 : 0,
                   0};
  }));
}

hipError_t hipMemsetD8Async(hipDeviceptr_t pointer, unsigned char value, size_t bytes, hipStream_t stream) {
  if (!stays_in_its_object(pointer, bytes)) return noted(hipErrorInvalidValue);
  return as_cuda(cuMemsetD8Async, address_of(pointer), value, bytes, twin_of(stream));
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  if (kind != hipMemcpyDefault) return noted(hipErrorInvalidMemcpyDirection);
  if (!stays_in_its_object(to, bytes) || !stays_in_its_object(from, bytes))
    return noted(hipErrorInvalidValue);
  return as_cuda(cuMemcpyAsync, address_of(to), address_of(from), bytes, twin_of(stream));
}

hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t bytes,
                            size_t count, hipMemcpyKind kind, hipStream_t stream) {
  if (kind != hipMemcpyDefault) return noted(hipErrorInvalidMemcpyDirection);
  if (!stays_in_its_object(to, ((count - 1) * to_pitch) + bytes) ||
      !stays_in_its_object(from, ((count - 1) * from_pitch) + bytes)) {
    return noted(hipErrorInvalidValue);
  }
  const cu::Copy2D rows{{.device = address_of(from), .pitch = from_pitch},
                        {.device = address_of(to), .pitch = to_pitch},
                        bytes,
                        count};
  return as_cuda(cuMemcpy2DAsync_v2, &rows, twin_of(stream));
}

hipError_t hipMemcpyPeerAsync(void* to, int target, const void* from, int source, size_t bytes,
                              hipStream_t stream) {
  if (!stays_in_its_object(to, bytes) || !stays_in_its_object(from, bytes))
    return noted(hipErrorInvalidValue);
  return as_cuda(cuMemcpyPeerAsync, address_of(to), context_for(target), address_of(from),
                 context_for(source), bytes, twin_of(stream));
}

#include <bit>

#include "hip_stand_in/runtime.hpp"

using namespace plimsoll::test;
using plimsoll::detail::address_of;

namespace {

bool is_valid(const hipMemAllocationProp& properties) {
  return properties.type == hipMemAllocationTypePinned &&
         properties.location.type == hipMemLocationTypeDevice;
}

bool is_one_mapping(void* pointer, size_t bytes) {
  return entry([&] {
           const Region& mapping = region_of(address_of(pointer), Region::Kind::mapping);
           if (mapping.range.bytes == bytes) return;
           mapping.owner->gpu.violate("one call covers several mappings");
           throw Failure{invalid_value};
         }) == cu::success;
}

}  // namespace

hipError_t hipMemGetInfo(size_t* free, size_t* total) { return as_cuda(cuMemGetInfo_v2, free, total); }

hipError_t hipMemGetAllocationGranularity(size_t* bytes, const hipMemAllocationProp* properties,
                                          hipMemAllocationGranularity_flags /*option*/) {
  *bytes = 4096;
  return noted(is_valid(*properties) ? hipSuccess : hipErrorInvalidValue);
}

hipError_t hipMemAddressReserve(void** pointer, size_t bytes, size_t alignment, void* hint,
                                unsigned long long flags) {
  return as_cuda_into(pointer, cuMemAddressReserve, bytes, alignment, address_of(hint), flags);
}

hipError_t hipMemAddressFree(void* pointer, size_t bytes) {
  return as_cuda(cuMemAddressFree, address_of(pointer), bytes);
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* page, size_t bytes,
                        const hipMemAllocationProp* properties, unsigned long long flags) {
  if (!is_valid(*properties)) return noted(hipErrorInvalidValue);
  const cu::AllocationProperties twin{.location = {cu::location_device, properties->location.id}};
  return as_cuda_into(page, cuMemCreate, bytes, &twin, flags);
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t page) {
  return as_cuda(cuMemRelease, address_of(page));
}

hipError_t hipMemMap(void* pointer, size_t bytes, size_t offset, hipMemGenericAllocationHandle_t page,
                     unsigned long long flags) {
  return as_cuda(cuMemMap, address_of(pointer), bytes, offset, address_of(page), flags);
}

hipError_t hipMemUnmap(void* pointer, size_t bytes) {
  return is_one_mapping(pointer, bytes) ? as_cuda(cuMemUnmap, address_of(pointer), bytes)
                                        : noted(hipErrorInvalidValue);
}

hipError_t hipMemSetAccess(void* pointer, size_t bytes, const hipMemAccessDesc* users, size_t count) {
  if (!is_one_mapping(pointer, bytes)) return noted(hipErrorInvalidValue);
  std::vector<cu::AccessDescription> twins;
  for (const hipMemAccessDesc& user : std::span{users, count})
    twins.push_back({{user.location.type, user.location.id}, user.flags});
  return as_cuda(cuMemSetAccess, address_of(pointer), bytes, twins.data(), count);
}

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
  return as_cuda(cuMemsetD8Async, address_of(pointer), value, bytes, twin_of(stream));
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  if (kind != hipMemcpyDefault) return noted(hipErrorInvalidMemcpyDirection);
  return as_cuda(cuMemcpyAsync, address_of(to), address_of(from), bytes, twin_of(stream));
}

hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t bytes,
                            size_t count, hipMemcpyKind kind, hipStream_t stream) {
  if (kind != hipMemcpyDefault) return noted(hipErrorInvalidMemcpyDirection);
  const cu::Copy2D rows{{.device = address_of(from), .pitch = from_pitch},
                        {.device = address_of(to), .pitch = to_pitch},
                        bytes,
                        count};
  return as_cuda(cuMemcpy2DAsync_v2, &rows, twin_of(stream));
}

hipError_t hipMemcpyPeerAsync(void* to, int target, const void* from, int source, size_t bytes,
                              hipStream_t stream) {
  return as_cuda(cuMemcpyPeerAsync, address_of(to), context_for(target), address_of(from),
                 context_for(source), bytes, twin_of(stream));
}

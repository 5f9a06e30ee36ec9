#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// The part of the CUDA driver's binary interface that Plimsoll uses, declared here so that it builds
/// without the toolkit. tests/support/abi/cuda_abi_test.cpp holds it against cuda.h.
namespace plimsoll::detail::cu {

using Result = int;
using Device = int;
using Pointer = std::uint64_t;
/// A context, stream, event, graph, user object, module or kernel.
using Handle = void*;
using HostFunction = void (*)(void*);
using Uuid = std::array<unsigned char, 16>;
using IpcHandle = std::array<unsigned char, 64>;

/// The smallest page of CUDA's devices, unless the driver names another.
constexpr std::size_t page_bytes = std::size_t{2} << 20U;
/// CUDA's stream-ordered pools grow by multiples of this.
constexpr std::size_t pool_step_bytes = std::size_t{32} << 20U;

constexpr Result success = 0;
constexpr Result invalid_value = 1;
constexpr Result out_of_memory = 2;
constexpr Result deinitialized = 4;
constexpr Result stub_library = 34;
constexpr Result no_device = 100;
constexpr Result invalid_context = 201;
constexpr Result not_ready = 600;
constexpr Result peer_access_already_enabled = 704;
constexpr Result context_is_destroyed = 709;
constexpr Result capture_implicit = 906;

constexpr std::uintptr_t legacy_stream = 1;
constexpr std::uintptr_t per_thread_stream = 2;

constexpr Device host_device = -1;

constexpr int attribute_max_pitch = 11;
constexpr int attribute_integrated = 18;
constexpr int attribute_maps_host_memory = 19;
constexpr int attribute_managed_memory = 83;
constexpr int attribute_pageable_access = 88;
constexpr int attribute_concurrent_managed_access = 89;
constexpr int attribute_host_page_tables = 100;
constexpr int attribute_virtual_memory = 102;
constexpr int attribute_descriptor_export = 103;
constexpr int attribute_rdma_pages = 110;
constexpr int attribute_host_numa_id = 134;
constexpr int attribute_host_numa_virtual_memory = 141;

constexpr int pointer_memory_type = 2;
constexpr int pointer_on_device = 3;
constexpr int pointer_on_host = 4;
constexpr int pointer_is_managed = 8;
constexpr int pointer_device_ordinal = 9;

constexpr int advice_read_mostly = 1;
constexpr int advice_preferred_location = 3;
constexpr int advice_accessed_by = 5;

constexpr int allocation_pinned = 1;
constexpr int handle_type_descriptor = 1;
constexpr int location_device = 1;
constexpr int location_host_numa = 3;
constexpr int access_read_write = 3;
constexpr int granularity_minimum = 0;
constexpr int memory_type_host = 1;
constexpr int memory_type_device = 2;
constexpr int memory_type_unified = 4;
/// For allocating host memory and for registering it.
constexpr unsigned host_portable_and_mapped = 3;
constexpr unsigned attach_global = 1;
constexpr unsigned ipc_lazy_peer_access = 1;
constexpr unsigned wait_until_at_least = 0;
constexpr unsigned stream_non_blocking = 1;
constexpr unsigned event_disable_timing = 2;
constexpr int capture_status_none = 0;
constexpr int capture_status_active = 1;
constexpr int capture_mode_relaxed = 2;
constexpr unsigned user_object_no_destructor_sync = 1;
constexpr unsigned graph_user_object_move = 1;

struct Location {
  int type = 0;
  int id = 0;
};

struct AllocationProperties {
  int type = allocation_pinned;
  int handle_types = 0;
  Location location;
  void* windows_metadata = nullptr;
  std::array<std::uint8_t, 8> flags{};
};

struct AccessDescription {
  Location location;
  int flags = access_read_write;
};

struct CopySide {
  std::size_t x_bytes = 0;
  std::size_t y = 0;
  int memory_type = memory_type_unified;
  void* host = nullptr;
  Pointer device = 0;
  Handle array = nullptr;
  std::size_t pitch = 0;
};

struct Copy2D {
  CopySide from;
  CopySide to;
  std::size_t width_bytes = 0;
  std::size_t height = 0;
};

}  // namespace plimsoll::detail::cu

// X(member of CudaFunctions, exported symbol, parameters). All return cu::Result and exist since CUDA 12.0.
#define PLIMSOLL_CUDA_FUNCTIONS(X)                                                                           \
  X(init, cuInit, (unsigned))                                                                                \
  X(error_name, cuGetErrorName, (cu::Result, const char**))                                                  \
  X(error_string, cuGetErrorString, (cu::Result, const char**))                                              \
  X(device_count, cuDeviceGetCount, (int*))                                                                  \
  X(device_get, cuDeviceGet, (cu::Device*, int))                                                             \
  X(device_name, cuDeviceGetName, (char*, int, cu::Device))                                                  \
  X(device_uuid, cuDeviceGetUuid_v2, (cu::Uuid*, cu::Device))                                                \
  X(device_total, cuDeviceTotalMem_v2, (std::size_t*, cu::Device))                                           \
  X(device_attribute, cuDeviceGetAttribute, (int*, int, cu::Device))                                         \
  X(context_retain, cuDevicePrimaryCtxRetain, (cu::Handle*, cu::Device))                                     \
  X(context_id, cuCtxGetId, (cu::Handle, std::uint64_t*))                                                    \
  X(context_current, cuCtxGetCurrent, (cu::Handle*))                                                         \
  X(context_push, cuCtxPushCurrent_v2, (cu::Handle))                                                         \
  X(context_pop, cuCtxPopCurrent_v2, (cu::Handle*))                                                          \
  X(context_synchronize, cuCtxSynchronize, ())                                                               \
  X(can_access_peer, cuDeviceCanAccessPeer, (int*, cu::Device, cu::Device))                                  \
  X(enable_peer, cuCtxEnablePeerAccess, (cu::Handle, unsigned))                                              \
  X(memory_info, cuMemGetInfo_v2, (std::size_t*, std::size_t*))                                              \
  X(granularity, cuMemGetAllocationGranularity, (std::size_t*, const cu::AllocationProperties*, int))        \
  X(address_reserve, cuMemAddressReserve,                                                                    \
    (cu::Pointer*, std::size_t, std::size_t, cu::Pointer, std::uint64_t))                                    \
  X(address_free, cuMemAddressFree, (cu::Pointer, std::size_t))                                              \
  X(page_create, cuMemCreate, (std::uint64_t*, std::size_t, const cu::AllocationProperties*, std::uint64_t)) \
  X(page_release, cuMemRelease, (std::uint64_t))                                                             \
  X(map, cuMemMap, (cu::Pointer, std::size_t, std::size_t, std::uint64_t, std::uint64_t))                    \
  X(unmap, cuMemUnmap, (cu::Pointer, std::size_t))                                                           \
  X(set_access, cuMemSetAccess, (cu::Pointer, std::size_t, const cu::AccessDescription*, std::size_t))       \
  X(allocate, cuMemAlloc_v2, (cu::Pointer*, std::size_t))                                                    \
  X(free, cuMemFree_v2, (cu::Pointer))                                                                       \
  X(host_allocate, cuMemHostAlloc, (void**, std::size_t, unsigned))                                          \
  X(host_free, cuMemFreeHost, (void*))                                                                       \
  X(host_register, cuMemHostRegister_v2, (void*, std::size_t, unsigned))                                     \
  X(host_unregister, cuMemHostUnregister, (void*))                                                           \
  X(host_device_pointer, cuMemHostGetDevicePointer_v2, (cu::Pointer*, void*, unsigned))                      \
  X(managed_allocate, cuMemAllocManaged, (cu::Pointer*, std::size_t, unsigned))                              \
  X(advise, cuMemAdvise, (cu::Pointer, std::size_t, int, cu::Device))                                        \
  X(prefetch, cuMemPrefetchAsync, (cu::Pointer, std::size_t, cu::Device, cu::Handle))                        \
  X(ipc_export, cuIpcGetMemHandle, (cu::IpcHandle*, cu::Pointer))                                            \
  X(ipc_open, cuIpcOpenMemHandle_v2, (cu::Pointer*, cu::IpcHandle, unsigned))                                \
  X(ipc_close, cuIpcCloseMemHandle, (cu::Pointer))                                                           \
  X(pointer_attributes, cuPointerGetAttributes, (unsigned, int*, void**, cu::Pointer))                       \
  X(stream_create, cuStreamCreate, (cu::Handle*, unsigned))                                                  \
  X(stream_destroy, cuStreamDestroy_v2, (cu::Handle))                                                        \
  X(stream_id, cuStreamGetId, (cu::Handle, std::uint64_t*))                                                  \
  X(stream_context, cuStreamGetCtx, (cu::Handle, cu::Handle*))                                               \
  X(stream_query, cuStreamQuery, (cu::Handle))                                                               \
  X(stream_synchronize, cuStreamSynchronize, (cu::Handle))                                                   \
  X(stream_wait, cuStreamWaitEvent, (cu::Handle, cu::Handle, unsigned))                                      \
  X(stream_wait_value, cuStreamWaitValue32_v2, (cu::Handle, cu::Pointer, std::uint32_t, unsigned))           \
  X(event_create, cuEventCreate, (cu::Handle*, unsigned))                                                    \
  X(event_destroy, cuEventDestroy_v2, (cu::Handle))                                                          \
  X(event_record, cuEventRecord, (cu::Handle, cu::Handle))                                                   \
  X(event_query, cuEventQuery, (cu::Handle))                                                                 \
  X(event_synchronize, cuEventSynchronize, (cu::Handle))                                                     \
  X(launch_host_function, cuLaunchHostFunc, (cu::Handle, cu::HostFunction, void*))                           \
  X(fill, cuMemsetD8Async, (cu::Pointer, unsigned char, std::size_t, cu::Handle))                            \
  X(copy, cuMemcpyAsync, (cu::Pointer, cu::Pointer, std::size_t, cu::Handle))                                \
  X(copy_2d, cuMemcpy2DAsync_v2, (const cu::Copy2D*, cu::Handle))                                            \
  X(copy_peer, cuMemcpyPeerAsync,                                                                            \
    (cu::Pointer, cu::Handle, cu::Pointer, cu::Handle, std::size_t, cu::Handle))                             \
  X(module_load, cuModuleLoadData, (cu::Handle*, const void*))                                               \
  X(module_kernel, cuModuleGetFunction, (cu::Handle*, cu::Handle, const char*))                              \
  X(launch_kernel, cuLaunchKernel,                                                                           \
    (cu::Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, cu::Handle, void**,   \
     void**))                                                                                                \
  X(is_capturing, cuStreamIsCapturing, (cu::Handle, int*))                                                   \
  X(capture_info, cuStreamGetCaptureInfo_v2,                                                                 \
    (cu::Handle, int*, std::uint64_t*, cu::Handle*, const cu::Handle**, std::size_t*))                       \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int*))                                        \
  X(user_object_create, cuUserObjectCreate, (cu::Handle*, void*, cu::HostFunction, unsigned, unsigned))      \
  X(user_object_release, cuUserObjectRelease, (cu::Handle, unsigned))                                        \
  X(graph_retain, cuGraphRetainUserObject, (cu::Handle, cu::Handle, unsigned, unsigned))

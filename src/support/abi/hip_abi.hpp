#pragma once

#include <array>
#include <cstdint>

#include "support/abi/cuda_abi.hpp"

/// Where HIP's binary interface differs from CUDA's. tests/support/abi/hip_abi_test.cpp holds this, and all
/// that is taken to be the same, against hip_runtime_api.h.
namespace plimsoll::detail::rocm {

inline constexpr std::array library_names{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"};

/// As hipRuntimeGetVersion counts.
constexpr int version_of(int major, int minor) { return (major * 10'000'000) + (minor * 100'000); }

constexpr cu::Result no_device = 100;
constexpr cu::Result invalid_device = 101;
/// What hipEventElapsedTime says of such an event.
constexpr cu::Result never_recorded = 400;
constexpr cu::Result capture_isolation = 905;

constexpr int attribute_maps_host_memory = 3;
constexpr int attribute_concurrent_managed_access = 9;
constexpr int attribute_integrated = 16;
constexpr int attribute_managed_memory = 24;
constexpr int attribute_max_pitch = 58;
constexpr int attribute_pageable_access = 65;
constexpr int attribute_host_page_tables = 66;
/// Early releases of HIP 5 do not know it.
constexpr int attribute_virtual_memory = 89;

constexpr int copy_by_address = 4;
/// From HIP 6 they are CUDA's.
constexpr int early_memory_type_host = 0;
constexpr int early_memory_type_device = 1;
constexpr unsigned early_ipc_lazy_peer_access = 0;

/// Later releases have CUDA's layout.
struct EarlyAllocationProperties {
  std::uint8_t compression = 0;
  cu::Location location;
  int handle_types = 0;
  int type = cu::allocation_pinned;
  std::uint16_t usage = 0;
  void* windows_metadata = nullptr;
};

struct PointerAttributes {
  int memory_type = 0;
  int device = 0;
  cu::Pointer on_device = 0;
  cu::Pointer on_host = 0;
  int is_managed = 0;
  unsigned flags = 0;
};

using StreamCallback = void (*)(cu::Handle stream, cu::Result status, void* data);

}  // namespace plimsoll::detail::rocm

// Functions with the parameters of CUDA's. X(member of CudaFunctions, exported symbol, position of the stream
// among the parameters or -1).
#define PLIMSOLL_HIP_ALIKE_FUNCTIONS(X)               \
  X(init, hipInit, -1)                                \
  X(device_count, hipGetDeviceCount, -1)              \
  X(device_get, hipDeviceGet, -1)                     \
  X(device_name, hipDeviceGetName, -1)                \
  X(device_total, hipDeviceTotalMem, -1)              \
  X(device_attribute, hipDeviceGetAttribute, -1)      \
  X(context_synchronize, hipDeviceSynchronize, -1)    \
  X(can_access_peer, hipDeviceCanAccessPeer, -1)      \
  X(memory_info, hipMemGetInfo, -1)                   \
  X(granularity, hipMemGetAllocationGranularity, -1)  \
  X(address_reserve, hipMemAddressReserve, -1)        \
  X(address_free, hipMemAddressFree, -1)              \
  X(page_create, hipMemCreate, -1)                    \
  X(page_release, hipMemRelease, -1)                  \
  X(map, hipMemMap, -1)                               \
  X(unmap, hipMemUnmap, -1)                           \
  X(set_access, hipMemSetAccess, -1)                  \
  X(allocate, hipMalloc, -1)                          \
  X(free, hipFree, -1)                                \
  X(host_allocate, hipHostMalloc, -1)                 \
  X(host_free, hipHostFree, -1)                       \
  X(host_register, hipHostRegister, -1)               \
  X(host_unregister, hipHostUnregister, -1)           \
  X(host_device_pointer, hipHostGetDevicePointer, -1) \
  X(managed_allocate, hipMallocManaged, -1)           \
  X(advise, hipMemAdvise, -1)                         \
  X(prefetch, hipMemPrefetchAsync, 3)                 \
  X(ipc_export, hipIpcGetMemHandle, -1)               \
  X(ipc_open, hipIpcOpenMemHandle, -1)                \
  X(ipc_close, hipIpcCloseMemHandle, -1)              \
  X(stream_create, hipStreamCreateWithFlags, -1)      \
  X(stream_destroy, hipStreamDestroy, 0)              \
  X(stream_query, hipStreamQuery, 0)                  \
  X(stream_synchronize, hipStreamSynchronize, 0)      \
  X(stream_wait, hipStreamWaitEvent, 0)               \
  X(event_create, hipEventCreateWithFlags, -1)        \
  X(event_destroy, hipEventDestroy, -1)               \
  X(event_record, hipEventRecord, 1)                  \
  X(event_query, hipEventQuery, -1)                   \
  X(event_synchronize, hipEventSynchronize, -1)       \
  X(fill, hipMemsetD8Async, 3)                        \
  X(is_capturing, hipStreamIsCapturing, 0)            \
  X(capture_info, hipStreamGetCaptureInfo_v2, 0)      \
  X(exchange_capture_mode, hipThreadExchangeStreamCaptureMode, -1)

// More of those, which exist from HIP 5.3.
#define PLIMSOLL_HIP_LATER_FUNCTIONS(X)            \
  X(launch_host_function, hipLaunchHostFunc, 0)    \
  X(user_object_create, hipUserObjectCreate, -1)   \
  X(user_object_release, hipUserObjectRelease, -1) \
  X(graph_retain, hipGraphRetainUserObject, -1)

// Functions without a twin in CUDA's driver. X(member of HipLibrary, exported symbol, type).
#define PLIMSOLL_HIP_OWN_FUNCTIONS(X)                                                                  \
  X(runtime_version, hipRuntimeGetVersion, cu::Result(int*))                                           \
  X(error_name, hipGetErrorName, const char*(cu::Result))                                              \
  X(error_string, hipGetErrorString, const char*(cu::Result))                                          \
  X(peek_error, hipPeekAtLastError, cu::Result())                                                      \
  X(take_error, hipGetLastError, cu::Result())                                                         \
  X(get_device, hipGetDevice, cu::Result(int*))                                                        \
  X(set_device, hipSetDevice, cu::Result(int))                                                         \
  X(enable_peer, hipDeviceEnablePeerAccess, cu::Result(int, unsigned))                                 \
  X(pointer_attributes, hipPointerGetAttributes, cu::Result(rocm::PointerAttributes*, cu::Pointer))    \
  X(stream_device, hipGetStreamDeviceId, int(cu::Handle))                                              \
  X(add_callback, hipStreamAddCallback, cu::Result(cu::Handle, rocm::StreamCallback, void*, unsigned)) \
  X(copy, hipMemcpyAsync, cu::Result(cu::Pointer, cu::Pointer, std::size_t, int, cu::Handle))          \
  X(copy_2d, hipMemcpy2DAsync,                                                                         \
    cu::Result(cu::Pointer, std::size_t, cu::Pointer, std::size_t, std::size_t, std::size_t, int,      \
               cu::Handle))                                                                            \
  X(copy_peer, hipMemcpyPeerAsync, cu::Result(cu::Pointer, int, cu::Pointer, int, std::size_t, cu::Handle))

// More of those, which the driver can do without.
#define PLIMSOLL_HIP_OPTIONAL_FUNCTIONS(X)                                       \
  X(pci_address, hipDeviceGetPCIBusId, cu::Result(char*, int, int))              \
  X(wait_value, hipStreamWaitValue32,                                            \
    cu::Result(cu::Handle, cu::Pointer, std::uint32_t, unsigned, std::uint32_t)) \
  X(event_elapsed, hipEventElapsedTime, cu::Result(float*, cu::Handle, cu::Handle))

// And one that exists from HIP 7.1.
#define PLIMSOLL_HIP_RECENT_FUNCTIONS(X) X(stream_id, hipStreamGetId, cu::Result(cu::Handle, std::uint64_t*))

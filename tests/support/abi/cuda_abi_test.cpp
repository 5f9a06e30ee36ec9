// Holds Plimsoll's own declarations of the driver's interface against NVIDIA's header. To compile is to pass.

#include "support/abi/cuda_abi.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <type_traits>

// cuda.h hides the older forms of these behind newer ones. The driver exports them all.
#undef cuMemAdvise
#undef cuMemPrefetchAsync
// NOLINTBEGIN(readability-identifier-naming,readability-redundant-declaration)
extern "C" std::remove_pointer_t<PFN_cuStreamGetCaptureInfo_v11030> cuStreamGetCaptureInfo_v2;
extern "C" std::remove_pointer_t<PFN_cuMemAdvise_v8000> cuMemAdvise;
extern "C" std::remove_pointer_t<PFN_cuMemPrefetchAsync_v8000> cuMemPrefetchAsync;
// NOLINTEND(readability-identifier-naming,readability-redundant-declaration)

namespace plimsoll::detail {
namespace {

/// Passed the same way, and pointing to things of the same size.
template <class Ours, class Theirs>
constexpr bool is_alike() {
  if constexpr (std::is_same_v<Ours, Theirs>) {  // NOLINT(bugprone-branch-clone)
    return true;
  } else if constexpr (!std::is_pointer_v<Ours> || !std::is_pointer_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  } else if constexpr (std::is_same_v<Ours, cu::Handle> || std::is_same_v<Ours, cu::HostFunction>) {
    return true;
  } else {
    return is_alike<std::remove_cv_t<std::remove_pointer_t<Ours>>,
                    std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  }
}

template <class... Ours, class... Theirs>
constexpr bool matches(cu::Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (is_alike<Ours, Theirs>() && ...);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_CHECK(member, symbol, parameters) \
  static_assert(                                   \
      matches(static_cast<cu::Result(*) parameters>(nullptr), static_cast<decltype(&symbol)>(nullptr)));
// NOLINTEND(bugprone-macro-parentheses)
PLIMSOLL_CUDA_FUNCTIONS(PLIMSOLL_CHECK)

static_assert(cu::success == CUDA_SUCCESS);
static_assert(cu::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(cu::deinitialized == CUDA_ERROR_DEINITIALIZED);
static_assert(cu::invalid_context == CUDA_ERROR_INVALID_CONTEXT);
static_assert(cu::not_ready == CUDA_ERROR_NOT_READY);
static_assert(cu::context_is_destroyed == CUDA_ERROR_CONTEXT_IS_DESTROYED);
static_assert(cu::capture_implicit == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
static_assert(cu::attribute_virtual_memory == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
static_assert(cu::attribute_descriptor_export ==
              CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
static_assert(cu::attribute_rdma_pages == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
static_assert(offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable) ==
              offsetof(cu::AllocationProperties, flags) + 1);
static_assert(cu::allocation_pinned == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(cu::handle_type_descriptor == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
static_assert(cu::location_device == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(cu::access_read_write == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
static_assert(cu::granularity_minimum == CU_MEM_ALLOC_GRANULARITY_MINIMUM);
static_assert(cu::memory_type_unified == CU_MEMORYTYPE_UNIFIED);
static_assert(cu::stream_non_blocking == CU_STREAM_NON_BLOCKING);
static_assert(cu::event_disable_timing == CU_EVENT_DISABLE_TIMING);
static_assert(cu::capture_status_none == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(cu::capture_status_active == CU_STREAM_CAPTURE_STATUS_ACTIVE);
static_assert(cu::capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(cu::user_object_no_destructor_sync == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
static_assert(cu::graph_user_object_move == CU_GRAPH_USER_OBJECT_MOVE);
static_assert(cu::invalid_value == CUDA_ERROR_INVALID_VALUE);
static_assert(cu::stub_library == CUDA_ERROR_STUB_LIBRARY);
static_assert(cu::no_device == CUDA_ERROR_NO_DEVICE);
static_assert(cu::peer_access_already_enabled == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
static_assert(cu::host_device == CU_DEVICE_CPU);
static_assert(cu::attribute_max_pitch == CU_DEVICE_ATTRIBUTE_MAX_PITCH);
static_assert(cu::attribute_integrated == CU_DEVICE_ATTRIBUTE_INTEGRATED);
static_assert(cu::attribute_maps_host_memory == CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
static_assert(cu::attribute_managed_memory == CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
static_assert(cu::attribute_pageable_access == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
static_assert(cu::attribute_concurrent_managed_access == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
static_assert(cu::attribute_host_page_tables ==
              CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
static_assert(cu::pointer_memory_type == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(cu::pointer_on_device == CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
static_assert(cu::pointer_on_host == CU_POINTER_ATTRIBUTE_HOST_POINTER);
static_assert(cu::pointer_is_managed == CU_POINTER_ATTRIBUTE_IS_MANAGED);
static_assert(cu::pointer_device_ordinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(cu::advice_read_mostly == CU_MEM_ADVISE_SET_READ_MOSTLY);
static_assert(cu::advice_preferred_location == CU_MEM_ADVISE_SET_PREFERRED_LOCATION);
static_assert(cu::advice_accessed_by == CU_MEM_ADVISE_SET_ACCESSED_BY);
static_assert(cu::memory_type_host == CU_MEMORYTYPE_HOST);
static_assert(cu::memory_type_device == CU_MEMORYTYPE_DEVICE);
static_assert(cu::host_portable_and_mapped == (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(cu::host_portable_and_mapped == (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
static_assert(cu::attach_global == CU_MEM_ATTACH_GLOBAL);
static_assert(cu::ipc_lazy_peer_access == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
static_assert(cu::wait_until_at_least == CU_STREAM_WAIT_VALUE_GEQ);
#if CUDA_VERSION >= 12090
static_assert(cu::attribute_host_numa_id == CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID);
static_assert(cu::attribute_host_numa_virtual_memory ==
              CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
static_assert(cu::location_host_numa == CU_MEM_LOCATION_TYPE_HOST_NUMA);
#endif

static_assert(offsetof(cu::AllocationProperties, handle_types) ==
              offsetof(CUmemAllocationProp, requestedHandleTypes));
static_assert(offsetof(cu::AllocationProperties, location) == offsetof(CUmemAllocationProp, location));
static_assert(offsetof(cu::AllocationProperties, flags) == offsetof(CUmemAllocationProp, allocFlags));
static_assert(offsetof(cu::Location, id) == offsetof(CUmemLocation, id));
static_assert(offsetof(cu::AccessDescription, flags) == offsetof(CUmemAccessDesc, flags));
static_assert(offsetof(cu::CopySide, memory_type) == offsetof(CUDA_MEMCPY2D, srcMemoryType));
static_assert(offsetof(cu::CopySide, device) == offsetof(CUDA_MEMCPY2D, srcDevice));
static_assert(offsetof(cu::CopySide, pitch) == offsetof(CUDA_MEMCPY2D, srcPitch));
static_assert(offsetof(cu::Copy2D, to) == offsetof(CUDA_MEMCPY2D, dstXInBytes));
static_assert(offsetof(cu::Copy2D, height) == offsetof(CUDA_MEMCPY2D, Height));

}  // namespace
}  // namespace plimsoll::detail

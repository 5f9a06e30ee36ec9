// Holds the tracer's hooks against NVIDIA's headers: each handler must have the parameters of the version
// that it names, and so must the symbol that it exports. To compile is to pass.

#define __CUDA_API_VERSION_INTERNAL  // Declares every form under its exported name.
#include <cuda.h>
#include <cudaTypedefs.h>

#include "tracer/cuda/hook_check.hpp"

// An older toolkit does not know all forms.
#if CUDA_VERSION >= 13000

#define PLIMSOLL_CUDA_HOOK(name, suffix, version, ...)                  \
  namespace check_of_##name##suffix {                                   \
    constexpr auto handler = as_handler(__VA_ARGS__);                   \
    static_assert(test::handles(handler, PFN_##name##_v##version{}));   \
    static_assert(test::handles(handler, decltype(&::name##suffix){})); \
  }                                                                     \
  static_assert(true)
#define PLIMSOLL_CUDA_STREAM_HOOK(name, suffix, twin, version, ...) \
  PLIMSOLL_CUDA_HOOK(name, suffix, version, __VA_ARGS__)

#include "tracer/hooks/cuda/commands.cpp"
#include "tracer/hooks/cuda/copies.cpp"
#include "tracer/hooks/cuda/memory/arrays.cpp"
#include "tracer/hooks/cuda/memory/contexts.cpp"
#include "tracer/hooks/cuda/memory/ipc.cpp"
#include "tracer/hooks/cuda/memory/pages.cpp"
#include "tracer/hooks/cuda/memory/plain.cpp"
#include "tracer/hooks/cuda/memory/pools.cpp"
#include "tracer/hooks/cuda/memory/queries.cpp"
#include "tracer/hooks/cuda/objects.cpp"
#include "tracer/hooks/cuda/paging/gated_calls.cpp"
#include "tracer/hooks/cuda/paging/graphs.cpp"
#include "tracer/hooks/cuda/proc_address.cpp"

namespace plimsoll::tracer::cuda {

PLIMSOLL_CUDA_TRACER_FUNCTIONS(PLIMSOLL_CHECK_IMPORT)
PLIMSOLL_CUDA_MEMORY_FUNCTIONS(PLIMSOLL_CHECK_IMPORT)
PLIMSOLL_CUDA_PAGING_FUNCTIONS(PLIMSOLL_CHECK_IMPORT)

static_assert(cu::pointer_peer_tokens == CU_POINTER_ATTRIBUTE_P2P_TOKENS);
static_assert(cu::launch_buffer == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
static_assert(cu::launch_buffer_size == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
static_assert(cu::node_kernel == CU_GRAPH_NODE_TYPE_KERNEL && cu::node_copy == CU_GRAPH_NODE_TYPE_MEMCPY);
static_assert(cu::node_fill == CU_GRAPH_NODE_TYPE_MEMSET && cu::node_graph == CU_GRAPH_NODE_TYPE_GRAPH);
static_assert(sizeof(cu::KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
static_assert(offsetof(cu::KernelNode, each) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams));
static_assert(sizeof(cu::FillNode) == sizeof(CUDA_MEMSET_NODE_PARAMS));
static_assert(offsetof(cu::FillNode, width) == offsetof(CUDA_MEMSET_NODE_PARAMS, width));
static_assert(sizeof(cu::Copy3D) == sizeof(CUDA_MEMCPY3D));
static_assert(cu::pointer_context == CU_POINTER_ATTRIBUTE_CONTEXT);
static_assert(cu::not_found == CUDA_ERROR_NOT_FOUND);
static_assert(cu::pointer_synchronizes_copies == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
static_assert(cu::pointer_buffer_id == CU_POINTER_ATTRIBUTE_BUFFER_ID);
static_assert(cu::pointer_has_legacy_ipc == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE);
static_assert(cu::pointer_handle_types == CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES);
static_assert(cu::pointer_mapping_size == CU_POINTER_ATTRIBUTE_MAPPING_SIZE);
static_assert(cu::pointer_mapping_start == CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR);
static_assert(cu::pointer_physical_id == CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID);
static_assert(cu::pointer_range_start == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
static_assert(cu::pointer_range_size == CU_POINTER_ATTRIBUTE_RANGE_SIZE);
static_assert(cu::pool_reserved_now == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
static_assert(cu::pool_used_now == CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
static_assert(cu::graph_memory_reserved_now == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
static_assert(offsetof(cu::Array3DShape, flags) == offsetof(CUDA_ARRAY3D_DESCRIPTOR, Flags));
static_assert(offsetof(cu::PoolProperties, location) == offsetof(CUmemPoolProps, location));
static_assert(search_legacy_stream == CU_GET_PROC_ADDRESS_LEGACY_STREAM);
static_assert(search_per_thread_stream == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
static_assert(cu::memory_type_array == CU_MEMORYTYPE_ARRAY);
static_assert(cu::operand_pointer == CU_MEMCPY_OPERAND_TYPE_POINTER);
static_assert(offsetof(cu::LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(cu::VolumeSide, memory_type) == offsetof(CUDA_MEMCPY3D, srcMemoryType));
static_assert(offsetof(cu::VolumeSide, device) == offsetof(CUDA_MEMCPY3D, srcDevice));
static_assert(offsetof(cu::VolumeSide, pitch) == offsetof(CUDA_MEMCPY3D, srcPitch));
static_assert(offsetof(cu::Copy3D, to) == offsetof(CUDA_MEMCPY3D, dstXInBytes));
static_assert(offsetof(cu::Copy3D, depth) == offsetof(CUDA_MEMCPY3D, Depth));
static_assert(offsetof(cu::Copy3D, depth) == offsetof(CUDA_MEMCPY3D_PEER, Depth));
static_assert(offsetof(cu::BatchOperand, pointer) == offsetof(CUmemcpy3DOperand, op));
static_assert(offsetof(cu::BatchCopy3D, extent) == offsetof(CUDA_MEMCPY3D_BATCH_OP, extent));
static_assert(sizeof(cu::BatchCopy3D) == sizeof(CUDA_MEMCPY3D_BATCH_OP));

}  // namespace plimsoll::tracer::cuda

#endif

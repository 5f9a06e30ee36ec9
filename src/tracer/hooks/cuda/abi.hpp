#pragma once

#include "support/abi/cuda_abi.hpp"

// What only the hooks for memory call. An old driver may lack the last.
#define PLIMSOLL_CUDA_MEMORY_FUNCTIONS(X)                                 \
  X(device_pool, cuDeviceGetMemPool, (cu::Handle*, cu::Device))           \
  X(pool_attribute, cuMemPoolGetAttribute, (cu::Handle, int, void*))      \
  X(pool_trim, cuMemPoolTrimTo, (cu::Handle, std::size_t))                \
  X(free_async, cuMemFreeAsync, (cu::Pointer, cu::Handle))                \
  X(graph_memory, cuDeviceGetGraphMemAttribute, (cu::Device, int, void*)) \
  X(context_record, cuCtxRecordEvent, (cu::Handle, cu::Handle))

// What only the pagers' hooks call. An old driver may lack the first two.
#define PLIMSOLL_CUDA_PAGING_FUNCTIONS(X)                                                          \
  X(function_parameter, cuFuncGetParamInfo, (cu::Handle, std::size_t, std::size_t*, std::size_t*)) \
  X(kernel_parameter, cuKernelGetParamInfo, (cu::Handle, std::size_t, std::size_t*, std::size_t*)) \
  X(event_elapsed, cuEventElapsedTime, (float*, cu::Handle, cu::Handle))                           \
  X(graph_nodes, cuGraphGetNodes, (cu::Handle, cu::Handle*, std::size_t*))                         \
  X(node_type, cuGraphNodeGetType, (cu::Handle, int*))                                             \
  X(kernel_node, cuGraphKernelNodeGetParams_v2, (cu::Handle, cu::KernelNode*))                     \
  X(copy_node, cuGraphMemcpyNodeGetParams, (cu::Handle, cu::Copy3D*))                              \
  X(fill_node, cuGraphMemsetNodeGetParams, (cu::Handle, cu::FillNode*))                            \
  X(child_graph, cuGraphChildGraphNodeGetGraph, (cu::Handle, cu::Handle*))

/// The driver's structures that only the tracer reads. tests/tracer/cuda/cuda_hooks_test.cpp holds them
/// against cuda.h.
namespace plimsoll::detail::cu {

constexpr Result not_found = 500;

constexpr int pointer_context = 1;
constexpr int pointer_peer_tokens = 5;
constexpr int pointer_synchronizes_copies = 6;
constexpr int pointer_buffer_id = 7;
constexpr int pointer_has_legacy_ipc = 10;
constexpr int pointer_range_start = 11;
constexpr int pointer_range_size = 12;
constexpr int pointer_handle_types = 14;
constexpr int pointer_mapping_size = 18;
constexpr int pointer_mapping_start = 19;
constexpr int pointer_physical_id = 20;
constexpr int pool_reserved_now = 5;
constexpr int pool_used_now = 7;
constexpr int graph_memory_reserved_now = 2;
constexpr unsigned array_sparse = 0x40;
constexpr unsigned array_deferred_mapping = 0x80;
constexpr unsigned array_layered = 0x01;
constexpr unsigned array_cubemap = 0x04;

struct ArrayShape {
  std::size_t width;
  std::size_t height;
  unsigned format;
  unsigned channels;
};

struct Array3DShape {
  std::size_t width;
  std::size_t height;
  std::size_t depth;
  unsigned format;
  unsigned channels;
  unsigned flags;
};

/// The start of CUmemPoolProps.
struct PoolProperties {
  int type;
  int handle_types;
  Location location;
};

constexpr int memory_type_array = 3;
constexpr int operand_pointer = 1;

struct LaunchConfig {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  Handle stream = nullptr;
  void* attributes = nullptr;
  unsigned attribute_count = 0;
};

/// These are keys in a launch's `extra`.
constexpr std::uintptr_t launch_buffer = 1;
constexpr std::uintptr_t launch_buffer_size = 2;

constexpr int node_kernel = 0;
constexpr int node_copy = 1;
constexpr int node_fill = 2;
constexpr int node_graph = 4;

struct KernelNode {
  Handle function = nullptr;
  std::array<unsigned, 7> shape{};
  void** each = nullptr;
  void** extra = nullptr;
  /// It counts only if there is no function.
  Handle kernel = nullptr;
  Handle context = nullptr;
};

struct FillNode {
  Pointer start = 0;
  std::size_t pitch = 0;
  unsigned value = 0;
  unsigned element_bytes = 0;
  std::size_t width = 0;
  std::size_t rows = 0;
};

struct VolumeSide {
  std::size_t x_bytes = 0;
  std::size_t y = 0;
  std::size_t z = 0;
  std::size_t level = 0;
  int memory_type = memory_type_unified;
  void* host = nullptr;
  Pointer device = 0;
  Handle array = nullptr;
  /// Only a copy between peers has it.
  Handle context = nullptr;
  std::size_t pitch = 0;
  std::size_t height = 0;
};

struct Copy3D {
  VolumeSide from;
  VolumeSide to;
  std::size_t width_bytes = 0;
  std::size_t height = 0;
  std::size_t depth = 0;
};

struct BatchOperand {
  int type = operand_pointer;
  /// It may be an array's handle.
  Pointer pointer = 0;
  std::array<std::size_t, 3> layout{};
};

struct BatchCopy3D {
  BatchOperand from;
  BatchOperand to;
  /// It counts elements, which are bytes unless an operand is an array.
  std::array<std::size_t, 3> extent{};
  int access_order = 0;
  unsigned flags = 0;
};

}  // namespace plimsoll::detail::cu

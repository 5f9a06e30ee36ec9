#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "support/abi/card.hpp"

// The part of Level Zero's binary interface that the tracer uses, declared here so that it builds without the
// headers. tests/tracer/level_zero/abi_check.cpp holds it against them.

// X(name, value, name in the headers)
#define PLIMSOLL_ZE_CONSTANTS(X)                                                              \
  X(success, 0, ZE_RESULT_SUCCESS)                                                            \
  X(not_ready, 1, ZE_RESULT_NOT_READY)                                                        \
  X(out_of_host_memory, 0x70000002, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)                       \
  X(out_of_device_memory, 0x70000003, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)                   \
  X(unsupported_size, 0x78000009, ZE_RESULT_ERROR_UNSUPPORTED_SIZE)                           \
  X(version_1_0, 0x10000, ZE_API_VERSION_1_0)                                                 \
  X(type_device_properties, 0x3, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES)                         \
  X(type_memory_properties, 0x7, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES)                  \
  X(type_host_request, 0x16, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC)                           \
  X(type_block_properties, 0x17, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES)              \
  X(type_import, 0x19, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD)                           \
  X(type_relaxed_limits, 0x10016, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXT_DESC)       \
  X(type_early_relaxed_limits, 0x20001, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC) \
  X(block_on_device, 2, ZE_MEMORY_TYPE_DEVICE)                                                \
  X(block_shared, 3, ZE_MEMORY_TYPE_SHARED)                                                   \
  X(page_on_host, 2, ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST)                                   \
  X(mode_synchronous, 1, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS)

// Where each hooked function lies in the loader's tables.
// X(class, suffix of its table, function, place in the table, minor version of the API that brought it)
#define PLIMSOLL_ZE_ENTRIES(X)                                        \
  X(Device, , Get, 0, 0)                                              \
  X(Device, , GetSubDevices, 1, 0)                                    \
  X(Device, , GetProperties, 2, 0)                                    \
  X(Device, , GetMemoryProperties, 6, 0)                              \
  X(Device, , Synchronize, 22, 14)                                    \
  X(CommandQueue, , Create, 0, 0)                                     \
  X(CommandQueue, , Destroy, 1, 0)                                    \
  X(CommandQueue, , ExecuteCommandLists, 2, 0)                        \
  X(CommandQueue, , Synchronize, 3, 0)                                \
  X(CommandList, , Create, 0, 0)                                      \
  X(CommandList, , CreateImmediate, 1, 0)                             \
  X(CommandList, , Destroy, 2, 0)                                     \
  X(CommandList, , Reset, 4, 0)                                       \
  X(CommandList, , AppendBarrier, 6, 0)                               \
  X(CommandList, , AppendMemoryCopy, 8, 0)                            \
  X(CommandList, , AppendMemoryFill, 9, 0)                            \
  X(CommandList, , AppendMemoryCopyRegion, 10, 0)                     \
  X(CommandList, , AppendMemoryCopyFromContext, 11, 0)                \
  X(CommandList, , AppendSignalEvent, 18, 0)                          \
  X(CommandList, , AppendLaunchKernel, 22, 0)                         \
  X(CommandList, , AppendLaunchCooperativeKernel, 23, 0)              \
  X(CommandList, , AppendLaunchKernelIndirect, 24, 0)                 \
  X(CommandList, , HostSynchronize, 28, 6)                            \
  X(CommandList, , AppendLaunchKernelWithParameters, 36, 14)          \
  X(CommandList, , AppendLaunchKernelWithArguments, 37, 14)           \
  X(CommandList, , AppendMemoryCopyWithParameters, 38, 16)            \
  X(CommandList, , AppendMemoryFillWithParameters, 39, 16)            \
  X(CommandList, , ImmediateAppendCommandListsWithParameters, 40, 16) \
  X(CommandList, Exp, ImmediateAppendCommandListsExp, 1, 9)           \
  X(Event, , Create, 0, 0)                                            \
  X(Event, , Destroy, 1, 0)                                           \
  X(Event, , HostSynchronize, 3, 0)                                   \
  X(Event, , QueryStatus, 4, 0)                                       \
  X(Event, , HostReset, 5, 0)                                         \
  X(Event, , CounterBasedCreate, 11, 15)                              \
  X(Fence, , Create, 0, 0)                                            \
  X(Fence, , Destroy, 1, 0)                                           \
  X(Fence, , HostSynchronize, 2, 0)                                   \
  X(Fence, , QueryStatus, 3, 0)                                       \
  X(Image, , Create, 1, 0)                                            \
  X(Module, , Create, 0, 0)                                           \
  X(Module, , Destroy, 1, 0)                                          \
  X(Kernel, , Create, 0, 0)                                           \
  X(Kernel, , Destroy, 1, 0)                                          \
  X(Mem, , AllocShared, 0, 0)                                         \
  X(Mem, , AllocDevice, 1, 0)                                         \
  X(Mem, , AllocHost, 2, 0)                                           \
  X(Mem, , Free, 3, 0)                                                \
  X(Mem, , GetAllocProperties, 4, 0)                                  \
  X(Mem, , FreeExt, 9, 3)                                             \
  X(PhysicalMem, , Create, 0, 0)                                      \
  X(PhysicalMem, , Destroy, 1, 0)

namespace plimsoll::tracer::level_zero {

using Handle = void*;
using Uint = std::uint32_t;
using Size = std::size_t;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_DECLARE(name, value, theirs) constexpr int name = value;
PLIMSOLL_ZE_CONSTANTS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
// NOLINTEND(bugprone-macro-parentheses)

/// Every description starts so, and may have a chain of extensions.
struct Description {
  int type = 0;
  const Description* next = nullptr;
};

struct HostRequest {
  Description head{type_host_request};
  Uint flags = 0;
};

struct PageRequest {
  Description head;
  Uint flags;
  Size bytes;
};

struct QueueRequest {
  Description head;
  std::array<Uint, 3> other;
  int mode;
};

struct KernelRequest {
  Description head;
  Uint flags;
  const char* name;
};

struct DeviceProperties {
  Description head{type_device_properties};
  std::array<Uint, 6> before{};
  Size largest_block_bytes = 0;
  std::array<Uint, 12> between{};
  detail::CardUuid uuid{};
  std::array<char, 256> name{};
};

struct MemoryProperties {
  Description head{type_memory_properties};
  std::array<Uint, 3> before{};
  Size total_bytes = 0;
  std::array<char, 256> name{};
};

struct BlockProperties {
  Description head{type_block_properties};
  int kind = 0;
  std::array<std::uint64_t, 2> other{};
};

struct Region {
  std::array<Uint, 3> origin;
  Uint width_bytes;
  Uint height;
  /// It is zero for a copy of rows.
  Uint depth;
};

}  // namespace plimsoll::tracer::level_zero

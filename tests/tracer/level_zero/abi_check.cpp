// Holds the tracer's declarations and hooks of Level Zero against the headers. To compile is to pass.

#include <level_zero/ze_ddi.h>

#include <algorithm>

#include "tracer/cuda/hook_check.hpp"
#include "tracer/hooks/level_zero/ze_abi.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_NAME(kind, suffix, function, place, minor) "ze" #kind #function,
constexpr auto names_in_tables = std::to_array<std::string_view>({PLIMSOLL_ZE_ENTRIES(PLIMSOLL_NAME)});

#define PLIMSOLL_ZE_HOOK(name, ...)                                 \
  namespace check_of_##name {                                       \
    constexpr auto handler = as_handler(__VA_ARGS__);               \
    static_assert(test::handles(handler, decltype(+name){}));       \
    static_assert(std::ranges::count(names_in_tables, #name) == 1); \
  }                                                                 \
  static_assert(true)

#include "tracer/hooks/level_zero/commands.cpp"
#include "tracer/hooks/level_zero/devices.cpp"
#include "tracer/hooks/level_zero/memory.cpp"
#include "tracer/hooks/level_zero/objects.cpp"

namespace plimsoll::tracer::level_zero {

template <class Table>
Table table_of(ze_result_t (*get)(ze_api_version_t, Table*));

#define PLIMSOLL_CHECK_CONSTANT(name, value, theirs) static_assert(name == static_cast<int>(theirs));
#define PLIMSOLL_CHECK_ENTRY(kind, suffix, function, place, minor)                                 \
  static_assert(check_of_ze##kind##function::handler != nullptr);                                  \
  static_assert(offsetof(decltype(table_of(zeGet##kind##suffix##ProcAddrTable)), pfn##function) == \
                place * sizeof(void*));
#define PLIMSOLL_CHECK_MEMBER(Ours, member, Theirs, their_member) \
  static_assert(offsetof(Ours, member) == offsetof(Theirs, their_member))
// NOLINTEND(bugprone-macro-parentheses)

PLIMSOLL_ZE_CONSTANTS(PLIMSOLL_CHECK_CONSTANT)
PLIMSOLL_ZE_ENTRIES(PLIMSOLL_CHECK_ENTRY)
PLIMSOLL_ZE_TRACER_FUNCTIONS(PLIMSOLL_CHECK_IMPORT)

static_assert(sizeof(HostRequest) == sizeof(ze_host_mem_alloc_desc_t));
static_assert(sizeof(DeviceProperties) == sizeof(ze_device_properties_t));
static_assert(sizeof(MemoryProperties) == sizeof(ze_device_memory_properties_t));
static_assert(sizeof(BlockProperties) == sizeof(ze_memory_allocation_properties_t));
PLIMSOLL_CHECK_MEMBER(Description, next, ze_base_desc_t, pNext);
PLIMSOLL_CHECK_MEMBER(PageRequest, flags, ze_physical_mem_desc_t, flags);
PLIMSOLL_CHECK_MEMBER(PageRequest, bytes, ze_physical_mem_desc_t, size);
PLIMSOLL_CHECK_MEMBER(QueueRequest, mode, ze_command_queue_desc_t, mode);
PLIMSOLL_CHECK_MEMBER(KernelRequest, name, ze_kernel_desc_t, pKernelName);
PLIMSOLL_CHECK_MEMBER(DeviceProperties, largest_block_bytes, ze_device_properties_t, maxMemAllocSize);
PLIMSOLL_CHECK_MEMBER(DeviceProperties, uuid, ze_device_properties_t, uuid);
PLIMSOLL_CHECK_MEMBER(DeviceProperties, name, ze_device_properties_t, name);
PLIMSOLL_CHECK_MEMBER(MemoryProperties, total_bytes, ze_device_memory_properties_t, totalSize);
PLIMSOLL_CHECK_MEMBER(BlockProperties, kind, ze_memory_allocation_properties_t, type);
PLIMSOLL_CHECK_MEMBER(Region, width_bytes, ze_copy_region_t, width);
PLIMSOLL_CHECK_MEMBER(Region, depth, ze_copy_region_t, depth);

}  // namespace plimsoll::tracer::level_zero

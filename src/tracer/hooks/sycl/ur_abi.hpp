#pragma once

#include <cstddef>
#include <cstdint>

// The part of the binary interfaces of XPTI and the Unified Runtime that the tracer uses, declared here so
// that it builds without DPC++. tests/tracer/sycl/abi_check.cpp holds it against the headers.

// X(name, value, name in the headers)
#define PLIMSOLL_UR_CONSTANTS(X)                                           \
  X(success, 0, UR_RESULT_SUCCESS)                                         \
  X(invalid_buffer_size, 10, UR_RESULT_ERROR_INVALID_BUFFER_SIZE)          \
  X(allocation_failure, 35, UR_RESULT_ERROR_MEM_OBJECT_ALLOCATION_FAILURE) \
  X(out_of_host_memory, 38, UR_RESULT_ERROR_OUT_OF_HOST_MEMORY)            \
  X(out_of_device_memory, 39, UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)        \
  X(out_of_resources, 40, UR_RESULT_ERROR_OUT_OF_RESOURCES)                \
  X(invalid_usm_size, 64, UR_RESULT_ERROR_INVALID_USM_SIZE)                \
  X(platform_name, 1, UR_PLATFORM_INFO_NAME)                               \
  X(platform_version, 3, UR_PLATFORM_INFO_VERSION)                         \
  X(platform_backend, 6, UR_PLATFORM_INFO_BACKEND)                         \
  X(backend_level_zero, 1, UR_BACKEND_LEVEL_ZERO)                          \
  X(backend_opencl, 2, UR_BACKEND_OPENCL)                                  \
  X(device_type, 0, UR_DEVICE_INFO_TYPE)                                   \
  X(device_vendor_id, 1, UR_DEVICE_INFO_VENDOR_ID)                         \
  X(device_most_bytes, 28, UR_DEVICE_INFO_MAX_MEM_ALLOC_SIZE)              \
  X(device_total_bytes, 46, UR_DEVICE_INFO_GLOBAL_MEM_SIZE)                \
  X(device_free_bytes, 47, UR_DEVICE_INFO_GLOBAL_MEM_FREE)                 \
  X(device_platform, 63, UR_DEVICE_INFO_PLATFORM)                          \
  X(device_name, 66, UR_DEVICE_INFO_NAME)                                  \
  X(driver_version, 68, UR_DEVICE_INFO_DRIVER_VERSION)                     \
  X(device_version, 70, UR_DEVICE_INFO_VERSION)                            \
  X(device_parent, 75, UR_DEVICE_INFO_PARENT_DEVICE)                       \
  X(device_usm, 84, UR_DEVICE_INFO_USM_DEVICE_SUPPORT)                     \
  X(device_uuid, 88, UR_DEVICE_INFO_UUID)                                  \
  X(device_pci_address, 89, UR_DEVICE_INFO_PCI_ADDRESS)                    \
  X(type_cpu, 4, UR_DEVICE_TYPE_CPU)                                       \
  X(type_gpu, 3, UR_DEVICE_TYPE_GPU)                                       \
  X(context_devices, 1, UR_CONTEXT_INFO_DEVICES)                           \
  X(queue_context, 0, UR_QUEUE_INFO_CONTEXT)                               \
  X(queue_device, 1, UR_QUEUE_INFO_DEVICE)                                 \
  X(kernel_name, 0, UR_KERNEL_INFO_FUNCTION_NAME)                          \
  X(event_status, 3, UR_EVENT_INFO_COMMAND_EXECUTION_STATUS)               \
  X(event_complete, 0, UR_EVENT_STATUS_COMPLETE)                           \
  X(event_failed, 4, UR_EVENT_STATUS_ERROR)                                \
  X(memory_bytes, 0, UR_MEM_INFO_SIZE)                                     \
  X(image_element_bytes, 1, UR_IMAGE_INFO_ELEMENT_SIZE)                    \
  X(read_write, 1, UR_MEM_FLAG_READ_WRITE)                                 \
  X(use_host_pointer, 8, UR_MEM_FLAG_USE_HOST_POINTER)                     \
  X(allocate_on_host, 16, UR_MEM_FLAG_ALLOC_HOST_POINTER)                  \
  X(map_read, 1, UR_MAP_FLAG_READ)                                         \
  X(map_overwrite, 4, UR_MAP_FLAG_WRITE_INVALIDATE_REGION)                 \
  X(usm_description, 7, UR_STRUCTURE_TYPE_USM_DESC)                        \
  X(call_begins, 28, xpti::trace_function_with_args_begin)                 \
  X(call_ends, 29, xpti::trace_function_with_args_end)

#define PLIMSOLL_UR_QUERY (Handle, Uint, Size, void*, Size*)

// X(member, symbol, parameters). Each returns a Result.
#define PLIMSOLL_UR_FUNCTIONS(X)                                                              \
  X(platform_info, urPlatformGetInfo, PLIMSOLL_UR_QUERY)                                      \
  X(device_info, urDeviceGetInfo, PLIMSOLL_UR_QUERY)                                          \
  X(context_info, urContextGetInfo, PLIMSOLL_UR_QUERY)                                        \
  X(queue_info, urQueueGetInfo, PLIMSOLL_UR_QUERY)                                            \
  X(kernel_info, urKernelGetInfo, PLIMSOLL_UR_QUERY)                                          \
  X(event_info, urEventGetInfo, PLIMSOLL_UR_QUERY)                                            \
  X(memory_info, urMemGetInfo, PLIMSOLL_UR_QUERY)                                             \
  X(image_info, urMemImageGetInfo, PLIMSOLL_UR_QUERY)                                         \
  X(event_retain, urEventRetain, (Handle))                                                    \
  X(event_release, urEventRelease, (Handle))                                                  \
  X(event_wait, urEventWait, (Uint, const Handle*))                                           \
  X(device_native, urDeviceGetNativeHandle, (Handle, std::uintptr_t*))                        \
  X(queue_native, urQueueGetNativeHandle, (Handle, void*, std::uintptr_t*))                   \
  X(usm_allocate_host, urUSMHostAlloc, (Handle, const UsmDescription*, Handle, Size, void**)) \
  X(usm_free, urUSMFree, (Handle, void*))                                                     \
  X(buffer_create, urMemBufferCreate, (Handle, Uint, Size, const void*, Handle*))             \
  X(image_create, urMemImageCreate, (Handle, Uint, const void*, const void*, void*, Handle*)) \
  X(memory_release, urMemRelease, (Handle))                                                   \
  X(pages_release, urPhysicalMemRelease, (Handle))

namespace plimsoll::tracer::ur {

using Result = std::int32_t;
using Uint = std::uint32_t;
using Size = std::size_t;
using Handle = void*;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_DECLARE(name, value, theirs) constexpr Result name = value;
PLIMSOLL_UR_CONSTANTS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE

struct UsmDescription {
  Uint type = usm_description;
  const void* next = nullptr;
  Uint hints = 0;
  Uint alignment = 0;
};

struct BufferRegion {
  Uint type = 0;
  const void* next = nullptr;
  Size offset = 0;
  Size bytes = 0;
};

struct Extent {
  std::uint64_t width = 0;
  std::uint64_t height = 0;
  std::uint64_t depth = 0;
};

struct Functions {
  /// It is null if no library has urPrintFunctionParams.
  Result (*print_parameters)(Uint, const void*, char*, Size, Size*) = nullptr;
#define PLIMSOLL_DECLARE(member, symbol, parameters) Result(*member) parameters = nullptr;
  PLIMSOLL_UR_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
};
// NOLINTEND(bugprone-macro-parentheses)

/// What XPTI passes for the start and the end of a call.
struct Notification {
  Uint function = 0;
  const char* name = nullptr;
  /// The address of each argument, in order. The runtime makes the call with what is there after the start.
  void* const* arguments = nullptr;
  /// It returns what is there after the end.
  Result* result = nullptr;
};

using StreamId = std::uint8_t;
using Subscriber = void (*)(std::uint16_t type, void* parent, void* event, std::uint64_t instance,
                            const void* data);

}  // namespace plimsoll::tracer::ur

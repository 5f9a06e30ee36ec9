#pragma once

#include <cstddef>
#include <cstdint>

// The part of OpenCL's binary interface that Plimsoll uses, declared here so that it builds without the
// headers. tests/library/opencl/abi_check.cpp holds every list against them.

// X(name, value, name in the headers)
#define PLIMSOLL_OPENCL_ERRORS(X)                                    \
  X(device_not_found, -1, CL_DEVICE_NOT_FOUND)                       \
  X(device_not_available, -2, CL_DEVICE_NOT_AVAILABLE)               \
  X(compiler_not_available, -3, CL_COMPILER_NOT_AVAILABLE)           \
  X(allocation_failure, -4, CL_MEM_OBJECT_ALLOCATION_FAILURE)        \
  X(out_of_resources, -5, CL_OUT_OF_RESOURCES)                       \
  X(out_of_host_memory, -6, CL_OUT_OF_HOST_MEMORY)                   \
  X(copy_overlap, -8, CL_MEM_COPY_OVERLAP)                           \
  X(build_failure, -11, CL_BUILD_PROGRAM_FAILURE)                    \
  X(event_failed, -14, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) \
  X(invalid_value, -30, CL_INVALID_VALUE)                            \
  X(invalid_context, -34, CL_INVALID_CONTEXT)                        \
  X(invalid_queue, -36, CL_INVALID_COMMAND_QUEUE)                    \
  X(invalid_buffer, -38, CL_INVALID_MEM_OBJECT)                      \
  X(invalid_kernel, -48, CL_INVALID_KERNEL)                          \
  X(invalid_argument_index, -49, CL_INVALID_ARG_INDEX)               \
  X(invalid_argument_value, -50, CL_INVALID_ARG_VALUE)               \
  X(invalid_argument_size, -51, CL_INVALID_ARG_SIZE)                 \
  X(invalid_event, -58, CL_INVALID_EVENT)                            \
  X(invalid_operation, -59, CL_INVALID_OPERATION)                    \
  X(invalid_buffer_size, -61, CL_INVALID_BUFFER_SIZE)                \
  X(platform_not_found, -1001, CL_PLATFORM_NOT_FOUND_KHR)

// X(type, name, value, name in the headers)
#define PLIMSOLL_OPENCL_CONSTANTS(X)                                                           \
  X(Int, success, 0, CL_SUCCESS)                                                               \
  X(Int, queued, 3, CL_QUEUED)                                                                 \
  X(Int, complete, 0, CL_COMPLETE)                                                             \
  X(Uint, non_blocking, 0, CL_NON_BLOCKING)                                                    \
  X(Uint, blocking, 1, CL_BLOCKING)                                                            \
  X(Uint, platform_name, 0x0902, CL_PLATFORM_NAME)                                             \
  X(Uint, device_type, 0x1000, CL_DEVICE_TYPE)                                                 \
  X(Uint, device_vendor_id, 0x1001, CL_DEVICE_VENDOR_ID)                                       \
  X(Uint, device_most_bytes, 0x1010, CL_DEVICE_MAX_MEM_ALLOC_SIZE)                             \
  X(Uint, device_alignment_bits, 0x1019, CL_DEVICE_MEM_BASE_ADDR_ALIGN)                        \
  X(Uint, device_total_bytes, 0x101F, CL_DEVICE_GLOBAL_MEM_SIZE)                               \
  X(Uint, device_available, 0x1027, CL_DEVICE_AVAILABLE)                                       \
  X(Uint, device_name, 0x102B, CL_DEVICE_NAME)                                                 \
  X(Uint, device_vendor, 0x102C, CL_DEVICE_VENDOR)                                             \
  X(Uint, device_version, 0x102F, CL_DEVICE_VERSION)                                           \
  X(Uint, device_extensions, 0x1030, CL_DEVICE_EXTENSIONS)                                     \
  X(Uint, device_unified_memory, 0x1035, CL_DEVICE_HOST_UNIFIED_MEMORY)                        \
  X(Uint, device_parent, 0x1042, CL_DEVICE_PARENT_DEVICE)                                      \
  X(Uint, device_svm, 0x1053, CL_DEVICE_SVM_CAPABILITIES)                                      \
  X(Uint, device_uuid, 0x106A, CL_DEVICE_UUID_KHR)                                             \
  X(Uint, device_pci_address, 0x410F, CL_DEVICE_PCI_BUS_INFO_KHR)                              \
  X(Uint, device_host_usm, 0x4190, CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL)                      \
  X(Uint, device_own_usm, 0x4191, CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL)                     \
  X(Uint, device_shared_usm, 0x4192, CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL)    \
  X(Uint, context_devices, 0x1081, CL_CONTEXT_DEVICES)                                         \
  X(Uint, context_platform, 0x1084, CL_CONTEXT_PLATFORM)                                       \
  X(Uint, queue_context, 0x1090, CL_QUEUE_CONTEXT)                                             \
  X(Uint, queue_device, 0x1091, CL_QUEUE_DEVICE)                                               \
  X(Uint, queue_properties, 0x1093, CL_QUEUE_PROPERTIES)                                       \
  X(Uint, event_queue, 0x11D0, CL_EVENT_COMMAND_QUEUE)                                         \
  X(Uint, event_status, 0x11D3, CL_EVENT_COMMAND_EXECUTION_STATUS)                             \
  X(Uint, event_context, 0x11D4, CL_EVENT_CONTEXT)                                             \
  X(Uint, buffer_region, 0x1220, CL_BUFFER_CREATE_TYPE_REGION)                                 \
  X(Uint, buffer_addresses, 0x5001, CL_MEM_DEVICE_ADDRESS_EXT)                                 \
  X(Uint, kernel_follows_host_usm, 0x4200, CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL)     \
  X(Uint, kernel_follows_own_usm, 0x4201, CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL)    \
  X(Uint, kernel_follows_shared_usm, 0x4202, CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL) \
  X(Uint, usm_type, 0x419A, CL_MEM_ALLOC_TYPE_INTEL)                                           \
  X(Uint, usm_type_host, 0x4197, CL_MEM_TYPE_HOST_INTEL)                                       \
  X(Uint, usm_type_device, 0x4198, CL_MEM_TYPE_DEVICE_INTEL)                                   \
  X(Uint, usm_type_shared, 0x4199, CL_MEM_TYPE_SHARED_INTEL)                                   \
  X(Bits, type_cpu, 2, CL_DEVICE_TYPE_CPU)                                                     \
  X(Bits, type_gpu, 4, CL_DEVICE_TYPE_GPU)                                                     \
  X(Bits, type_all, 0xFFFFFFFF, CL_DEVICE_TYPE_ALL)                                            \
  X(Bits, svm_coarse, 1, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)                                    \
  X(Bits, svm_fine, 2, CL_DEVICE_SVM_FINE_GRAIN_BUFFER)                                        \
  X(Bits, svm_system, 4, CL_DEVICE_SVM_FINE_GRAIN_SYSTEM)                                      \
  X(Bits, usm_access, 1, CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL)                                \
  X(Bits, usm_flags, 0x4195, CL_MEM_ALLOC_FLAGS_INTEL)                                         \
  X(Bits, usm_starts_on_device, 2, CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL)                \
  X(Bits, usm_starts_on_host, 4, CL_MEM_ALLOC_INITIAL_PLACEMENT_HOST_INTEL)                    \
  X(Bits, out_of_order, 1, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)                             \
  X(Bits, read_write, 1, CL_MEM_READ_WRITE)                                                    \
  X(Bits, use_host_pointer, 8, CL_MEM_USE_HOST_PTR)                                            \
  X(Bits, allocate_on_host, 16, CL_MEM_ALLOC_HOST_PTR)                                         \
  X(Bits, fine_grained, 1024, CL_MEM_SVM_FINE_GRAIN_BUFFER)                                    \
  X(Bits, fixed_address, 0x5000, CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT)                            \
  X(Bits, map_read, 1, CL_MAP_READ)                                                            \
  X(Bits, map_write, 2, CL_MAP_WRITE)                                                          \
  X(Bits, migrate_to_host, 1, CL_MIGRATE_MEM_OBJECT_HOST)

// How every command ends: the events that it waits for, and its own.
#define PLIMSOLL_OPENCL_EVENTS Uint, const Handle*, Handle*
#define PLIMSOLL_OPENCL_QUERY (Handle, Uint, Size, void*, Size*)
// Two origins, the extent, and the row and slice pitch of each side.
#define PLIMSOLL_OPENCL_BOX const Size*, const Size*, const Size*, Size, Size, Size, Size

// X(member, symbol, result, parameters). All exist since OpenCL 1.2.
#define PLIMSOLL_OPENCL_FUNCTIONS(X)                                                                         \
  X(platforms, clGetPlatformIDs, Int, (Uint, Handle*, Uint*))                                                \
  X(platform_info, clGetPlatformInfo, Int, PLIMSOLL_OPENCL_QUERY)                                            \
  X(find_extension, clGetExtensionFunctionAddressForPlatform, void*, (Handle, const char*))                  \
  X(devices, clGetDeviceIDs, Int, (Handle, Bits, Uint, Handle*, Uint*))                                      \
  X(device_info, clGetDeviceInfo, Int, PLIMSOLL_OPENCL_QUERY)                                                \
  X(device_retain, clRetainDevice, Int, (Handle))                                                            \
  X(device_release, clReleaseDevice, Int, (Handle))                                                          \
  X(context_create, clCreateContext, Handle,                                                                 \
    (const std::intptr_t*, Uint, const Handle*, Callback, void*, Int*))                                      \
  X(context_info, clGetContextInfo, Int, PLIMSOLL_OPENCL_QUERY)                                              \
  X(context_retain, clRetainContext, Int, (Handle))                                                          \
  X(context_release, clReleaseContext, Int, (Handle))                                                        \
  X(queue_create, clCreateCommandQueue, Handle, (Handle, Handle, Bits, Int*))                                \
  X(queue_info, clGetCommandQueueInfo, Int, PLIMSOLL_OPENCL_QUERY)                                           \
  X(queue_retain, clRetainCommandQueue, Int, (Handle))                                                       \
  X(queue_release, clReleaseCommandQueue, Int, (Handle))                                                     \
  X(flush, clFlush, Int, (Handle))                                                                           \
  X(marker, clEnqueueMarkerWithWaitList, Int, (Handle, PLIMSOLL_OPENCL_EVENTS))                              \
  X(barrier, clEnqueueBarrierWithWaitList, Int, (Handle, PLIMSOLL_OPENCL_EVENTS))                            \
  X(event_create, clCreateUserEvent, Handle, (Handle, Int*))                                                 \
  X(event_set, clSetUserEventStatus, Int, (Handle, Int))                                                     \
  X(event_info, clGetEventInfo, Int, PLIMSOLL_OPENCL_QUERY)                                                  \
  X(event_wait, clWaitForEvents, Int, (Uint, const Handle*))                                                 \
  X(event_retain, clRetainEvent, Int, (Handle))                                                              \
  X(event_release, clReleaseEvent, Int, (Handle))                                                            \
  X(buffer_create, clCreateBuffer, Handle, (Handle, Bits, Size, void*, Int*))                                \
  X(sub_buffer_create, clCreateSubBuffer, Handle, (Handle, Bits, Uint, const void*, Int*))                   \
  X(buffer_info, clGetMemObjectInfo, Int, PLIMSOLL_OPENCL_QUERY)                                             \
  X(buffer_release, clReleaseMemObject, Int, (Handle))                                                       \
  X(map, clEnqueueMapBuffer, void*, (Handle, Handle, Uint, Bits, Size, Size, PLIMSOLL_OPENCL_EVENTS, Int*))  \
  X(unmap, clEnqueueUnmapMemObject, Int, (Handle, Handle, void*, PLIMSOLL_OPENCL_EVENTS))                    \
  X(fill, clEnqueueFillBuffer, Int, (Handle, Handle, const void*, Size, Size, Size, PLIMSOLL_OPENCL_EVENTS)) \
  X(read, clEnqueueReadBuffer, Int, (Handle, Handle, Uint, Size, Size, void*, PLIMSOLL_OPENCL_EVENTS))       \
  X(write, clEnqueueWriteBuffer, Int,                                                                        \
    (Handle, Handle, Uint, Size, Size, const void*, PLIMSOLL_OPENCL_EVENTS))                                 \
  X(copy, clEnqueueCopyBuffer, Int, (Handle, Handle, Handle, Size, Size, Size, PLIMSOLL_OPENCL_EVENTS))      \
  X(read_rows, clEnqueueReadBufferRect, Int,                                                                 \
    (Handle, Handle, Uint, PLIMSOLL_OPENCL_BOX, void*, PLIMSOLL_OPENCL_EVENTS))                              \
  X(write_rows, clEnqueueWriteBufferRect, Int,                                                               \
    (Handle, Handle, Uint, PLIMSOLL_OPENCL_BOX, const void*, PLIMSOLL_OPENCL_EVENTS))                        \
  X(copy_rows, clEnqueueCopyBufferRect, Int,                                                                 \
    (Handle, Handle, Handle, PLIMSOLL_OPENCL_BOX, PLIMSOLL_OPENCL_EVENTS))                                   \
  X(program_create, clCreateProgramWithSource, Handle, (Handle, Uint, const char**, const Size*, Int*))      \
  X(program_build, clBuildProgram, Int, (Handle, Uint, const Handle*, const char*, Callback, void*))         \
  X(program_release, clReleaseProgram, Int, (Handle))                                                        \
  X(kernel_create, clCreateKernel, Handle, (Handle, const char*, Int*))                                      \
  X(kernel_release, clReleaseKernel, Int, (Handle))                                                          \
  X(set_argument, clSetKernelArg, Int, (Handle, Uint, Size, const void*))                                    \
  X(launch, clEnqueueNDRangeKernel, Int,                                                                     \
    (Handle, Handle, Uint, const Size*, const Size*, const Size*, PLIMSOLL_OPENCL_EVENTS))

// An older loader lacks these.
#define PLIMSOLL_OPENCL_LATER_FUNCTIONS(X)                                                                \
  X(svm_allocate, clSVMAlloc, void*, (Handle, Bits, Size, Uint))                                          \
  X(svm_free, clSVMFree, void, (Handle, void*))                                                           \
  X(svm_fill, clEnqueueSVMMemFill, Int, (Handle, void*, const void*, Size, Size, PLIMSOLL_OPENCL_EVENTS)) \
  X(svm_copy, clEnqueueSVMMemcpy, Int, (Handle, Uint, void*, const void*, Size, PLIMSOLL_OPENCL_EVENTS))  \
  X(svm_set_argument, clSetKernelArgSVMPointer, Int, (Handle, Uint, const void*))                         \
  X(kernel_set_info, clSetKernelExecInfo, Int, (Handle, Uint, Size, const void*))                         \
  X(buffer_create_with, clCreateBufferWithProperties, Handle, (Handle, const Bits*, Bits, Size, void*, Int*))

// Each platform has its own of these, or none.
#define PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(X)                                                              \
  X(usm_allocate_host, clHostMemAllocINTEL, void*, (Handle, const Bits*, Size, Uint, Int*))                 \
  X(usm_allocate_device, clDeviceMemAllocINTEL, void*, (Handle, Handle, const Bits*, Size, Uint, Int*))     \
  X(usm_allocate_shared, clSharedMemAllocINTEL, void*, (Handle, Handle, const Bits*, Size, Uint, Int*))     \
  X(usm_free, clMemFreeINTEL, Int, (Handle, void*))                                                         \
  X(usm_info, clGetMemAllocInfoINTEL, Int, (Handle, const void*, Uint, Size, void*, Size*))                 \
  X(usm_fill, clEnqueueMemFillINTEL, Int, (Handle, void*, const void*, Size, Size, PLIMSOLL_OPENCL_EVENTS)) \
  X(usm_copy, clEnqueueMemcpyINTEL, Int, (Handle, Uint, void*, const void*, Size, PLIMSOLL_OPENCL_EVENTS))  \
  X(usm_migrate, clEnqueueMigrateMemINTEL, Int, (Handle, const void*, Size, Bits, PLIMSOLL_OPENCL_EVENTS))  \
  X(usm_set_argument, clSetKernelArgMemPointerINTEL, Int, (Handle, Uint, const void*))                      \
  X(address_set_argument, clSetKernelArgDevicePointerEXT, Int, (Handle, Uint, std::uint64_t))

namespace plimsoll::detail::ocl {

using Int = std::int32_t;
using Uint = std::uint32_t;
using Bits = std::uint64_t;
using Size = std::size_t;
/// A platform, device, context, queue, event, buffer, program or kernel.
using Handle = void*;
/// Plimsoll passes none.
using Callback = void (*)();

struct Region {
  Size offset = 0;
  Size bytes = 0;
};

template <class Signature>
struct Function {
  Signature* call = nullptr;
  const char* name = nullptr;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_DECLARE(name, value, theirs) constexpr Int name = value;
PLIMSOLL_OPENCL_ERRORS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE

#define PLIMSOLL_DECLARE(type, name, value, theirs) constexpr type name = value;
PLIMSOLL_OPENCL_CONSTANTS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE

#define PLIMSOLL_DECLARE(member, symbol, result, parameters) \
  Function<result parameters> member{.name = #symbol};
struct Functions {
  PLIMSOLL_OPENCL_FUNCTIONS(PLIMSOLL_DECLARE)
  PLIMSOLL_OPENCL_LATER_FUNCTIONS(PLIMSOLL_DECLARE)
};

struct Extensions {
  PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(PLIMSOLL_DECLARE)
};
#undef PLIMSOLL_DECLARE
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace plimsoll::detail::ocl

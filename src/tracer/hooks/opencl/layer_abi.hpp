#pragma once

#include "support/abi/opencl_abi.hpp"

// What the layer needs of OpenCL beyond the driver's lists, in the same forms.
// tests/library/opencl/abi_check.cpp holds these against the headers too.

#define PLIMSOLL_OPENCL_LAYER_CONSTANTS(X)                                 \
  X(Uint, layer_api_version, 0x4240, CL_LAYER_API_VERSION)                 \
  X(Uint, layer_name, 0x4241, CL_LAYER_NAME)                               \
  X(Uint, layer_api_version_100, 100, CL_LAYER_API_VERSION_100)            \
  X(Uint, platform_version, 0x0901, CL_PLATFORM_VERSION)                   \
  X(Uint, driver_version, 0x102D, CL_DRIVER_VERSION)                       \
  X(Uint, device_platform, 0x1031, CL_DEVICE_PLATFORM)                     \
  X(Uint, device_free_kibibytes, 0x4039, CL_DEVICE_GLOBAL_FREE_MEMORY_AMD) \
  X(Uint, buffer_bytes, 0x1102, CL_MEM_SIZE)                               \
  X(Uint, buffer_parent, 0x1107, CL_MEM_ASSOCIATED_MEMOBJECT)              \
  X(Uint, image_element_bytes, 0x1111, CL_IMAGE_ELEMENT_SIZE)              \
  X(Uint, kernel_name, 0x1190, CL_KERNEL_FUNCTION_NAME)                    \
  X(Uint, event_references, 0x11D2, CL_EVENT_REFERENCE_COUNT)              \
  X(Bits, map_overwrite, 4, CL_MAP_WRITE_INVALIDATE_REGION)

// The origin and the extent of a part of an image.
#define PLIMSOLL_OPENCL_AREA const Size*, const Size*

#define PLIMSOLL_OPENCL_LAYER_FUNCTIONS(X)                                                                  \
  X(find_any_extension, clGetExtensionFunctionAddress, void*, (const char*))                                \
  X(context_create_by_type, clCreateContextFromType, Handle,                                                \
    (const std::intptr_t*, Bits, Callback, void*, Int*))                                                    \
  X(queue_create_with, clCreateCommandQueueWithProperties, Handle, (Handle, Handle, const Bits*, Int*))     \
  X(finish, clFinish, Int, (Handle))                                                                        \
  X(event_on_status, clSetEventCallback, Int, (Handle, Int, Callback, void*))                               \
  X(buffer_retain, clRetainMemObject, Int, (Handle))                                                        \
  X(buffer_on_end, clSetMemObjectDestructorCallback, Int, (Handle, Callback, void*))                        \
  X(image_create, clCreateImage, Handle, (Handle, Bits, const void*, const void*, void*, Int*))             \
  X(image_create_with, clCreateImageWithProperties, Handle,                                                 \
    (Handle, const Bits*, Bits, const void*, const void*, void*, Int*))                                     \
  X(image_create_2d, clCreateImage2D, Handle, (Handle, Bits, const void*, Size, Size, Size, void*, Int*))   \
  X(image_create_3d, clCreateImage3D, Handle,                                                               \
    (Handle, Bits, const void*, Size, Size, Size, Size, Size, void*, Int*))                                 \
  X(image_info, clGetImageInfo, Int, PLIMSOLL_OPENCL_QUERY)                                                 \
  X(pipe_create, clCreatePipe, Handle, (Handle, Bits, Uint, Uint, const std::intptr_t*, Int*))              \
  X(sampler_create, clCreateSampler, Handle, (Handle, Uint, Uint, Uint, Int*))                              \
  X(sampler_create_with, clCreateSamplerWithProperties, Handle, (Handle, const Bits*, Int*))                \
  X(sampler_retain, clRetainSampler, Int, (Handle))                                                         \
  X(sampler_release, clReleaseSampler, Int, (Handle))                                                       \
  X(program_load, clCreateProgramWithBinary, Handle,                                                        \
    (Handle, Uint, const Handle*, const Size*, const unsigned char**, Int*, Int*))                          \
  X(program_translate, clCreateProgramWithIL, Handle, (Handle, const void*, Size, Int*))                    \
  X(program_built_in, clCreateProgramWithBuiltInKernels, Handle,                                            \
    (Handle, Uint, const Handle*, const char*, Int*))                                                       \
  X(program_link, clLinkProgram, Handle,                                                                    \
    (Handle, Uint, const Handle*, const char*, Uint, const Handle*, Callback, void*, Int*))                 \
  X(program_retain, clRetainProgram, Int, (Handle))                                                         \
  X(kernels_create, clCreateKernelsInProgram, Int, (Handle, Uint, Handle*, Uint*))                          \
  X(kernel_clone, clCloneKernel, Handle, (Handle, Int*))                                                    \
  X(kernel_retain, clRetainKernel, Int, (Handle))                                                           \
  X(kernel_info, clGetKernelInfo, Int, PLIMSOLL_OPENCL_QUERY)                                               \
  X(task, clEnqueueTask, Int, (Handle, Handle, PLIMSOLL_OPENCL_EVENTS))                                     \
  X(native_kernel, clEnqueueNativeKernel, Int,                                                              \
    (Handle, Callback, void*, Size, Uint, const Handle*, const void**, PLIMSOLL_OPENCL_EVENTS))             \
  X(old_marker, clEnqueueMarker, Int, (Handle, Handle*))                                                    \
  X(migrate, clEnqueueMigrateMemObjects, Int, (Handle, Uint, const Handle*, Bits, PLIMSOLL_OPENCL_EVENTS))  \
  X(acquire_gl, clEnqueueAcquireGLObjects, Int, (Handle, Uint, const Handle*, PLIMSOLL_OPENCL_EVENTS))      \
  X(release_gl, clEnqueueReleaseGLObjects, Int, (Handle, Uint, const Handle*, PLIMSOLL_OPENCL_EVENTS))      \
  X(image_read, clEnqueueReadImage, Int,                                                                    \
    (Handle, Handle, Uint, PLIMSOLL_OPENCL_AREA, Size, Size, void*, PLIMSOLL_OPENCL_EVENTS))                \
  X(image_write, clEnqueueWriteImage, Int,                                                                  \
    (Handle, Handle, Uint, PLIMSOLL_OPENCL_AREA, Size, Size, const void*, PLIMSOLL_OPENCL_EVENTS))          \
  X(image_copy, clEnqueueCopyImage, Int,                                                                    \
    (Handle, Handle, Handle, const Size*, PLIMSOLL_OPENCL_AREA, PLIMSOLL_OPENCL_EVENTS))                    \
  X(image_to_buffer, clEnqueueCopyImageToBuffer, Int,                                                       \
    (Handle, Handle, Handle, PLIMSOLL_OPENCL_AREA, Size, PLIMSOLL_OPENCL_EVENTS))                           \
  X(buffer_to_image, clEnqueueCopyBufferToImage, Int,                                                       \
    (Handle, Handle, Handle, Size, PLIMSOLL_OPENCL_AREA, PLIMSOLL_OPENCL_EVENTS))                           \
  X(image_fill, clEnqueueFillImage, Int,                                                                    \
    (Handle, Handle, const void*, PLIMSOLL_OPENCL_AREA, PLIMSOLL_OPENCL_EVENTS))                            \
  X(image_map, clEnqueueMapImage, void*,                                                                    \
    (Handle, Handle, Uint, Bits, PLIMSOLL_OPENCL_AREA, Size*, Size*, PLIMSOLL_OPENCL_EVENTS, Int*))         \
  X(svm_free_later, clEnqueueSVMFree, Int, (Handle, Uint, void**, Callback, void*, PLIMSOLL_OPENCL_EVENTS)) \
  X(svm_map, clEnqueueSVMMap, Int, (Handle, Uint, Bits, void*, Size, PLIMSOLL_OPENCL_EVENTS))               \
  X(svm_unmap, clEnqueueSVMUnmap, Int, (Handle, void*, PLIMSOLL_OPENCL_EVENTS))                             \
  X(svm_migrate, clEnqueueSVMMigrateMem, Int,                                                               \
    (Handle, Uint, const void**, const Size*, Bits, PLIMSOLL_OPENCL_EVENTS))

#define PLIMSOLL_OPENCL_LAYER_EXTENSION_FUNCTIONS(X)                                                     \
  X(usm_free_waiting, clMemBlockingFreeINTEL, Int, (Handle, void*))                                      \
  X(usm_set, clEnqueueMemsetINTEL, Int, (Handle, void*, Int, Size, PLIMSOLL_OPENCL_EVENTS))              \
  X(usm_advise, clEnqueueMemAdviseINTEL, Int, (Handle, const void*, Size, Uint, PLIMSOLL_OPENCL_EVENTS)) \
  X(buffer_create_intel, clCreateBufferWithPropertiesINTEL, Handle,                                      \
    (Handle, const Bits*, Bits, Size, void*, Int*))

#define PLIMSOLL_OPENCL_DISPATCHED_FUNCTIONS(X) \
  PLIMSOLL_OPENCL_FUNCTIONS(X) PLIMSOLL_OPENCL_LATER_FUNCTIONS(X) PLIMSOLL_OPENCL_LAYER_FUNCTIONS(X)

namespace plimsoll::detail::ocl {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_DECLARE(type, name, value, theirs) constexpr type name = value;
PLIMSOLL_OPENCL_LAYER_CONSTANTS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
// NOLINTEND(bugprone-macro-parentheses)

/// Where each function is in the loader's table.
// NOLINTBEGIN(readability-identifier-naming)
enum class Slot : std::uint8_t {
  // clang-format off
  clGetPlatformIDs = 0, clGetPlatformInfo = 1, clGetDeviceIDs = 2, clGetDeviceInfo = 3, clCreateContext = 4,
  clCreateContextFromType = 5, clRetainContext = 6, clReleaseContext = 7, clGetContextInfo = 8,
  clCreateCommandQueue = 9, clRetainCommandQueue = 10, clReleaseCommandQueue = 11, clGetCommandQueueInfo = 12,
  clCreateBuffer = 14, clCreateImage2D = 15, clCreateImage3D = 16, clRetainMemObject = 17,
  clReleaseMemObject = 18, clGetMemObjectInfo = 20, clGetImageInfo = 21, clCreateSampler = 22,
  clRetainSampler = 23, clReleaseSampler = 24, clCreateProgramWithSource = 26, clCreateProgramWithBinary = 27,
  clRetainProgram = 28, clReleaseProgram = 29, clBuildProgram = 30, clCreateKernel = 34,
  clCreateKernelsInProgram = 35, clRetainKernel = 36, clReleaseKernel = 37, clSetKernelArg = 38,
  clGetKernelInfo = 39, clWaitForEvents = 41, clGetEventInfo = 42, clRetainEvent = 43, clReleaseEvent = 44,
  clFlush = 46, clFinish = 47, clEnqueueReadBuffer = 48, clEnqueueWriteBuffer = 49, clEnqueueCopyBuffer = 50,
  clEnqueueReadImage = 51, clEnqueueWriteImage = 52, clEnqueueCopyImage = 53, clEnqueueCopyImageToBuffer = 54,
  clEnqueueCopyBufferToImage = 55, clEnqueueMapBuffer = 56, clEnqueueMapImage = 57,
  clEnqueueUnmapMemObject = 58, clEnqueueNDRangeKernel = 59, clEnqueueTask = 60, clEnqueueNativeKernel = 61,
  clEnqueueMarker = 62, clGetExtensionFunctionAddress = 65, clEnqueueAcquireGLObjects = 72,
  clEnqueueReleaseGLObjects = 73, clSetEventCallback = 81, clCreateSubBuffer = 82,
  clSetMemObjectDestructorCallback = 83, clCreateUserEvent = 84, clSetUserEventStatus = 85,
  clEnqueueReadBufferRect = 86,
  clEnqueueWriteBufferRect = 87, clEnqueueCopyBufferRect = 88, clRetainDevice = 94, clReleaseDevice = 95,
  clCreateImage = 96, clCreateProgramWithBuiltInKernels = 97, clLinkProgram = 99, clEnqueueFillBuffer = 102,
  clEnqueueFillImage = 103, clEnqueueMigrateMemObjects = 104, clEnqueueMarkerWithWaitList = 105,
  clEnqueueBarrierWithWaitList = 106, clGetExtensionFunctionAddressForPlatform = 107,
  clCreateCommandQueueWithProperties = 123, clCreatePipe = 124, clSVMAlloc = 126, clSVMFree = 127,
  clEnqueueSVMFree = 128, clEnqueueSVMMemcpy = 129, clEnqueueSVMMemFill = 130, clEnqueueSVMMap = 131,
  clEnqueueSVMUnmap = 132, clCreateSamplerWithProperties = 133, clSetKernelArgSVMPointer = 134,
  clSetKernelExecInfo = 135, clCloneKernel = 137, clCreateProgramWithIL = 138, clEnqueueSVMMigrateMem = 139,
  clCreateBufferWithProperties = 146, clCreateImageWithProperties = 147,
  // clang-format on
};
// NOLINTEND(readability-identifier-naming)
constexpr Uint slot_count = 149;

}  // namespace plimsoll::detail::ocl

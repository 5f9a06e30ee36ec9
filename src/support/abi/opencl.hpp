#pragma once

// The driver and the tracer take OpenCL's declarations from Khronos's headers, but link to no loader. They
// call through tables of pointers, which they build from the lists below.

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#include <CL/cl_layer.h>

// Headers from before 2025 lack this extension.
#ifndef cl_ext_buffer_device_address
#define CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT 0x5000
#define CL_MEM_DEVICE_ADDRESS_EXT 0x5001
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" cl_int clSetKernelArgDevicePointerEXT(cl_kernel, cl_uint, cl_ulong);
#endif

// clang-format off
/// These are the loader's functions that Plimsoll calls or hooks. An older loader lacks some.
#define PLIMSOLL_OPENCL_FUNCTIONS(X) \
  X(clBuildProgram) X(clCloneKernel) X(clCreateBuffer) X(clCreateBufferWithProperties) \
  X(clCreateCommandQueue) X(clCreateCommandQueueWithProperties) X(clCreateContext) \
  X(clCreateContextFromType) X(clCreateImage) X(clCreateImage2D) X(clCreateImage3D) \
  X(clCreateImageWithProperties) X(clCreateKernel) X(clCreateKernelsInProgram) X(clCreatePipe) \
  X(clCreateProgramWithBinary) X(clCreateProgramWithBuiltInKernels) X(clCreateProgramWithIL) \
  X(clCreateProgramWithSource) X(clCreateSampler) X(clCreateSamplerWithProperties) X(clCreateSubBuffer) \
  X(clCreateUserEvent) X(clEnqueueAcquireGLObjects) X(clEnqueueBarrierWithWaitList) X(clEnqueueCopyBuffer) \
  X(clEnqueueCopyBufferRect) X(clEnqueueCopyBufferToImage) X(clEnqueueCopyImage) \
  X(clEnqueueCopyImageToBuffer) X(clEnqueueFillBuffer) X(clEnqueueFillImage) X(clEnqueueMapBuffer) \
  X(clEnqueueMapImage) X(clEnqueueMarker) X(clEnqueueMarkerWithWaitList) X(clEnqueueMigrateMemObjects) \
  X(clEnqueueNDRangeKernel) X(clEnqueueNativeKernel) X(clEnqueueReadBuffer) X(clEnqueueReadBufferRect) \
  X(clEnqueueReadImage) X(clEnqueueReleaseGLObjects) X(clEnqueueSVMFree) X(clEnqueueSVMMap) \
  X(clEnqueueSVMMemFill) X(clEnqueueSVMMemcpy) X(clEnqueueSVMMigrateMem) X(clEnqueueSVMUnmap) \
  X(clEnqueueTask) X(clEnqueueUnmapMemObject) X(clEnqueueWriteBuffer) X(clEnqueueWriteBufferRect) \
  X(clEnqueueWriteImage) X(clFinish) X(clFlush) X(clGetCommandQueueInfo) X(clGetContextInfo) \
  X(clGetDeviceIDs) X(clGetDeviceInfo) X(clGetEventInfo) X(clGetExtensionFunctionAddress) \
  X(clGetExtensionFunctionAddressForPlatform) X(clGetImageInfo) X(clGetKernelInfo) X(clGetMemObjectInfo) \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clLinkProgram) X(clReleaseCommandQueue) X(clReleaseContext) \
  X(clReleaseDevice) X(clReleaseEvent) X(clReleaseKernel) X(clReleaseMemObject) X(clReleaseProgram) \
  X(clReleaseSampler) X(clRetainCommandQueue) X(clRetainContext) X(clRetainDevice) X(clRetainEvent) \
  X(clRetainKernel) X(clRetainMemObject) X(clRetainProgram) X(clRetainSampler) X(clSVMAlloc) X(clSVMFree) \
  X(clSetEventCallback) X(clSetKernelArg) X(clSetKernelArgSVMPointer) X(clSetKernelExecInfo) \
  X(clSetMemObjectDestructorCallback) X(clSetUserEventStatus) X(clWaitForEvents)

/// Each platform has its own of these, or none.
#define PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(X) \
  X(clHostMemAllocINTEL) X(clDeviceMemAllocINTEL) X(clSharedMemAllocINTEL) X(clMemFreeINTEL) \
  X(clGetMemAllocInfoINTEL) X(clEnqueueMemFillINTEL) X(clEnqueueMemcpyINTEL) X(clEnqueueMigrateMemINTEL) \
  X(clSetKernelArgMemPointerINTEL) X(clSetKernelArgDevicePointerEXT) X(clMemBlockingFreeINTEL) \
  X(clEnqueueMemsetINTEL) X(clEnqueueMemAdviseINTEL) X(clCreateBufferWithPropertiesINTEL)
// clang-format on

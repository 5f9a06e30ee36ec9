#pragma once

#include "tracer/hooks/cuda/abi.hpp"

// What only programs under `plimsoll run`, and its tracer, call in libcuda.
#define PLIMSOLL_CUDA_PROGRAM_FUNCTIONS(X)                                                                  \
  X(driver_version, cuDriverGetVersion, (int*))                                                             \
  X(proc_address, cuGetProcAddress, (const char*, void**, int, std::uint64_t))                              \
  X(proc_address_v2, cuGetProcAddress_v2, (const char*, void**, int, std::uint64_t, int*))                  \
  X(context_device, cuCtxGetDevice, (cu::Device*))                                                          \
  X(context_synchronize_v2, cuCtxSynchronize_v2, (cu::Handle))                                              \
  X(context_release, cuDevicePrimaryCtxRelease_v2, (cu::Device))                                            \
  X(context_reset, cuDevicePrimaryCtxReset_v2, (cu::Device))                                                \
  X(allocate_pitched, cuMemAllocPitch_v2, (cu::Pointer*, std::size_t*, std::size_t, std::size_t, unsigned)) \
  X(address_range, cuMemGetAddressRange_v2, (cu::Pointer*, std::size_t*, cu::Pointer))                      \
  X(allocate_async, cuMemAllocAsync, (cu::Pointer*, std::size_t, cu::Handle))                               \
  X(array_create, cuArrayCreate_v2, (cu::Handle*, const cu::ArrayShape*))                                   \
  X(pointer_attribute, cuPointerGetAttribute, (void*, int, cu::Pointer))                                    \
  X(set_pointer_attribute, cuPointerSetAttribute, (const void*, int, cu::Pointer))                          \
  X(page_retain, cuMemRetainAllocationHandle, (std::uint64_t*, void*))                                      \
  X(array_destroy, cuArrayDestroy, (cu::Handle))                                                            \
  X(range_handle, cuMemGetHandleForAddressRange, (void*, cu::Pointer, std::size_t, int, std::uint64_t))     \
  PLIMSOLL_CUDA_PAGING_FUNCTIONS(X)                                                                         \
  PLIMSOLL_CUDA_MEMORY_FUNCTIONS(X)                                                                         \
  X(module_unload, cuModuleUnload, (cu::Handle))                                                            \
  X(function_name, cuFuncGetName, (const char**, cu::Handle))                                               \
  X(launch_kernel_ptsz, cuLaunchKernel_ptsz,                                                                \
    (cu::Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, cu::Handle, void**,  \
     void**))                                                                                               \
  X(launch_kernel_ex, cuLaunchKernelEx, (const cu::LaunchConfig*, cu::Handle, void**, void**))              \
  X(stream_synchronize_ptsz, cuStreamSynchronize_ptsz, (cu::Handle))                                        \
  X(copy_to_device, cuMemcpyHtoD_v2, (cu::Pointer, const void*, std::size_t))                               \
  X(copy_to_host, cuMemcpyDtoH_v2, (void*, cu::Pointer, std::size_t))                                       \
  X(copy_on_device, cuMemcpyDtoD_v2, (cu::Pointer, cu::Pointer, std::size_t))                               \
  X(copy_3d, cuMemcpy3DAsync_v2, (const cu::Copy3D*, cu::Handle))                                           \
  X(copy_batch, cuMemcpyBatchAsync_v2,                                                                      \
    (cu::Pointer*, cu::Pointer*, std::size_t*, std::size_t, void*, std::size_t*, std::size_t, cu::Handle))

namespace plimsoll::test {

/// For this version, the stand-in's cuGetProcAddress gives a cuStreamSynchronize that takes an `int*` first,
/// and writes the version there. It also gives a cuGraphLaunch and a cuLaunchKernel that no hook knows.
constexpr int future_version = 99000;
/// This is that cuLaunchKernel, whose symbol ends in _v99. It succeeds only with 1 to 9 and a half.
using NewerLaunch = int(int, int, int, int, int, int, int, int, int, double);

}  // namespace plimsoll::test

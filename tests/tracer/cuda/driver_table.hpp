#pragma once

#include <string_view>

#include "common/cuda_extras.hpp"
#include "common/cuda_programs.hpp"

// What the test program calls: X(base name, suffix of the exported form).
// clang-format off
#define PLIMSOLL_PROGRAM_CALLS(X) \
  X(cuInit, ) X(cuDevicePrimaryCtxRetain, ) X(cuDevicePrimaryCtxRelease, _v2) \
  X(cuDevicePrimaryCtxReset, _v2) X(cuCtxSetCurrent, ) X(cuCtxSynchronize, ) \
  X(cuMemAlloc, _v2) X(cuMemFree, _v2) X(cuMemHostAlloc, ) \
  X(cuMemFreeHost, ) X(cuMemcpyHtoD, _v2) X(cuMemcpyDtoH, _v2) \
  X(cuMemcpyDtoD, _v2) X(cuMemcpyAsync, ) X(cuMemcpy2DAsync, _v2) \
  X(cuMemcpy3DAsync, _v2) X(cuMemcpyPeerAsync, ) X(cuMemsetD8Async, ) \
  X(cuStreamCreate, ) X(cuStreamDestroy, _v2) X(cuStreamSynchronize, ) \
  X(cuStreamQuery, ) X(cuStreamWaitEvent, ) X(cuStreamWaitValue32, _v2) \
  X(cuEventCreate, ) X(cuEventDestroy, _v2) X(cuEventRecord, ) \
  X(cuEventQuery, ) X(cuEventSynchronize, ) X(cuModuleLoadData, ) \
  X(cuModuleUnload, ) X(cuModuleGetFunction, ) X(cuLaunchKernel, ) \
  X(cuLaunchKernelEx, ) X(cuLaunchHostFunc, ) X(cuStreamBeginCapture, _v2) \
  X(cuStreamEndCapture, ) X(cuGraphInstantiateWithFlags, ) X(cuGraphLaunch, ) \
  X(cuGraphExecDestroy, ) X(cuGraphDestroy, )
// clang-format on

namespace plimsoll::test {

// NOLINTBEGIN(bugprone-macro-parentheses,readability-redundant-declaration)
#define PLIMSOLL_DECLARE_DRIVER(member, symbol, parameters) \
  extern "C" [[gnu::visibility("default")]] cu::Result symbol parameters;
PLIMSOLL_CUDA_FUNCTIONS(PLIMSOLL_DECLARE_DRIVER)
PLIMSOLL_CUDA_EXTRAS(PLIMSOLL_DECLARE_DRIVER)
PLIMSOLL_CUDA_PROGRAM_FUNCTIONS(PLIMSOLL_DECLARE_DRIVER)
#undef PLIMSOLL_DECLARE_DRIVER

struct DriverTable {
#define PLIMSOLL_MEMBER(name, suffix) decltype(&test::name##suffix) name = nullptr;
  PLIMSOLL_PROGRAM_CALLS(PLIMSOLL_MEMBER)
#undef PLIMSOLL_MEMBER
};
// NOLINTEND(bugprone-macro-parentheses,readability-redundant-declaration)

// In a library that links to libcuda.
extern "C" [[gnu::visibility("default")]] void* find_from_library(const char* name);
extern "C" [[gnu::visibility("default")]] void fill_from_linker(DriverTable* table);

}  // namespace plimsoll::test

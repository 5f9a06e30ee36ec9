#pragma once

// A program that knows nothing of Plimsoll, and runs on a GPU or on the stand-in:
//
//     run_cuda_program ROUTE SCENARIO [healthy]

#include <cstdio>
#include <cstdlib>
#include <source_location>

#include "tracer/cuda/driver_table.hpp"

namespace plimsoll::test {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

inline void expect(bool holds, std::source_location place = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: failed\n", place.file_name(), place.line());
  std::_Exit(1);
}

inline void check(cu::Result result, std::source_location place = std::source_location::current()) {
  if (result != cu::success) std::fprintf(stderr, "CUDA error %d\n", result);
  expect(result == cu::success, place);
}

struct CudaProgram : DriverTable {
  /// The twin of a scenario that has a fault.
  bool is_healthy = false;
  cu::Handle context = nullptr;
  cu::Handle module = nullptr;
  cu::Handle kernel = nullptr;

  /// Makes the first device current, and loads the kernel.
  void start();
  /// By cuGetProcAddress. Null if the driver has no such form.
  static void* form_of(const char* name, int version, std::uint64_t flags = 0);

  void launch(cu::Handle stream, std::size_t count = 1) const {
    for (; count != 0; --count) check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
  }
  [[nodiscard]] cu::Pointer allocate(std::size_t bytes) const {
    cu::Pointer address = 0;
    check(cuMemAlloc(&address, bytes));
    return address;
  }
  [[nodiscard]] void* pin(std::size_t bytes) const {
    void* memory = nullptr;
    check(cuMemHostAlloc(&memory, bytes, cu::host_portable_and_mapped));
    return memory;
  }
  [[nodiscard]] cu::Handle make_stream(unsigned flags = cu::stream_non_blocking) const {
    cu::Handle stream = nullptr;
    check(cuStreamCreate(&stream, flags));
    return stream;
  }
  [[nodiscard]] cu::Handle make_event() const {
    cu::Handle event = nullptr;
    check(cuEventCreate(&event, cu::event_disable_timing));
    return event;
  }
};

using CudaScenario = void (*)(CudaProgram&);
/// Null for a name that they do not have.
CudaScenario work_scenario(std::string_view name);
CudaScenario fault_scenario(std::string_view name);

}  // namespace plimsoll::test

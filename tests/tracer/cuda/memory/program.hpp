#pragma once

#include <atomic>
#include <map>
#include <string_view>
#include <thread>

#include "tracer/cuda/program.hpp"

namespace plimsoll::test {

constexpr std::size_t budget_bytes = 256 * mebibyte;

inline cu::Pointer take(std::size_t mebibytes) {
  cu::Pointer address = 0;
  check(cuMemAlloc_v2(&address, mebibytes * mebibyte));
  return address;
}

inline bool is_refused(std::size_t mebibytes) {
  cu::Pointer address = 0;
  return cuMemAlloc_v2(&address, mebibytes * mebibyte) == cu::out_of_memory;
}

inline std::size_t free_mebibytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cuMemGetInfo_v2(&free, &total));
  expect(total == budget_bytes);
  return free / mebibyte;
}

inline cu::Handle new_stream() {
  cu::Handle stream = nullptr;
  check(cuStreamCreate(&stream, cu::stream_non_blocking));
  return stream;
}

inline cu::Handle use_device(cu::Device device) {
  cu::Handle context = nullptr;
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  return context;
}

inline void stamp(cu::Pointer address, std::size_t bytes, unsigned char value) {
  check(cuMemcpyHtoD_v2(address, &value, 1));
  check(cuMemcpyHtoD_v2(address + bytes - 1, &value, 1));
}

inline bool has_stamp(cu::Pointer address, std::size_t bytes, unsigned char value) {
  std::array<unsigned char, 2> ends{};
  check(cuMemcpyDtoH_v2(ends.data(), address, 1));
  check(cuMemcpyDtoH_v2(&ends[1], address + bytes - 1, 1));
  return ends[0] == value && ends[1] == value;
}

/// Work on a stream of its own that takes a while, and says when it has run.
struct SlowWork {
  SlowWork() {
    const auto linger = [](void* done) {
      std::this_thread::sleep_for(std::chrono::milliseconds{200});
      *static_cast<std::atomic<bool>*>(done) = true;
    };
    check(cuLaunchHostFunc(stream, linger, &is_done));
  }
  cu::Handle stream = new_stream();
  std::atomic<bool> is_done{false};
};

using BudgetScenarios = std::map<std::string_view, void (*)()>;
/// Those that print what they find, so that a run can be held against the program alone.
BudgetScenarios observing_scenarios();

}  // namespace plimsoll::test

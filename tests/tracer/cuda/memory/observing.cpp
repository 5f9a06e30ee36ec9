// What a program can learn of its allocator.

#include <spawn.h>
#include <sys/wait.h>

#include <string>
#include <vector>

#include "tracer/cuda/memory/program.hpp"

namespace plimsoll::test {
namespace {

template <class Number>
void tell(const char* what, Number value) {
  std::printf("%s: %lu\n", what, static_cast<std::uint64_t>(value));
}

/// The status, if it is not zero, is in the highest byte.
std::uint64_t attribute_at(cu::Pointer address, int which) {
  std::uint64_t value = 0;
  return (static_cast<std::uint64_t>(cuPointerGetAttribute(&value, which, address)) << 56U) | value;
}

void ask_about_pointers() {
  const cu::Pointer kept = take(2);
  const cu::Pointer block = take(100);
  const std::uint64_t id = attribute_at(block, cu::pointer_buffer_id);
  tell("one id", id == attribute_at(block + (99 * mebibyte), cu::pointer_buffer_id));
  tell("its own id", id != attribute_at(kept, cu::pointer_buffer_id));
  tell("legacy IPC", attribute_at(block, cu::pointer_has_legacy_ipc));
  tell("handle types", attribute_at(block, cu::pointer_handle_types));
  tell("synchronizes", attribute_at(block, cu::pointer_synchronizes_copies));
  const unsigned yes = 1;
  tell("set", static_cast<unsigned>(cuPointerSetAttribute(&yes, cu::pointer_synchronizes_copies, block)));
  tell("synchronizes", attribute_at(block + (70 * mebibyte), cu::pointer_synchronizes_copies));
  std::uint64_t page = 0;
  tell("is mapped", cuMemRetainAllocationHandle(&page, detail::pointer_to(block)) == cu::success);

  check(cuMemFree_v2(block));
  tell("freed", attribute_at(block, cu::pointer_memory_type));
  int type = -1;
  int which = cu::pointer_memory_type;
  void* answer = &type;
  check(cuPointerGetAttributes(1, &which, &answer, block));
  tell("freed type", static_cast<unsigned>(type));
  cu::Pointer start = 0;
  std::size_t bytes = 0;
  tell("freed range", static_cast<unsigned>(cuMemGetAddressRange_v2(&start, &bytes, block)));
  tell("second free", static_cast<unsigned>(cuMemFree_v2(block)));
  tell("free inside", static_cast<unsigned>(cuMemFree_v2(kept + 512)));
  const cu::Pointer next = take(100);
  tell("a new id", id != attribute_at(next, cu::pointer_buffer_id));
  tell("synchronizes", attribute_at(next, cu::pointer_synchronizes_copies));
}

/// It checks for itself, as the stand-in takes such mistakes for violations.
void pass_the_end() {
  constexpr std::size_t bytes = 4096;
  std::array<cu::Pointer, 3> blocks{};
  for (cu::Pointer& block : blocks) {
    check(cuMemAlloc_v2(&block, bytes));
    stamp(block, bytes, 7);
  }
  const auto [before, block, after] = blocks;
  std::vector<char> host(2 * bytes);
  const auto rows = [&](std::size_t first_row, std::size_t count) {
    const cu::Copy2D copy{.from = {.device = detail::address_of(host.data()), .pitch = 512},
                          .to = {.y = first_row, .device = block, .pitch = 1024},
                          .width_bytes = 512,
                          .height = count};
    return cuMemcpy2DAsync_v2(&copy, nullptr);
  };
  for (const cu::Result result :
       {cuMemcpyHtoD_v2(block, host.data(), 2 * bytes), cuMemcpyDtoH_v2(host.data(), block + 1, bytes),
        cuMemcpyAsync(before, block + 512, bytes, nullptr), cuMemsetD8Async(block, 0, bytes + 1, nullptr),
        rows(0, 5), rows(4, 1)}) {
    expect(result == cu::invalid_value);
  }
  check(rows(1, 3));
  check(cuMemsetD8Async(block, 0, bytes, nullptr));
  expect(has_stamp(before, bytes, 7) && has_stamp(block, bytes, 0) && has_stamp(after, bytes, 7));
}

constexpr std::size_t shared_bytes = (9 * mebibyte) + 512;
constexpr const char* handle_variable = "SHARED_HANDLE";

void share_with_a_child() {
  cu::Pointer small = 0;
  cu::Pointer block = 0;
  check(cuMemAlloc_v2(&small, (3 * mebibyte) + 512));
  check(cuMemAlloc_v2(&block, shared_bytes));
  stamp(block, shared_bytes, 5);
  cu::IpcHandle handle{};
  cu::IpcHandle again{};
  check(cuIpcGetMemHandle(&handle, block));
  check(cuIpcGetMemHandle(&again, block));
  tell("the same handle", handle == again);
  cu::Pointer own = 0;
  tell("opens here", cuIpcOpenMemHandle_v2(&own, handle, cu::ipc_lazy_peer_access) == cu::success);
  std::fflush(stdout);

  std::string text;
  for (const unsigned byte : handle)
    text += {static_cast<char>('a' + (byte / 16)), static_cast<char>('a' + (byte % 16))};
  setenv(handle_variable, text.c_str(), 1);
  std::array<std::string, 3> words{"/proc/self/exe", "open_shared", "-"};
  const std::array<char*, 4> command{words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t child = 0;
  int status = -1;
  expect(posix_spawn(&child, command[0], nullptr, nullptr, command.data(), environ) == 0);
  expect(waitpid(child, &status, 0) == child && status == 0);
  tell("sees the child's", has_stamp(block, shared_bytes, 6));

  check(cuMemFree_v2(block));
  check(cuMemAlloc_v2(&block, shared_bytes));
  check(cuIpcGetMemHandle(&again, block));
  tell("a new handle", handle != again);
}

void open_shared() {
  const std::string_view text = std::getenv(handle_variable);
  cu::IpcHandle handle{};
  for (std::size_t index = 0; index < handle.size(); ++index)
    handle.at(index) =
        static_cast<unsigned char>(((text[2 * index] - 'a') * 16) + text[(2 * index) + 1] - 'a');
  cu::Pointer block = 0;
  check(cuIpcOpenMemHandle_v2(&block, handle, cu::ipc_lazy_peer_access));
  cu::Pointer start = 0;
  std::size_t bytes = 0;
  check(cuMemGetAddressRange_v2(&start, &bytes, block + shared_bytes - 1));
  tell("one range", start == block && bytes >= shared_bytes);
  tell("sees the parent's", has_stamp(block, shared_bytes, 5));
  stamp(block, shared_bytes, 6);
  check(cuCtxSynchronize());
  tell("can free", cuMemFree_v2(block) == cu::success);
  check(cuIpcCloseMemHandle(block));
  tell("closes twice", cuIpcCloseMemHandle(block) == cu::success);
}

}  // namespace

BudgetScenarios observing_scenarios() {
  return {{"pointers", ask_about_pointers},
          {"past_the_end", pass_the_end},
          {"share", share_with_a_child},
          {"open_shared", open_shared}};
}

}  // namespace plimsoll::test

// Programs that use libplimsoll.so as a user's would, for the tests that need a whole process.
// Each returns zero if all was as it should be. PLIMSOLL_DEVICE selects the device.

#include <plimsoll/plimsoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <plimsoll/plimsoll.hpp>
#include <thread>

#include "common/cuda_extras.hpp"

namespace {

namespace pl = plimsoll;
using namespace pl::literals;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "expected that %s\n", what);
  _exit(1);
}

/// Made before the device is opened, and so destroyed after the driver has shut down.
pl::Device global_device;
pl::Array<char> global_block;
pl::Arena global_arena;
thread_local pl::Array<char> thread_block;

void fill_globals() {
  global_device = pl::Device::open();
  global_block = {global_device, 4_MiB, global_device.make_stream()};
  global_block.declare_use(global_device.make_stream());
  global_arena = global_device.reserve(2_MiB);
  thread_block = {global_device, 100, global_device.make_stream()};
  static const pl::Array<char> late_block{
      global_device, 100, global_device.make_stream(), {.arena = &global_arena}};
  std::thread{[] { thread_block = {global_device, 100, global_device.make_stream()}; }}.join();
}

void leave_by_exit() {
  fill_globals();
  std::exit(0);
}

void leave_after_reset() {
  fill_globals();
  expect(pl::test::CudaExtras{}.stand_in_reset(0) == 0, "the reset works");
  try {
    std::ignore = global_device.make_stream();
    expect(false, "the device cannot be used after a reset");
  } catch (const pl::Error& error) {
    expect(std::strstr(error.what(), "reset") != nullptr, "the error names the reset");
  }
}

template <class Body>
void expect_fork_error(Body body) {
  try {
    body();
    expect(false, "the child is refused");
  } catch (const pl::Error& error) {
    expect(error.code() == pl::ErrorCode::forked && std::strstr(error.what(), "fork") != nullptr,
           "it names fork");
  }
}

void fork_while_allocating() {
  fill_globals();
  const pl::Device& device = global_device;
  const bool is_host = device.info().host_accessible;
  if (is_host) *global_block.data() = 1;
  void* loose = device.allocate(1, device.default_stream());
  std::atomic<bool> is_done{false};
  const std::jthread busy{[&] {
    for (const pl::Stream stream = device.make_stream(); !is_done; device.trim({.wait = true})) {
      const pl::Array<char> block{device, 3_MiB, stream, {.label = "busy"}};
    }
  }};

  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      char* parents = global_block.data();
      global_block.reset();
      global_arena = {};
      expect(plimsoll_free(loose) == PLIMSOLL_SUCCESS, "a free in the child does nothing");
      expect_fork_error([&] { std::ignore = device.allocate(1, device.default_stream()); });
      if (!is_host) expect_fork_error([] { pl::Device::open(); });
      if (is_host) expect(std::exchange(*parents, 3) == 1, "the child has a copy of the parent's block");
      const pl::Device own = pl::Device::open("host");
      *pl::Array<char>{own, 4_MiB, own.default_stream(), {.label = "child"}}.data() = 2;
      _exit(0);
    }
    int status = 1;
    expect(waitpid(child, &status, 0) == child && status == 0, "the child ends well");
  }
  is_done = true;
  expect(!is_host || *global_block.data() == 1, "the parent's block is unchanged");
  device.deallocate(loose, device.default_stream());
}

void use_second_device() {
  const pl::Device second = pl::Device::open("cuda:1");
  const pl::Stream stream = second.make_stream();
  const pl::test::CudaExtras cuda;
  const auto current = reinterpret_cast<int (*)(void**)>(dlsym(cuda.library, "cuCtxGetCurrent"));
  const auto retain = reinterpret_cast<int (*)(void**, int)>(dlsym(cuda.library, "cuDevicePrimaryCtxRetain"));
  const std::array blocks{second.allocate(4_MiB, stream), second.allocate(1, second.default_stream())};

  unsigned flags = 0;
  int is_active = 1;
  expect(pl::Device::list().devices.size() == 3, "both GPUs and the host are listed");
  expect(cuda.context_state(0, &flags, &is_active) == 0 && is_active == 0,
         "the unused device has no context");
  std::thread{[&] {
    void* first = nullptr;
    void* after = nullptr;
    expect(retain(&first, 0) == 0 && cuda.context_set(first) == 0, "device 0 can be made current");
    second.deallocate(blocks[0], second.default_stream());
    expect(plimsoll_free(blocks[1]) == PLIMSOLL_SUCCESS, "the pointer finds its device");
    expect(second.trim({.wait = true}) == 6_MiB, "the memory went back to the right heap");
    expect(current(&after) == 0 && after == first, "the caller's device is unchanged");
  }}.join();

  try {
    std::ignore = pl::Device::open("cuda:0").wrap_stream(stream.native());
    expect(false, "another device's stream is refused");
  } catch (const pl::Error& error) {
    expect(error.code() == pl::ErrorCode::invalid_argument, "that is an invalid argument");
  }
}

void print_device() {
  const pl::Device device = pl::Device::open();
  std::printf("%s %zu %d\n", device.info().name.c_str(), device.budget_bytes(),
              device.info().maps_pages ? 1 : 0);
}

void record() {
  const pl::Device device = pl::Device::open("auto", {.budget = 64_MiB});
  const pl::Stream stream = device.make_stream();
  const pl::Array<char> matrix{device, 3_MiB, stream, {.alignment = 4096, .label = "matrix"}};
  matrix.declare_use(device.default_stream());
  expect(!device.would_fit(1_GiB), "the budget holds");
  try {
    std::ignore = device.allocate(1_GiB, stream);
  } catch (const pl::OutOfMemory&) {
    const pl::Arena arena = device.reserve(4_MiB);
    const pl::Array<char> inside{device, 100, stream, {.arena = &arena}};
  }
}

void record_threads() {
  const pl::Device device = pl::Device::open();
  const auto work = [&] {
    for (int round = 0; round < 25'000; ++round) {
      const pl::Array<char> block{device, 1000, device.default_stream(), {.label = "shared"}};
    }
  };
  const std::jthread other{work};
  work();
}

void record_and_die() {
  record_threads();
  raise(SIGKILL);
}

std::vector<unsigned char> shared_contents() {
  std::vector<unsigned char> bytes(100_MiB);
  for (std::size_t index = 0; index < bytes.size(); index += 4093)
    bytes[index] = static_cast<unsigned char>(index / 4093);
  return bytes;
}

/// The exported block comes on standard input.
void import_and_answer() {
  const pl::Device device = pl::Device::open();
  pl::ExportedBlock exported;
  expect(std::fread(&exported, sizeof(exported), 1, stdin) == 1, "the parent sends the block");
  const pl::ImportedBlock block = device.import_block(exported);
  std::vector<unsigned char> bytes(block.size_bytes());
  const pl::Stream stream = device.make_stream();
  stream.copy(bytes.data(), block.data(), bytes.size());
  stream.fill(static_cast<char*>(block.data()), 'c', 1);
  stream.synchronize();
  expect(bytes == shared_contents(), "the child reads the same bytes");
}

void export_from_fragments() {
  const pl::Device device = pl::Device::open("auto", {.budget = 256_MiB});
  const pl::Stream stream = device.make_stream();
  std::vector<pl::Array<char>> blocks;
  while (blocks.size() < 64) blocks.emplace_back(device, 4_MiB, stream);
  for (std::size_t index = 0; index < blocks.size(); index += 2) blocks[index].reset();

  pl::Array<char> block{device, 100_MiB, stream, {.kind = pl::MemoryKind::shareable}};
  const auto bytes = shared_contents();
  stream.copy(block.data(), bytes.data(), bytes.size());
  stream.synchronize();
  const pl::ExportedBlock exported = device.export_block(block.data());
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  FILE* child = popen("exec /proc/$PPID/exe import", "w");
  expect(child != nullptr && std::fwrite(&exported, sizeof(exported), 1, child) == 1 && pclose(child) == 0,
         "the child succeeds");
  char first = 0;
  stream.copy(&first, block.data(), 1);
  stream.synchronize();
  expect(first == 'c', "the parent sees the child's write");
}

void leak() {
  fill_globals();
  std::ignore = global_device.allocate(3_KiB, global_device.default_stream(), {.label = "forgotten"});
}

void touch(long offset, bool after_free) {
  const pl::Device device = pl::Device::open("host", {.debug = true});
  pl::Array<char> block{device, 100, device.default_stream()};
  volatile char* byte = block.data() + offset;
  if (after_free) block.reset();
  *byte = 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> programs{
      {"return", fill_globals},
      {"exit", leave_by_exit},
      {"reset", leave_after_reset},
      {"fork", fork_while_allocating},
      {"second_device", use_second_device},
      {"print_device", print_device},
      {"record", record},
      {"record_threads", record_threads},
      {"record_and_die", record_and_die},
      {"leak", leak},
      {"export", export_from_fragments},
      {"import", import_and_answer},
      {"write_inside", [] { touch(99, false); }},
      {"write_past_end", [] { touch(100, false); }},
      {"write_after_free", [] { touch(0, true); }},
  };
  programs.at(argc == 2 ? argv[1] : "")();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// Programs in which memory could die under Plimsoll's own work: at an error, at exit and at a fork.
// Each returns zero if all was as it should be. PLIMSOLL_DEVICE selects the device.

#include <fcntl.h>
#include <plimsoll/malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <future>
#include <map>
#include <plimsoll/plimsoll.hpp>
#include <plimsoll/pmr.hpp>
#include <plimsoll/region.hpp>
#include <span>
#include <thread>

namespace {

namespace pl = plimsoll;
using namespace pl::literals;
using namespace std::chrono_literals;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "expected that %s\n", what);
  _exit(1);
}

void delay(const pl::Stream& stream) {
  stream.enqueue([] { std::this_thread::sleep_for(50ms); });
}

/// They are made before any device is opened, and so destroyed after its driver has shut down.
std::vector<char> global_source;
pl::Buffer<char> global_buffer;

void exit_under_moves() {
  const pl::Device device = pl::Device::open("auto", {.budget = 48_MiB});
  device.set_spilling(true, {.notice = false});
  const pl::Stream stream = device.make_stream();
  delay(stream);
  global_source.assign(16_MiB, 1);
  global_buffer = pl::Buffer{std::vector<char>(16_MiB)};
  global_buffer.copy_from(global_source.data(), stream);
  for (int round = 0; round < 4; ++round) {
    pl::Buffer dropped{std::vector<char>(40_MiB, 2)};
    stream.fill(dropped.read_write(stream), "x", 1, dropped.size());
    dropped.prefetch_host();
  }
  stream.enqueue([] { std::puts("finished"); });
}

void exit_under_copy() {
  const pl::Device device = pl::Device::open();
  const pl::Stream stream = device.make_stream();
  const pl::Block block = device.allocate_block(40_MiB, stream);
  global_source.assign(block.bytes, 1);
  delay(stream);
  stream.copy(block, global_source.data(), block.bytes);
  std::thread{[] { std::exit(0); }}.join();
}

void exit_behind_gate() {
  const pl::Stream stream = pl::Device::open().make_stream();
  global_buffer = pl::Buffer{std::vector<char>(4_MiB)};
  stream.enqueue([] { std::this_thread::sleep_for(1h); });
  stream.fill(global_buffer.read_write(stream), "x", 1, 4_MiB);
  global_buffer.prefetch_host();
}

void error_behind_gate() {
  const pl::Device device = pl::Device::open("host", {.budget = 8_MiB});
  const pl::Stream stream = device.make_stream();
  pl::Array<char> array{device, 4_MiB, stream};
  std::promise<void> gate;
  stream.enqueue([opened = gate.get_future().share()] { opened.wait(); });
  void* lost = mmap(nullptr, 4_KiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char kept = 0;
  stream.copy(array.data(), lost, 4_KiB);
  stream.fill(array.data(), 'k', 1);
  stream.copy(&kept, array.data(), 1);
  try {
    std::ignore = device.reserve(1_GiB);
  } catch (const pl::OutOfMemory&) {
    munmap(lost, 4_KiB);
  }
  gate.set_value();
  stream.synchronize();
  expect(kept == 'k', "the copies whose memory was kept are done");
}

bool is_all(std::span<const char> bytes, char value) {
  for (std::size_t index = 0; index < bytes.size(); index += 4001) {
    if (bytes[index] != value) return false;
  }
  return bytes.back() == value;
}

/// Each process then overwrites the arrays, the parent first.
void fork_over(const std::vector<std::span<char>>& arrays, char value) {
  const auto fill = [&](char with) {
    for (const auto array : arrays) std::memset(array.data(), with, array.size());
  };
  const auto hold = [&](char wanted) {
    return std::ranges::all_of(arrays, [&](auto array) { return is_all(array, wanted); });
  };
  fill(value);
  std::array<int, 2> written{};
  expect(pipe(written.data()) == 0, "there is a pipe");
  const pid_t child = fork();
  if (child == 0) {
    char signal = 0;
    expect(read(written[0], &signal, 1) == 1 && hold(value), "the child sees the arrays as they were");
    fill('c');
    _exit(0);
  }
  expect(hold(value), "the fork changes nothing");
  fill('p');
  int status = 1;
  expect(write(written[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0,
         "the child ends well");
  expect(hold('p'), "the child's writes stay its own");
}

/// Leaves every other block of a full heap free, so that a large one must be made of moved pages.
std::vector<pl::Array<char>> fragment(const pl::Device& device) {
  std::vector<pl::Array<char>> blocks;
  while (device.would_fit(3_MiB)) blocks.emplace_back(device, 3_MiB, device.default_stream());
  for (std::size_t index = 0; index < blocks.size(); index += 2) blocks[index].reset();
  return blocks;
}

void fork_with_arrays() {
  const pl::Device device = pl::Device::open("host", {.budget = 64_MiB});
  const pl::Stream stream = device.default_stream();
  pl::PmrResource resource{device};
  std::pmr::vector<char> small(100, &resource);
  pl::Array<char> pinned{device, 1_MiB, stream, {.kind = pl::MemoryKind::pinned}};
  pl::Array<char> shareable{device, 1_MiB, stream, {.kind = pl::MemoryKind::shareable}};
  const pl::ImportedBlock imported = device.import_block(device.export_block(shareable.data()));
  pl::Region region{1_MiB, {device}};
  const auto building = region.read_write_host();
  std::pmr::vector<char> in_region(100, &region);
  auto blocks = fragment(device);
  // Pages are moved both before a fork and after one.
  for (const char value : {'1', '2', '3'}) {
    pl::Array<char> moved{
        device, device.info().maps_pages ? 4_MiB + (4_MiB * static_cast<std::size_t>(value - '0')) : 1,
        stream};
    std::vector<std::span<char>> arrays{small, pinned, shareable, in_region, moved};
    for (auto& block : blocks) {
      if (!block.empty()) arrays.emplace_back(block);
    }
    fork_over(arrays, value);
  }
  expect(!device.info().maps_pages || device.statistics().pages_moved != 0, "pages have moved");
  *shareable.data() = 's';
  expect(*static_cast<char*>(imported.data()) == 's', "an exported block stays shared");
}

void reuse_descriptors() {
  const pl::Device device = pl::Device::open("host", {.budget = 48_MiB});
  auto blocks = fragment(device);
  std::ranges::fill(blocks[1], 'k');
  constexpr int most = 32;
  FILE* file = std::tmpfile();
  const int own = fcntl(fileno(file), F_DUPFD, most);
  expect(write(own, "mine", 4) == 4, "the program has a file");
  for (int number = 3; number < most; ++number) dup2(own, number);
  {
    pl::Array<char> moved{device, 12_MiB, device.default_stream()};
    fork_over({moved, blocks[3]}, 'm');
  }
  expect(is_all(blocks[1], 'k'), "a live block keeps its bytes");
  blocks.clear();
  device.trim({.wait = true});
  std::ranges::fill(pl::Array<char>{device, 8_MiB, device.default_stream()}, 'n');
  std::array<char, 8> text{};
  expect(pread(own, text.data(), text.size(), 0) == 4 && std::string_view{text.data()} == "mine",
         "the program's file is untouched");
}

void malloc_on_host() {
  for (std::size_t bytes = 8; bytes < 1_MiB; bytes *= 2) {
    void* pointer = nullptr;
    expect(plimsoll_malloc(bytes, 0, nullptr, &pointer) == PLIMSOLL_SUCCESS, "malloc works");
    plimsoll_free(pointer);
  }
}

void malloc_beside_budget() {
  const pl::Device device = pl::Device::open("host", {.budget = 8_MiB});
  malloc_on_host();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> programs{
      {"error_behind_gate", error_behind_gate},
      {"exit_under_moves", exit_under_moves},
      {"exit_under_copy", exit_under_copy},
      {"exit_behind_gate", exit_behind_gate},
      {"fork", fork_with_arrays},
      {"reuse_descriptors", reuse_descriptors},
      {"malloc", malloc_on_host},
      {"malloc_beside_budget", malloc_beside_budget},
  };
  alarm(60);
  programs.at(argc == 2 ? argv[1] : "")();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

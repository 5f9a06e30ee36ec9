#pragma once

// What the OpenCL program and the SYCL program both do, each through its own Backend.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <plimsoll/plimsoll.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "../memory/script.hpp"

namespace scenes {

constexpr std::size_t mib = std::size_t{1} << 20U;

/// One queue on one device. Nothing but `wait` and `download` waits.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Null if it is refused with the API's own error.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* block) = 0;
  virtual void upload(void* block, std::size_t offset, const void* host, std::size_t bytes) = 0;
  virtual void download(void* host, void* block, std::size_t bytes) = 0;
  virtual void copy(void* to, void* from, std::size_t bytes) = 0;
  /// A kernel that adds one to the block's first int, after `delay` steps of other work.
  virtual void advance(void* block, int delay) = 0;
  virtual void wait() = 0;
  /// Later commands wait until the program opens the gate.
  virtual void close_gate() = 0;
  virtual void open_gate() = 0;
  virtual std::size_t total_bytes() = 0;
  virtual std::size_t largest_bytes() = 0;

  void* zeroed(std::size_t bytes) {
    static const int zero = 0;
    void* block = allocate(bytes);
    if (block == nullptr) return nullptr;
    upload(block, 0, &zero, sizeof zero);
    wait();
    return block;
  }
  int count_in(void* block) {
    int count = 0;
    download(&count, block, sizeof count);
    return count;
  }
  void finish_with(void* block) {
    wait();
    std::printf("count %d\n", count_in(block));
    release(block);
  }
};

inline void known_amounts(Backend& queue) {
  std::vector<int> host(mib / sizeof(int));
  void* first = queue.allocate(4 * mib);
  void* second = queue.allocate(2 * mib);
  queue.upload(first, 0, host.data(), mib);
  for (int round = 0; round < 3; ++round) queue.advance(first, 0);
  queue.copy(second, first, mib / 2);
  queue.download(host.data(), second, mib / 4);
  queue.release(first);
  queue.release(second);
  queue.release(queue.allocate(5 * mib));
  std::printf("count %d\n", host[0]);
}

inline void block_each_round(Backend& queue, bool is_released) {
  for (int round = 0; round < 64; ++round) {
    void* block = queue.allocate(mib / 4);
    queue.advance(block, 0);
    queue.wait();
    if (is_released) queue.release(block);
  }
}

/// The device falls behind for as long as the program does not wait.
inline void many_kernels(Backend& queue, bool waits, bool is_killed = false) {
  void* block = queue.zeroed(mib);
  queue.advance(block, 0);
  queue.wait();
  if (!waits) queue.close_gate();
  for (int round = 1; round < 20'000; ++round) {
    queue.advance(block, 0);
    if (waits && round % 100 == 0) queue.wait();
  }
  if (is_killed) kill(getpid(), SIGKILL);
  if (!waits) queue.open_gate();
  queue.finish_with(block);
}

inline void rounds_of_kernels(Backend& queue, bool goes_back_and_forth) {
  std::vector<char> host(mib);
  void* block = queue.allocate(mib);
  for (int round = 0; round < 32; ++round) {
    if (goes_back_and_forth || round == 0) queue.upload(block, 0, host.data(), mib);
    queue.advance(block, 0);
    if (goes_back_and_forth || round == 31) queue.download(host.data(), block, mib);
  }
  queue.finish_with(block);
}

inline void upload_in_pieces(Backend& queue, std::size_t piece_bytes) {
  const std::vector<char> host(mib / 4);
  void* block = queue.allocate(host.size());
  for (std::size_t offset = 0; offset < host.size(); offset += piece_bytes) {
    queue.upload(block, offset, &host[offset], piece_bytes);
  }
  queue.advance(block, 0);
  queue.finish_with(block);
}

inline void scratch_for_each_round(Backend& queue, bool is_kept) {
  void* scratch = nullptr;
  for (int round = 0; round < 1200; ++round) {
    if (scratch == nullptr) scratch = queue.allocate(mib / 16);
    queue.advance(scratch, 0);
    queue.wait();
    if (!is_kept) queue.release(std::exchange(scratch, nullptr));
  }
  if (scratch != nullptr) queue.release(scratch);
}

inline void slow_kernels(Backend& queue, bool is_gated) {
  void* block = queue.zeroed(mib);
  queue.advance(block, 0);
  queue.wait();
  queue.advance(block, 4'000'000);  // It ends while the gate is behind it.
  if (is_gated) queue.close_gate();
  for (int round = 2; round < 300; ++round) queue.advance(block, 400'000);
  if (is_gated) queue.open_gate();
  queue.finish_with(block);
}

inline void use_plimsoll(const std::string& device_name) {
  const auto device = plimsoll::Device::open(device_name);
  const auto stream = device.make_stream();
  std::vector<void*> blocks;
  try {
    while (blocks.size() < 8) blocks.push_back(device.allocate(8 * mib, stream));
  } catch (const plimsoll::OutOfMemory&) {
    std::printf("refused\n");
  }
  std::printf("%zu blocks\n", blocks.size());
  for (void* block : blocks) device.deallocate(block, stream);
  stream.synchronize();
}

using Scenes = std::map<std::string, std::function<void()>>;

/// Plays the scene that the command line names: one of `scenes`, or one of those above.
inline int play(int argc, char** argv, Backend& queue, Scenes scenes) {
  scenes.insert(
      {{"known_amounts", [&] { known_amounts(queue); }},
       {"leak", [&] { block_each_round(queue, false); }},
       {"no_leak", [&] { block_each_round(queue, true); }},
       {"backlog", [&] { many_kernels(queue, false); }},
       {"killed_backlog", [&] { many_kernels(queue, false, true); }},
       {"no_backlog", [&] { many_kernels(queue, true); }},
       {"ping_pong", [&] { rounds_of_kernels(queue, true); }},
       {"no_ping_pong", [&] { rounds_of_kernels(queue, false); }},
       {"small_copies", [&] { upload_in_pieces(queue, 512); }},
       {"no_small_copies", [&] { upload_in_pieces(queue, mib / 4); }},
       {"churn", [&] { scratch_for_each_round(queue, false); }},
       {"no_churn", [&] { scratch_for_each_round(queue, true); }},
       {"script", [&] { plimsoll::test::play_script(queue, argv[2]); }},
       {"slow_kernels", [&] { slow_kernels(queue, false); }},
       {"gated_kernels", [&] { slow_kernels(queue, true); }},
       {"capacity", [&] { std::printf("%zu %zu\n", queue.total_bytes(), queue.largest_bytes()); }}});
  alarm(60);  // A deadlock fails its test, and does not hold up the others.
  scenes.at(argc > 1 ? argv[1] : "")();
  return 0;
}

}  // namespace scenes

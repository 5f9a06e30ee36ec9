// Three threads with two streams each compute on about 48 MiB, and keep on the host what each word should be.

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <random>
#include <string>
#include <vector>

#include "tracer/cuda/paging/program.hpp"

namespace plimsoll::test {
namespace {

constexpr unsigned worker_count = 3;
constexpr unsigned steps_in_phase = 30;
constexpr std::size_t most_block_words = 28;
constexpr std::size_t most_block_bytes = most_block_words * kernels::stride_bytes;
constexpr std::size_t stride_words = kernels::stride_bytes / sizeof(std::uint32_t);

class Worker {
 public:
  Worker(const Kernels& kernels, unsigned seed, bool injects_faults)
      : kernels_{kernels}, random_{seed}, gpu_{simulated_gpu()}, injects_faults_{injects_faults} {
    check(cuMemAlloc_v2(&targets_, blocks_.size() * sizeof(kernels::Target)));
    check(cuMemHostAlloc(&pinned_, most_block_bytes, cu::host_portable_and_mapped));
    for (Block& block : blocks_) block.stream = streams_.at(below(streams_.size()));
  }

  void step() {
    Block& block = blocks_.at(below(blocks_.size()));
    if (block.words.empty() && !allocate(block)) return;
    switch (below(15)) {
      case 0: free(block); break;
      case 1: verify(block); break;
      case 2: change_stream(block); break;
      case 3: replay(block); break;
      case 4: copy_into(block); break;
      case 5: disturb(); break;
      case 6: upload(block); break;
      case 7: download(block); break;
      case 8: fill(block); break;
      default: mix(block, below(2) == 0);
    }
  }

  /// No gate can close meanwhile, and the thread does not wait for the device either.
  void run_behind_a_waiting_kernel() {
    cu::Handle stream = new_stream();
    flag_.make_stream_wait(kernels_, stream);
    for (Block& block : blocks_) {
      if (!block.words.empty()) mix(block, false);
    }
    flag_.raise();
    check(cuStreamDestroy_v2(stream));
  }

  void finish() {
    for (Block& block : blocks_) {
      if (!block.words.empty()) free(block);
    }
  }

 private:
  struct Block {
    cu::Pointer address = 0;
    cu::Handle stream = nullptr;
    std::vector<std::uint32_t> words;

    [[nodiscard]] std::size_t bytes() const { return words.size() * kernels::stride_bytes; }
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }

  [[nodiscard]] cu::Pointer target_of(const Block& block) const {
    return targets_ + (static_cast<std::size_t>(&block - blocks_.data()) * sizeof(kernels::Target));
  }

  /// The host limit or a fault may refuse it.
  bool allocate(Block& block) {
    const std::size_t count = 8 + below(most_block_words - 7);
    const cu::Result result = cuMemAlloc_v2(&block.address, count * kernels::stride_bytes);
    if (result == cu::out_of_memory || (result != cu::success && injects_faults_)) return false;
    check(result);
    block.words.resize(count);
    fill(block);
    const kernels::Target target{block.address, count};
    check(cuMemcpyAsync(target_of(block), detail::address_of(&target), sizeof target, block.stream));
    check(cuStreamSynchronize(block.stream));
    return true;
  }

  void fill(Block& block) {
    const auto byte = static_cast<unsigned char>(random_());
    check(cuMemsetD8Async(block.address, byte, block.bytes(), block.stream));
    std::ranges::fill(block.words, byte * 0x01010101U);
  }

  std::uint32_t* pinned_or_pageable() {
    return below(2) == 0 ? static_cast<std::uint32_t*>(pinned_) : pageable_.data();
  }

  /// Half of the copies take no stream. The host's memory is free again afterwards.
  void copy(const Block& block, cu::Pointer to, cu::Pointer from, std::size_t bytes, auto without_stream) {
    const bool has_stream = below(2) == 0;
    if (has_stream) check(cuMemcpyAsync(to, from, bytes, block.stream));
    check(cuStreamSynchronize(block.stream));
    if (has_stream) return;
    check(without_stream());
    check(cuStreamSynchronize(nullptr));
  }

  void upload(Block& block) {
    std::uint32_t* host = pinned_or_pageable();
    for (std::size_t index = 0; index < block.words.size(); ++index)
      host[index * stride_words] = block.words[index] = static_cast<std::uint32_t>(random_());
    if (below(3) != 0) {
      copy(block, block.address, detail::address_of(host), block.bytes(),
           [&] { return cuMemcpyHtoD_v2(block.address, host, block.bytes()); });
      return;
    }
    const cu::Copy2D rows{.from = {.device = detail::address_of(host), .pitch = kernels::stride_bytes},
                          .to = {.device = block.address, .pitch = kernels::stride_bytes},
                          .width_bytes = 4,
                          .height = block.words.size()};
    check(cuMemcpy2DAsync_v2(&rows, block.stream));
    check(cuStreamSynchronize(block.stream));
  }

  void download(const Block& block) {
    std::uint32_t* host = pinned_or_pageable();
    copy(block, detail::address_of(host), block.address, block.bytes(),
         [&] { return cuMemcpyDtoH_v2(host, block.address, block.bytes()); });
    for (std::size_t index = 0; index < block.words.size(); ++index)
      expect(host[index * stride_words] == block.words[index]);
  }

  void free(Block& block) {
    verify(block);
    // The free must keep this kernel's pages from others.
    mix(block, true);
    check(below(2) == 0 ? cuMemFree_v2(block.address) : cuMemFreeAsync(block.address, block.stream));
    block.words.clear();
  }

  void verify(const Block& block) {
    std::vector<std::uint32_t> found(block.words.size());
    const cu::Copy2D rows{.from = {.device = block.address, .pitch = kernels::stride_bytes},
                          .to = {.device = detail::address_of(found.data()), .pitch = 4},
                          .width_bytes = 4,
                          .height = found.size()};
    check(cuMemcpy2DAsync_v2(&rows, block.stream));
    check(cuStreamSynchronize(block.stream));
    expect(found == block.words);
    int type = 0;
    check(cuPointerGetAttribute(&type, cu::pointer_memory_type, block.address + below(block.bytes())));
    expect(type == cu::memory_type_device);
  }

  void launch(const Block& block, std::uint32_t value, bool is_hidden) {
    is_hidden ? kernels_.mix_hidden(block.stream, value, target_of(block))
              : kernels_.mix(block.stream, value, {block.address, block.words.size()});
  }

  static void expect_mixed(Block& block, std::uint32_t value) {
    for (std::uint32_t& word : block.words) word = kernels::mixed(word, value);
  }

  void mix(Block& block, bool is_hidden) {
    const auto value = static_cast<std::uint32_t>(random_());
    launch(block, value, is_hidden);
    expect_mixed(block, value);
  }

  /// Pages may move between the graph's launches.
  void replay(Block& block) {
    const auto value = static_cast<std::uint32_t>(random_());
    cu::Handle graph = captured(block.stream, [&] {
      check(cuMemsetD8Async(block.address + kernels::stride_bytes, 0, block.bytes() / 2, block.stream));
      launch(block, value, below(2) == 0);
      check(cuMemcpyAsync(block.address, block.address + block.bytes() - kernels::stride_bytes, 4,
                          block.stream));
    });
    for (int round = 0; round < 2; ++round) {
      check(cuGraphLaunch(graph, block.stream));
      std::fill_n(block.words.begin() + 1, (block.words.size() + 1) / 2, 0);
      expect_mixed(block, value);
      block.words.front() = block.words.back();
      if (Block& other = blocks_.at(below(blocks_.size())); !other.words.empty()) mix(other, false);
    }
    check(cuGraphExecDestroy(graph));
  }

  void change_stream(Block& block) {
    cu::Handle event = nullptr;
    // A fault may hit these calls too.
    if (cuEventCreate(&event, cu::event_disable_timing) != cu::success) return;
    check(cuEventRecord(event, block.stream));
    block.stream = streams_.at(block.stream == streams_[0] ? 1 : 0);
    check(cuStreamWaitEvent(block.stream, event, 0));
    check(cuEventDestroy_v2(event));
  }

  void copy_into(Block& block) {
    const Block& source = blocks_.at(below(blocks_.size()));
    if (&source == &block || source.words.empty() || source.stream != block.stream) return;
    const std::size_t count = std::min(source.words.size(), block.words.size());
    const std::size_t bytes = count * kernels::stride_bytes;
    if (below(2) == 0) {
      check(cuMemcpyAsync(block.address, source.address, bytes, block.stream));
    } else {
      copy(block, block.address, source.address, bytes,
           [&] { return cuMemcpyDtoD_v2(block.address, source.address, bytes); });
    }
    std::copy_n(source.words.begin(), count, block.words.begin());
  }

  void disturb() {
    if (!injects_faults_) return;
    gpu_->fail_call({Call::reserve, Call::create, Call::map, Call::grant, Call::make_event},
                    static_cast<unsigned>(1 + below(8)), {.is_out_of_memory = below(2) == 0});
  }

  const Kernels& kernels_;
  std::mt19937 random_;
  SimulatedGpu* gpu_;
  bool injects_faults_;
  std::array<cu::Handle, 2> streams_{new_stream(), new_stream()};
  std::array<Block, 4> blocks_;
  cu::Pointer targets_ = 0;
  void* pinned_ = nullptr;
  std::vector<std::uint32_t> pageable_ = std::vector<std::uint32_t>(most_block_bytes / 4);
  HostFlag flag_;
};

constexpr std::size_t shared_words = 16;
constexpr std::uint32_t childs_value = 12345;

/// It is cold by the time that it is exported, and must then stay where the child has mapped it.
class SharedBlock {
 public:
  SharedBlock() {
    check(cuMemAlloc_v2(&address_, bytes));
    check(cuMemsetD8Async(address_, 1, bytes, nullptr));
    check(cuStreamSynchronize(nullptr));
  }

  void give_to_child() {
    cu::IpcHandle handle{};
    check(cuIpcGetMemHandle(&handle, address_));
    std::array<int, 2> ends{};
    expect(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    posix_spawn_file_actions_t actions{};
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    std::array<std::string, 2> words{"/proc/self/exe", "child"};
    const std::array<char*, 3> command{words[0].data(), words[1].data(), nullptr};
    expect(posix_spawn(&child_, command[0], &actions, nullptr, command.data(), environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    socket_ = ends[0];
    char has_opened = 0;
    expect(write(socket_, handle.data(), handle.size()) == sizeof handle &&
           read(socket_, &has_opened, 1) == 1);
  }

  void verify_childs_work() const {
    close(socket_);
    int status = -1;
    expect(waitpid(child_, &status, 0) == child_ && status == 0);
    for (std::size_t offset = 0; offset < bytes; offset += kernels::stride_bytes) {
      std::uint32_t word = 0;
      check(cuMemcpyDtoH_v2(&word, address_ + offset, sizeof word));
      expect(word == kernels::mixed(0x01010101, childs_value));
    }
  }

 private:
  static constexpr std::size_t bytes = shared_words * kernels::stride_bytes;

  cu::Pointer address_ = 0;
  pid_t child_ = 0;
  int socket_ = -1;
};

void run_phase(std::vector<Worker>& workers) {
  std::vector<std::jthread> threads;
  threads.reserve(workers.size());
  for (Worker& worker : workers) {
    threads.emplace_back([&worker] {
      use_device(0);
      for (unsigned step = 0; step < steps_in_phase; ++step) worker.step();
    });
  }
}

}  // namespace

void compute_at_random(const RandomRun& run) {
  const auto end = std::chrono::steady_clock::now() + run.least_time;
  const Kernels kernels;
  std::optional<SharedBlock> shared;
  if (run.shares) shared.emplace();
  std::vector<Worker> workers;
  workers.reserve(worker_count);
  for (unsigned index = 0; index < worker_count; ++index)
    workers.emplace_back(kernels, (run.seed * worker_count) + index, run.injects_faults);

  run_phase(workers);
  if (shared) shared->give_to_child();
  do {
    run_phase(workers);
  } while (std::chrono::steady_clock::now() < end);
  if (shared) shared->verify_childs_work();
  workers.front().run_behind_a_waiting_kernel();
  run_phase(workers);
  for (Worker& worker : workers) worker.finish();
  check(cuCtxSynchronize());
}

void mix_into_shared_block() {
  const Kernels kernels;
  cu::IpcHandle handle{};
  expect(recv(STDIN_FILENO, handle.data(), handle.size(), MSG_WAITALL) == sizeof handle);
  cu::Pointer address = 0;
  check(cuIpcOpenMemHandle_v2(&address, handle, cu::ipc_lazy_peer_access));
  char nothing = 0;
  expect(write(STDIN_FILENO, &nothing, 1) == 1 && read(STDIN_FILENO, &nothing, 1) == 0);
  kernels.mix(nullptr, childs_value, {address, shared_words});
  check(cuCtxSynchronize());
  check(cuIpcCloseMemHandle(address));
}

}  // namespace plimsoll::test

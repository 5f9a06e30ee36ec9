// Three threads with two streams each compute on about 48 MiB, and keep on the host what each word should be.

#include <barrier>
#include <random>
#include <vector>

#include "tracer/cuda/paging/program.hpp"

namespace plimsoll::test {
namespace {

constexpr unsigned worker_count = 3;
constexpr unsigned phase_count = 3;
constexpr unsigned steps_in_phase = 30;
constexpr std::size_t most_block_words = 28;

class Worker {
 public:
  Worker(const Kernels& kernels, unsigned seed, bool injects_faults)
      : kernels_{kernels}, random_{seed}, gpu_{simulated_gpu()}, injects_faults_{injects_faults} {
    check(cuMemAlloc_v2(&targets_, blocks_.size() * sizeof(kernels::Target)));
    for (Block& block : blocks_) block.stream = streams_.at(below(streams_.size()));
  }

  void step() {
    Block& block = blocks_.at(below(blocks_.size()));
    if (block.words.empty() && !allocate(block)) return;
    switch (below(12)) {
      case 0: free(block); break;
      case 1: verify(block); break;
      case 2: change_stream(block); break;
      case 3: replay(block); break;
      case 4: copy_into(block); break;
      case 5: disturb(); break;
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
    const auto byte = static_cast<unsigned char>(random_());
    block.words.assign(count, byte * 0x01010101U);
    for (std::size_t offset = 0; offset < block.bytes(); offset += kernels::stride_bytes)
      check(cuMemsetD8Async(block.address + offset, byte, 4, block.stream));
    const kernels::Target target{block.address, count};
    check(cuMemcpyAsync(target_of(block), detail::address_of(&target), sizeof target, block.stream));
    check(cuStreamSynchronize(block.stream));
    return true;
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
      launch(block, value, below(2) == 0);
      check(cuMemcpyAsync(block.address, block.address + block.bytes() - kernels::stride_bytes, 4,
                          block.stream));
    });
    for (int round = 0; round < 2; ++round) {
      check(cuGraphLaunch(graph, block.stream));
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
    check(cuMemcpyAsync(block.address, source.address, count * kernels::stride_bytes, block.stream));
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
  HostFlag flag_;
};

}  // namespace

void compute_at_random(unsigned seed, bool injects_faults) {
  const Kernels kernels;
  std::vector<Worker> workers;
  workers.reserve(worker_count);
  for (unsigned index = 0; index < worker_count; ++index)
    workers.emplace_back(kernels, (seed * worker_count) + index, injects_faults);

  std::barrier phase_ends{worker_count};
  const auto work = [&](unsigned index) {
    use_device(0);
    for (unsigned phase = 0; phase < phase_count; ++phase) {
      if (phase == phase_count - 1 && index == 0) workers[index].run_behind_a_waiting_kernel();
      for (unsigned step = 0; step < steps_in_phase; ++step) workers[index].step();
      phase_ends.arrive_and_wait();
    }
    workers[index].finish();
  };
  std::vector<std::jthread> threads;
  threads.reserve(worker_count);
  for (unsigned index = 0; index < worker_count; ++index) threads.emplace_back(work, index);
  threads.clear();
  check(cuCtxSynchronize());
}

}  // namespace plimsoll::test

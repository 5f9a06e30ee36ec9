#pragma once

#include "common/cuda_kernels.hpp"
#include "support/trace/paging_link.hpp"
#include "tracer/cuda/memory/program.hpp"

namespace plimsoll::test {

/// The kernels of cuda_kernels.hpp, in the thread's context.
struct Kernels {
  Kernels();

  static void launch(cu::Handle kernel, cu::Handle stream, void** each, void** extra = nullptr) {
    check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, each, extra));
  }
  void mix(cu::Handle stream, std::uint32_t value, kernels::Target target) const {
    std::array<void*, 2> each{&value, &target};
    launch(mixing, stream, each.data());
  }
  void mix_hidden(cu::Handle stream, std::uint32_t value, cu::Pointer place) const {
    std::array<void*, 2> each{&value, &place};
    launch(hidden_mixing, stream, each.data());
  }

  cu::Handle module = nullptr;
  cu::Handle mixing = nullptr;
  cu::Handle hidden_mixing = nullptr;
  cu::Handle waiting = nullptr;
};

/// A word of pinned memory for which a kernel waits.
class HostFlag {
 public:
  HostFlag() { check(cuMemHostAlloc(&word_, 4, cu::host_portable_and_mapped)); }

  void make_stream_wait(const Kernels& kernels, cu::Handle stream) {
    word() = 0;
    void* each = static_cast<void*>(&word_);
    Kernels::launch(kernels.waiting, stream, &each);
  }
  void raise() { word() = 1; }

 private:
  std::atomic_ref<std::uint32_t> word() { return std::atomic_ref{*static_cast<std::uint32_t*>(word_)}; }

  void* word_ = nullptr;
};

/// Returns null on a real GPU.
SimulatedGpu* simulated_gpu(cu::Device device = 0);

/// Returns the executable graph of what `submit` gives to the stream.
template <class Submit>
cu::Handle captured(cu::Handle stream, const Submit& submit) {
  check(cuStreamBeginCapture_v2(stream, cu::capture_mode_relaxed));
  submit();
  cu::Handle graph = nullptr;
  cu::Handle executable = nullptr;
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiateWithFlags(&executable, graph, 0));
  check(cuGraphDestroy(graph));
  return executable;
}

detail::Gate& gate();
/// In these the program is its own pager.
BudgetScenarios gate_scenarios();
BudgetScenarios route_scenarios();

struct RandomRun {
  unsigned seed = 0;
  bool injects_faults = false;
  /// A child process has one more block open for part of the time.
  bool shares = false;
  std::chrono::seconds least_time{};
};
/// A program that knows nothing of paging, and checks every value that it computes.
void compute_at_random(const RandomRun& run);
/// It is that child, and gets the handle on its standard input.
void mix_into_shared_block();

}  // namespace plimsoll::test

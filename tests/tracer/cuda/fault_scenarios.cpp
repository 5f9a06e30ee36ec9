// For each finding, a loop that has the fault and, with `is_healthy`, its twin.

#include <atomic>
#include <thread>

#include "tracer/cuda/program.hpp"

// Outside Plimsoll's namespace, whose frames a report does not take for call sites.
namespace {

using plimsoll::test::check;
using plimsoll::test::CudaProgram;
using plimsoll::test::mebibyte;
namespace cu = plimsoll::detail::cu;

/// Gives the sampler time to see a round.
void dwell() { std::this_thread::sleep_for(std::chrono::milliseconds{4}); }

void finish_round(const CudaProgram& cuda) {
  cuda.launch(nullptr);
  check(cuda.cuStreamSynchronize(nullptr));
}

/// The twin keeps as much until exit, but takes it at the start.
[[gnu::noinline]] void leak_blocks(CudaProgram& cuda) {
  constexpr int rounds = 64;
  if (cuda.is_healthy) std::ignore = cuda.allocate(2 * mebibyte * rounds);
  for (int round = 0; round < rounds; ++round) {
    if (!cuda.is_healthy) std::ignore = cuda.allocate(2 * mebibyte);
    finish_round(cuda);
    dwell();
  }
}

[[gnu::noinline]] void leak_events(CudaProgram& cuda) {
  for (int round = 0; round < 5000; ++round) {
    cu::Handle event = cuda.make_event();
    cuda.launch(nullptr);
    check(cuda.cuEventRecord(event, nullptr));
    check(cuda.cuEventSynchronize(event));
    if (cuda.is_healthy) check(cuda.cuEventDestroy(event));
  }
}

/// It grows where each queued launch holds memory, and where the driver loses memory with each.
[[gnu::noinline]] void queue_up(CudaProgram& cuda) {
  // The stand-in would run the queue once the tracer has polled it, where a busy GPU would not.
  auto* gate = new (cuda.pin(4096)) std::atomic<std::uint32_t>{cuda.is_healthy ? 1U : 0U};
  cuda.launch(nullptr);
  check(cuda.cuStreamWaitValue32(nullptr, plimsoll::detail::address_of(gate), 1, cu::wait_until_at_least));
  for (int round = 0; round < 100; ++round) {
    cuda.launch(nullptr, 8);
    if (cuda.is_healthy) check(cuda.cuStreamSynchronize(nullptr));
    dwell();
  }
  *gate = 1;
  check(cuda.cuStreamSynchronize(nullptr));
  for (int round = 0; round < 5; ++round) dwell();
}

[[gnu::noinline]] void ping_pong(CudaProgram& cuda) {
  constexpr std::size_t bytes = 4 * mebibyte;
  constexpr int rounds = 50;
  const cu::Pointer device = cuda.allocate(bytes);
  void* host = cuda.pin(bytes);
  for (int round = 0; round < rounds; ++round) {
    if (!cuda.is_healthy || round == 0) check(cuda.cuMemcpyHtoD(device, host, bytes));
    cuda.launch(nullptr);
    if (!cuda.is_healthy || round == rounds - 1) check(cuda.cuMemcpyDtoH(host, device, bytes));
  }
  check(cuda.cuMemFree(device));
  check(cuda.cuMemFreeHost(host));
}

[[gnu::noinline]] void small_copies(CudaProgram& cuda) {
  const cu::Pointer device = cuda.allocate(mebibyte);
  void* host = cuda.pin(mebibyte);
  const std::size_t piece_bytes = cuda.is_healthy ? mebibyte : 128;
  for (std::size_t offset = 0; offset < mebibyte; offset += piece_bytes) {
    check(cuda.cuMemcpyHtoD(device + offset, static_cast<char*>(host) + offset, piece_bytes));
  }
  finish_round(cuda);
  check(cuda.cuMemFree(device));
  check(cuda.cuMemFreeHost(host));
}

[[gnu::noinline]] void churn(CudaProgram& cuda) {
  constexpr int rounds = 1000;
  cu::Pointer scratch = 0;
  for (int round = 0; round < rounds; ++round) {
    if (!cuda.is_healthy || round == 0) scratch = cuda.allocate(16 * mebibyte);
    finish_round(cuda);
    if (!cuda.is_healthy || round == rounds - 1) check(cuda.cuMemFree(scratch));
  }
}

}  // namespace

plimsoll::test::CudaScenario plimsoll::test::fault_scenario(std::string_view name) {
  const std::map<std::string_view, CudaScenario> all{
      {"leak_blocks", leak_blocks}, {"leak_events", leak_events},   {"queue_up", queue_up},
      {"ping_pong", ping_pong},     {"small_copies", small_copies}, {"churn", churn}};
  return all.contains(name) ? all.at(name) : nullptr;
}

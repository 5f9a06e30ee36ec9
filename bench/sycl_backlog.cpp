// Usage: bench_sycl_backlog by_hand|limiter|stream|unbounded COUNT
// Queues COUNT small kernels on sycl:0. One run measures one way, since a process's peak memory never falls.

#include <chrono>
#include <cstdio>
#include <fstream>
#include <plimsoll/sycl.hpp>
#include <plimsoll/sycl_backlog.hpp>
#include <string>

#include "process_status.hpp"

namespace {

namespace pl = plimsoll;

template <class Launch>
void run_loop(const std::string& way, std::size_t count, const pl::Stream& stream, Launch launch) {
  sycl::queue queue = pl::queue_of(stream);
  pl::BacklogLimiter limiter;
  if (way == "by_hand") {
    for (std::size_t index = 1; index <= count; ++index) {
      launch();
      if (index % 1000 == 0) queue.wait();
    }
  } else if (way == "limiter") {
    for (std::size_t index = 0; index < count; ++index) limiter.track(queue, launch());
  } else if (way == "stream") {
    for (std::size_t index = 0; index < count; ++index) stream.submit(launch);
  } else if (way == "unbounded") {
    for (std::size_t index = 0; index < count; ++index) launch();
  } else {
    throw std::invalid_argument{"there is no way called " + way};
  }
  queue.wait();
}

void measure(const std::string& way, std::size_t count) {
  const pl::Device device = pl::Device::open("sycl:0");
  const pl::Stream stream = device.make_stream();
  sycl::queue queue = pl::queue_of(stream);
  auto* counter = static_cast<std::size_t*>(device.allocate(2 * sizeof(std::size_t), stream));
  // A backlog builds up only if a kernel takes longer to run than to submit.
  const auto launch = [&] {
    return queue.single_task([=] {
      std::size_t noise = counter[1];
      for (int round = 0; round < 12'000; ++round) noise = (noise * noise) + 1;
      counter[1] = noise;
      ++*counter;
    });
  };
  launch();  // Compiles it.
  queue.memset(counter, 0, sizeof *counter).wait();

  std::ofstream{"/proc/self/clear_refs"} << 5;  // Forgets the compiler's peak.
  const std::size_t resident_before = bench::status_bytes("VmRSS:");
  const auto start = std::chrono::steady_clock::now();
  run_loop(way, count, stream, launch);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const std::size_t growth = std::max(bench::status_bytes("VmHWM:"), resident_before) - resident_before;

  std::size_t kernels_run = 0;
  queue.memcpy(&kernels_run, counter, sizeof *counter).wait();
  device.deallocate(counter, stream);
  if (kernels_run != count) throw std::runtime_error{"not every kernel ran"};
  std::printf("{\"kernels\":%zu,\"seconds\":%f,\"growth_bytes\":%zu}\n", count, time.count(), growth);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3)
      throw std::invalid_argument{"usage: bench_sycl_backlog by_hand|limiter|stream|unbounded COUNT"};
    measure(argv[1], std::stoul(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

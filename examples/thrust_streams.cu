// Sorts and reduces with Thrust on four threads and streams, with every container and temporary under one
// budget. The work needs more than the budget in all, so the streams reuse each other's memory.

#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>

#include <cstdint>
#include <cstdio>
#include <future>
#include <plimsoll/thrust.hpp>
#include <vector>

namespace pl = plimsoll;
using namespace pl::literals;

/// Permutes 0 .. count-1, as long as the count is not a multiple of the prime.
struct Shuffle {
  std::uint64_t count;
  __host__ __device__ std::uint32_t operator()(std::uint64_t index) const {
    return static_cast<std::uint32_t>(index * 2654435761U % count);
  }
};

bool sort_and_sum(const pl::Device& gpu, const pl::Stream& stream, std::size_t count) {
  const auto policy = pl::cuda::thrust_policy_nosync(gpu, stream);
  pl::cuda::DeviceVector<std::uint32_t> keys(count, pl::cuda::ThrustAllocator<std::uint32_t>{gpu});
  thrust::tabulate(policy, keys.begin(), keys.end(), Shuffle{count});
  thrust::sort(policy, keys.begin(), keys.end());
  const std::uint64_t sum = thrust::reduce(policy, keys.begin(), keys.end(), std::uint64_t{0});
  return sum == count * (count - 1) / 2 && thrust::is_sorted(policy, keys.begin(), keys.end());
}

int main() try {
  const pl::Device gpu = pl::Device::open("cuda", {.budget = 288_MiB});
  std::vector<std::future<bool>> threads;
  for (std::size_t thread = 0; thread < 4; ++thread) {
    threads.push_back(std::async(std::launch::async, [&gpu, thread] {
      const pl::Stream stream = gpu.make_stream();
      bool is_right = true;
      for (std::size_t round = 0; round < 8; ++round) {
        const std::size_t millions = 1 + ((3 * round + thread) % 8);
        is_right = sort_and_sum(gpu, stream, millions * 1'000'000) && is_right;
      }
      return is_right;
    }));
  }
  bool is_right = true;
  for (auto& thread : threads) is_right = thread.get() && is_right;

  // Nothing is live now, so one job may have nearly all of the budget.
  is_right = sort_and_sum(gpu, gpu.make_stream(), 35'000'000) && is_right;
  const pl::Statistics statistics = gpu.statistics();
  std::printf(
      "%s; peak live %s, peak held %s, budget %s\n", is_right ? "all sums are right" : "WRONG RESULTS",
      pl::format_size(statistics.peak_live_bytes).c_str(),
      pl::format_size(statistics.peak_held_bytes).c_str(), pl::format_size(statistics.budget_bytes).c_str());
  return is_right && statistics.live_bytes == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

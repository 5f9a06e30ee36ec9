// How the heap scales with live blocks and with threads. PLIMSOLL_DEVICE selects the device.

#include <barrier>
#include <cmath>
#include <plimsoll/plimsoll.hpp>
#include <random>
#include <thread>

#include "harness.hpp"

namespace {

namespace pl = plimsoll;
using namespace pl::literals;

/// Evenly spread over the logarithm.
std::size_t random_size(std::mt19937_64& random, std::size_t most_bytes) {
  std::uniform_real_distribution bits{8.0, std::log2(static_cast<double>(most_bytes))};
  return static_cast<std::size_t>(std::exp2(bits(random)));
}

/// Keeps a number of blocks live, and replaces random ones by others of random sizes.
class Churn {
 public:
  static constexpr std::size_t round_events = std::size_t{1} << 19U;

  Churn(pl::Device device, const pl::Stream& stream, std::size_t block_count, std::size_t most_bytes,
        unsigned seed)
      : device_{std::move(device)}, stream_{stream}, blocks_(block_count) {
    std::mt19937_64 random{seed};
    for (void*& block : blocks_) block = device_.allocate(random_size(random, most_bytes), stream_);
    for (Step& step : steps_) {
      step = {static_cast<std::uint32_t>(random() % block_count),
              static_cast<std::uint32_t>(random_size(random, most_bytes))};
    }
  }
  Churn(const Churn&) = delete;
  Churn& operator=(const Churn&) = delete;
  ~Churn() {
    for (void* block : blocks_) device_.deallocate(block, stream_);
  }

  void round() {
    for (const auto [index, bytes] : steps_) {
      device_.deallocate(blocks_[index], stream_);
      blocks_[index] = device_.allocate(bytes, stream_);
    }
  }

 private:
  struct Step {
    std::uint32_t index = 0;
    std::uint32_t bytes = 0;
  };

  pl::Device device_;
  pl::Stream stream_;
  std::vector<void*> blocks_;
  std::vector<Step> steps_{round_events / 2};
};

bench::Json measure_live_blocks(const pl::Device& device) {
  constexpr std::size_t lasting_count = 100'000;
  const pl::Stream stream = device.make_stream();
  const auto churn_ns = [&] {
    Churn churn{device, stream, 1000, 64_KiB, 1};
    churn.round();
    return bench::median_of(7, [&] { return bench::seconds_of([&] { churn.round(); }); }) * 1e9 /
           Churn::round_events;
  };
  const double alone_ns = churn_ns();

  const std::size_t metadata_before = device.statistics().metadata_bytes;
  std::mt19937_64 random{2};
  std::vector<void*> lasting(lasting_count);
  for (void*& block : lasting) block = device.allocate(random_size(random, 64_KiB), stream);
  const std::size_t metadata_bytes = device.statistics().metadata_bytes - metadata_before;
  const double crowded_ns = churn_ns();
  for (void* block : lasting) device.deallocate(block, stream);
  return {{"alone_ns", alone_ns},
          {"crowded_ns", crowded_ns},
          {"metadata_bytes_per_block", static_cast<double>(metadata_bytes) / lasting_count}};
}

double events_per_second(const pl::Device& device, unsigned thread_count, std::size_t most_bytes) {
  constexpr int warm_rounds = 4;
  constexpr int timed_rounds = 5;
  device.trim({.wait = true});
  device.reset_peaks();
  std::barrier start{thread_count + 1};
  std::barrier finish{thread_count + 1};
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (unsigned index = 0; index < thread_count; ++index) {
    threads.emplace_back([&, index] {
      Churn churn{device, device.make_stream(), 256, most_bytes, index};
      for (int round = 0; round < warm_rounds + timed_rounds; ++round) {
        start.arrive_and_wait();
        churn.round();
        finish.arrive_and_wait();
      }
    });
  }
  const auto round = [&] {
    return bench::seconds_of([&] {
      start.arrive_and_wait();
      finish.arrive_and_wait();
    });
  };
  bench::median_of(warm_rounds, round);
  return static_cast<double>(thread_count * Churn::round_events) / bench::median_of(timed_rounds, round);
}

bench::Json measure() {
  const pl::Device device = pl::Device::open();
  bench::Json result{{"device", device.info().product}, {"live_blocks", measure_live_blocks(device)}};
  for (const std::size_t most_bytes : {64_KiB, 16_MiB}) {
    result["threads"][pl::format_size(most_bytes)] = {{"one", events_per_second(device, 1, most_bytes)},
                                                      {"eight", events_per_second(device, 8, most_bytes)}};
  }
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  return bench::main(argc, argv, [](std::span<char*> /*arguments*/) { return measure(); });
}

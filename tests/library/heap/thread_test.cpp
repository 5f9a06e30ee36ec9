#include <random>

#include "common/rig.hpp"
#include "library/driver/owned_stream.hpp"
#include "support/abi/cuda_abi.hpp"

namespace plimsoll::test {
namespace {

using Threads = Rig;
using PerThreadStreams = Rig;

template <class Body>
void on_threads(unsigned count, Body body) {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (unsigned index = 0; index < count; ++index)
    threads.push_back(std::async(std::launch::async, body, index));
  for (auto& thread : threads) thread.get();
}

TEST_P(Threads, ManyShareATightBudgetWithoutSharingBytes) {
  constexpr unsigned thread_count = 6;
  constexpr std::size_t rounds = 300;
  // Each thread has one block at a time, which touches five pages at most.
  const Device device = open(thread_count * 10_MiB);
  const Stream shared = device.make_stream();
  const auto staging = driver_->allocate_staging(2 * rounds * thread_count);
  auto* seen = static_cast<std::uint8_t*>(staging.get());

  on_threads(thread_count, [&](unsigned index) {
    const detail::OwnedStream native{*driver_};
    const std::array streams{device.make_stream(), device.raw_stream(native.get()), shared};
    std::mt19937 random{index};
    for (std::size_t round = 0; round < rounds; ++round) {
      const Stream& stream = streams.at(index % 3);
      const Stream& reader = random() % 4 == 0 ? streams.at(random() % 3) : stream;
      const std::size_t bytes = 1 + (random() % (random() % 2 == 0 ? 8_MiB : 8_KiB));
      Array<char> block{device, bytes, stream, {.timeout = std::chrono::seconds{60}}};
      const std::array ends{block.data(), block.end() - 1};
      for (char* end : ends) write(stream, end, 1, static_cast<std::uint8_t>(index));
      reader.wait_for(stream);
      for (std::size_t side = 0; side < 2; ++side) {
        std::uint8_t* slot = &seen[(2 * ((index * rounds) + round)) + side];
        driver_->copy(reader.native(), {detail::address_of(slot), detail::address_of(ends.at(side)), 1});
      }
      if (&reader != &stream) block.declare_use(reader);
      if (round % 64 == index) device.trim();
      if (round % 16 == 0) {
        const Statistics statistics = device.statistics();
        EXPECT_EQ(sum_of_parts(statistics), statistics.held_bytes);
      }
    }
  });

  driver_->synchronize_device();
  for (std::size_t slot = 0; slot < 2 * rounds * thread_count; ++slot)
    ASSERT_EQ(seen[slot], slot / (2 * rounds));
  EXPECT_NE(device.allocate(device.budget_bytes(), shared), nullptr);
}

TEST_P(Threads, ThePeakOfThreadsThatTakeTurnsIsExact) {
  const Device device = open();
  for (int turn = 0; turn < 4; ++turn) {
    on_threads(1, [&](unsigned /*index*/) {
      const Stream stream = device.make_stream();
      device.deallocate(device.allocate(100_MiB, stream), stream);
      stream.synchronize();  // Below the budget, the next turn would take new memory rather than wait.
    });
  }
  EXPECT_EQ(device.statistics().peak_live_bytes, 100_MiB);
  EXPECT_LE(device.statistics().peak_held_bytes, 132_MiB);
}

// As in training, where one thread makes the batches and another goes backward.
TEST_P(Threads, ThatTakeTurnsInEachStepKeepSharingTheirMemory) {
  const Device device = open();
  const Stream batches = device.make_stream();
  const Stream training = device.make_stream();
  const auto use = [&](const Stream& stream) {
    device.deallocate(device.allocate(200_MiB, stream), stream);
    stream.synchronize();
  };
  for (int step = 0; step < 12; ++step) {
    use(batches);
    on_threads(1, [&](unsigned /*index*/) { use(training); });
    std::this_thread::sleep_for(std::chrono::milliseconds{12});
  }
  EXPECT_EQ(device.statistics().peak_live_bytes, 200_MiB);
  EXPECT_LE(device.statistics().peak_held_bytes, 232_MiB);
}

TEST_P(Threads, ARequestIsNotStarvedByAThreadThatKeepsFreeing) {
  const Device device = open(16_MiB);
  const Stream hammered = device.make_stream();
  device.deallocate(device.allocate(16_MiB, hammered), hammered);
  std::atomic<bool> is_done{false};
  on_threads(2, [&](unsigned index) {
    const AllocateOptions patient{.timeout = std::chrono::seconds{60}};
    if (index == 0) {
      const Array<char> small{device, 1, device.make_stream(), patient};
      is_done = true;
    }
    while (!is_done) {
      Array<char> large{device, 4_MiB, hammered, patient};
      write(hammered, large.data(), 1, 1);
    }
  });
  EXPECT_EQ(device.statistics().live_bytes, 0U);
}

TEST_P(PerThreadStreams, AreKeptApartAndOutliveTheirThreads) {
  const Device device = open(16_MiB);
  const Stream per_thread = device.wrap_stream(detail::pointer_to(detail::cu::per_thread_stream));
  std::optional<Gate> gate;
  std::promise<void> has_freed;
  // On hardware a thread's exit may wait for its stream, so it is joined only after the gate opens.
  std::jthread leaver{[&] {
    void* block = device.allocate(16_MiB, per_thread);
    gate.emplace(per_thread);
    write(per_thread, block, 16_MiB, 1);
    device.deallocate(block, per_thread);
    has_freed.set_value();
  }};
  has_freed.get_future().wait();
  if (gpu_ != nullptr) leaver.join();

  void* block = device.allocate(16_MiB, per_thread);
  write(per_thread, block, 16_MiB, 2);
  gate.value().open();
  per_thread.synchronize();
  driver_->synchronize_device();
  EXPECT_TRUE(holds(per_thread, block, 16_MiB, 2));
}

PLIMSOLL_RUN_ON(Threads, pointer_rigs);
PLIMSOLL_RUN_ON(PerThreadStreams, std::vector<std::string>{"cuda"});

}  // namespace
}  // namespace plimsoll::test

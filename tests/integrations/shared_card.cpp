// Ranks on one card of the CUDA stand-in.

#include <plimsoll/ranks.h>

#include <cstring>
#include <thread>

#include "common/cuda_extras.hpp"
#include "integrations/ranks_rig.hpp"
#include "library/device/idle_rule.hpp"

namespace plimsoll::test {
namespace {

using namespace std::chrono_literals;

/// A card of 1 GiB, and a meeting place, for the processes that are forked after it.
class SharedGibibyte {
 public:
  explicit SharedGibibyte(unsigned ranks) : ranks_{ranks} {
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&common_->barrier, &attributes, ranks);
  }

  [[nodiscard]] Device open() const {
    Device device = Device::open();
    SimulatedGpu* gpu = nullptr;
    CudaExtras{}.stand_in_gpu(0, &gpu);
    gpu->set_taken_by_others(gpu->total_bytes() - 1_GiB);
    gpu->share_card(common_->used_bytes);
    return device;
  }

  void meet() const { pthread_barrier_wait(&common_->barrier); }

  [[nodiscard]] bool fit_together(int rank, std::size_t bytes) const {
    std::pair self{this, static_cast<std::size_t>(rank)};
    const auto gather = [](const void* mine, std::size_t size, void* all, void* user_data) {
      const auto [card, index] = *static_cast<decltype(self)*>(user_data);
      std::memcpy(&card->common_->board.at(index * size), mine, size);
      card->meet();
      std::memcpy(all, card->common_->board.data(), size * card->ranks_);
      card->meet();
      return 0;
    };
    const plimsoll_ranks ranks{sizeof(ranks), ranks_, gather, &self};
    plimsoll_device* device = nullptr;
    int fits = 0;
    plimsoll_device_open(nullptr, nullptr, &device);
    EXPECT_EQ(plimsoll_ranks_would_fit(&ranks, device, bytes, nullptr, &fits), PLIMSOLL_SUCCESS);
    plimsoll_device_close(device);
    return fits != 0;
  }

 private:
  struct Common {
    std::atomic<std::size_t> used_bytes;
    pthread_barrier_t barrier;
    std::array<char, 16384> board;
  };
  std::size_t ranks_;
  std::shared_ptr<Common> common_{static_cast<Common*>(mmap(nullptr, sizeof(Common), PROT_READ | PROT_WRITE,
                                                            MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
                                  [](Common* common) { munmap(common, sizeof(Common)); }};
};

void spike(const Stream& stream, std::size_t bytes) {
  stream.device().deallocate(stream.device().allocate(bytes, stream), stream);
}

/// Device::statistics would fence the streams, which is the sweeper's job here.
bool comes_to_use(std::size_t bytes) {
  SimulatedGpu* gpu = nullptr;
  CudaExtras{}.stand_in_gpu(0, &gpu);
  for (int round = 0; round < 10'000 && gpu->used_bytes() > bytes; ++round) std::this_thread::sleep_for(2ms);
  return gpu->used_bytes() == bytes;
}

TEST(SharedCard, SixteenRanksStartAndOneThatSpikesAndIdlesStarvesNone) {
  const SharedGibibyte card{16};
  run_ranks(16, {{"PLIMSOLL_DEVICE", "cuda:0"}}, [&](int rank) {
    const Device device = card.open();
    const Stream stream = device.make_stream();
    const Array<char> own{device, 8_MiB, stream};
    EXPECT_EQ(device.statistics().held_bytes, 8_MiB);
    for (int spiker = 0; spiker < 2; ++spiker) {
      card.meet();
      if (rank == spiker) spike(stream, 800_MiB);
    }
    card.meet();
    EXPECT_TRUE(comes_to_use(8_MiB));
  });
}

TEST(SharedCard, TheCollectiveQuestionFreesCachesThatAreInTheWay) {
  const SharedGibibyte card{2};
  run_ranks(2, {{"PLIMSOLL_DEVICE", "cuda:0"}, {"PLIMSOLL_IDLE_MS", "0"}}, [&](int rank) {
    const Stream stream = card.open().make_stream();
    if (rank == 0) spike(stream, 800_MiB);
    card.meet();
    if (rank == 1) {
      EXPECT_THROW(spike(stream, 500_MiB), OutOfMemory);
    }
    card.meet();
    EXPECT_TRUE(card.fit_together(rank, 500_MiB));
    EXPECT_FALSE(card.fit_together(rank, 600_MiB));
    spike(stream, 500_MiB);
  });
}

TEST(SharedCard, IdleCacheWaitsForQueuedWorkAndCaptures) {
  run_ranks(1, {{"PLIMSOLL_IDLE_MS", "4"}}, [](int /*rank*/) {
    const Device device = Device::open();
    const Stream stream = device.make_stream();
    const CudaExtras cuda;
    void* block = device.allocate(64_MiB, stream);
    std::atomic<bool> may_go_on{false};
    stream.enqueue([&] { may_go_on.wait(false); });
    stream.fill(static_cast<char*>(block), char{1}, 1_MiB);
    device.deallocate(block, stream);
    std::this_thread::sleep_for(50ms);
    EXPECT_TRUE(comes_to_use(64_MiB));
    may_go_on = true;
    may_go_on.notify_all();
    stream.synchronize();
    EXPECT_TRUE(comes_to_use(0));

    cu::Handle graph = nullptr;
    ASSERT_EQ(cuda.begin_capture(stream.native(), capture_mode_global), cu::success);
    spike(stream, 4_MiB);
    std::this_thread::sleep_for(50ms);
    ASSERT_EQ(cuda.end_capture(stream.native(), &graph), cu::success);
    EXPECT_TRUE(comes_to_use(4_MiB));
    cuda.destroy_graph(graph);
    stream.synchronize();
    EXPECT_TRUE(comes_to_use(0));
  });
}

TEST(SharedCard, TheSweeperKeepsOutOfTheWayOfForkAndExit) {
  run_ranks(1, {{"PLIMSOLL_IDLE_MS", "4"}}, [](int /*rank*/) {
    // This runs after the stand-in has shut down, and the stand-in aborts if it is called then.
    std::atexit([] { std::this_thread::sleep_for(30ms); });
    const Stream stream = Device::open().default_stream();
    spike(stream, 64_MiB);
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)  // They cannot fork with threads at work.
    run_ranks(3, {}, [](int /*rank*/) {
      const Device host = Device::open("host");
      spike(host.default_stream(), 64_MiB);
      while (host.statistics().held_bytes != 0) std::this_thread::sleep_for(1ms);
    });
#endif
    spike(stream, 64_MiB);
  });
}

TEST(SharedCard, MemoryTakenUpFrontStays) {
  run_ranks(1, {{"PLIMSOLL_IDLE_MS", "4"}}, [](int /*rank*/) {
    const Device device = Device::open("auto", {.initial_bytes = 32_MiB});
    std::this_thread::sleep_for(50ms);
    EXPECT_EQ(device.statistics().held_bytes, 32_MiB);
  });
}

/// The heap allocates at every sample, and needs `peak_bytes` between two samples once in `period`.
std::pair<unsigned, std::size_t> releases_and_held_bytes(unsigned period, std::size_t peak_bytes) {
  detail::IdleRule rule;
  detail::HeapGroup::IdleSample sample{.live_bytes = 8_MiB};
  unsigned releases = 0;
  for (unsigned count = 0; count < 1000; ++count) {
    if (count % period == 0) sample.held_bytes = peak_bytes;
    ++sample.allocations;
    const std::size_t bytes = rule.note_sample(sample);
    rule.note_released(bytes);
    sample.held_bytes -= bytes;
    releases += bytes != 0 ? 1 : 0;
  }
  return {releases, sample.held_bytes};
}

TEST(IdleRule, ABusyHeapGivesBackASpikeButLearnsAPeakThatRecurs) {
  EXPECT_EQ(releases_and_held_bytes(5000, 1_GiB), std::pair(1U, 16_MiB));
  for (const unsigned period : {1U, 3U, 12U, 30U}) {
    EXPECT_LE(releases_and_held_bytes(period, 1_GiB).first, 8U) << period;
  }
}

}  // namespace
}  // namespace plimsoll::test

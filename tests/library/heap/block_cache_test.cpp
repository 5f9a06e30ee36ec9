#include <random>

#include "common/cuda_extras.hpp"
#include "common/rig.hpp"
#include "library/device/access.hpp"

namespace plimsoll::test {
namespace {

using BlockCaches = Rig;

TEST_P(BlockCaches, KeepTheirMemoryFromIdleStreamsAndFromTrim) {
  const Device device = open(256_MiB);
  const BlockCache cache{device, "first"};
  void* block = cache.allocate(16_MiB);
  cache.deallocate(block);
  device.synchronize();
  EXPECT_EQ(device.trim(), 0U);
  EXPECT_NE(BlockCache(device, "second").allocate(16_MiB), block);
  EXPECT_NE(device.allocate(16_MiB, device.make_stream()), block);
  EXPECT_EQ(cache.allocate(16_MiB), block);
}

TEST_P(BlockCaches, GiveWayAtAShortageAfterWorkThatCameAfterTheFree) {
  const Device device = open(16_MiB);
  const BlockCache cache{device, "first"};
  const Stream late = device.make_stream();
  const Stream taker = device.make_stream();
  void* block = cache.allocate(15_MiB);
  cache.deallocate(block);
  write(late, block, 15_MiB, 1);
  EXPECT_TRUE(device.would_fit(16_MiB));
  void* taken = device.allocate(15_MiB, taker);
  write(taker, taken, 15_MiB, 2);
  taker.synchronize();
  late.synchronize();
  EXPECT_TRUE(holds(taker, taken, 15_MiB, 2));
}

TEST_P(BlockCaches, ReleaseOnlyTheirOwnMemory) {
  const Device device = open(256_MiB);
  const std::array caches{BlockCache{device, "first"}, BlockCache{device, "second"}};
  for (const BlockCache& cache : caches) cache.deallocate(cache.allocate(15_MiB));
  caches[0].release();
  EXPECT_THAT(device.statistics().waiting_bytes, testing::AllOf(testing::Ge(15_MiB), testing::Le(16_MiB)));
  const Gate gate{device.make_stream()};
  caches[0].release();  // With nothing new to release it does not wait.
}

TEST_P(BlockCaches, GetABlockBackOnceItsDeclaredUsesHaveFinished) {
  const Device device = open(256_MiB);
  const BlockCache cache{device, "first"};
  const Stream user = device.make_stream();
  void* block = cache.allocate(16_MiB);
  Gate gate{user};
  device.declare_use(block, user);
  cache.deallocate(block);
  EXPECT_NE(cache.allocate(16_MiB), block);
  gate.open();
  user.synchronize();
  EXPECT_NE(device.allocate(16_MiB, user), block);
  EXPECT_EQ(cache.allocate(16_MiB), block);
}

TEST_P(BlockCaches, AlignBlocksBesideThoseOfOtherClients) {
  const Device device = open(64_MiB);
  const BlockCache cache{device, "aligned"};
  const Stream stream = device.make_stream();
  std::mt19937 random{1};
  std::array<void*, 16> cached{};
  std::array<Array<char>, 16> others;
  for (int round = 0; round < 400; ++round) {
    others.at(random() % others.size()) = Array<char>{device, 1 + (random() % 5000), stream};
    void*& block = cached.at(random() % cached.size());
    cache.deallocate(std::exchange(block, cache.allocate(1 + (random() % 5000))));
    ASSERT_EQ(detail::address_of(block) % 512, 0U);
    if (round % 50 == 0) device.trim({.wait = true});
  }
}

PLIMSOLL_RUN_ON(BlockCaches, pointer_rigs);

using WaitsForAllWork = Rig;

TEST_P(WaitsForAllWork, LeaveACaptureAloneOnAnyThread) {
  const Device device = open(16_MiB);
  const BlockCache cache{device, "first"};
  const Stream captured = device.make_stream();
  const CudaExtras cuda;
  const auto wait_in_each_way = [&] {
    cache.deallocate(cache.allocate(16_MiB));
    cache.release();
    cache.deallocate(cache.allocate(16_MiB));
    device.deallocate_after_all(BlockCache(device, "second").allocate(16_MiB));
    device.trim({.wait = true});
  };
  ASSERT_EQ(cuda.begin_capture(captured.native(), capture_mode_global), 0);
  wait_in_each_way();
  std::jthread{wait_in_each_way}.join();
  cu::Handle graph = nullptr;
  EXPECT_EQ(cuda.end_capture(captured.native(), &graph), 0);
  cuda.destroy_graph(graph);
  EXPECT_EQ(device.statistics().held_bytes, 0U);
}

TEST_P(WaitsForAllWork, AreNotMadeByFreesAfterAllWhoseMemoryStaysBounded) {
  const Device device = open();
  const Stream stream = device.make_stream();
  const auto churn = [&] { device.deallocate_after_all(device.allocate(64_MiB, stream)); };
  {
    const Gate gate{stream};
    for (int round = 0; round < 7; ++round) churn();
  }
  for (int round = 0; round < 40; ++round) {
    churn();
    driver_->synchronize_device();
  }
  EXPECT_LE(device.statistics().peak_held_bytes, 640_MiB);
}

TEST_P(WaitsForAllWork, AreNotAddedByAFenceOnTheLegacyStream) {
  const Device device = open();
  const Stream legacy = device.default_stream();
  const Stream other = device.make_stream();
  void* block = device.allocate(64_MiB, legacy);
  {
    const Gate gate{legacy};
    device.deallocate(block, legacy);
    const std::uint64_t records = gpu_ != nullptr ? gpu_->call_count(Call::record) : 0;
    EXPECT_NE(device.allocate(64_MiB, other), block);
    EXPECT_EQ(gpu_ != nullptr ? gpu_->call_count(Call::record) : 0, records);
  }
  driver_->synchronize_device();
  EXPECT_EQ(device.allocate(64_MiB, other), block);
}

TEST_P(WaitsForAllWork, AreNotNeededByTheIdleThreadWhichLeavesTheLegacyStreamAlone) {
  const Device device = open();
  detail::DeviceCore& core = detail::Access::core(device);
  const Stream legacy = device.default_stream();
  device.deallocate(device.allocate(64_MiB, legacy), legacy);
  EXPECT_EQ(core.heap_group()->trim_quietly(1_GiB), 0U);

  core.fence_default_frees();
  device.deallocate(device.allocate(64_MiB, legacy), legacy);
  EXPECT_TRUE(eventually([&] { return core.heap_group()->trim_quietly(1_GiB) == 64_MiB; }));
}

PLIMSOLL_RUN_ON(WaitsForAllWork, std::vector<std::string>{"cuda"});

using GreenContexts = Rig;

TEST_P(GreenContexts, HaveTheirStreamsAccepted) {
  const Device device = open(16_MiB);
  const Stream first = device.make_stream();
  cu::Handle primary = nullptr;
  const CudaExtras cuda;
  cu::Handle green = nullptr;
  ASSERT_EQ(cuda.stream_contexts(first.native(), &primary, &green), 0);
  ASSERT_EQ(cuda.context_set(primary), 0);
  ASSERT_EQ(cuda.stand_in_green_stream(&green), 0);
  const Stream stream = device.raw_stream(green);
  void* block = device.allocate(16_MiB, stream);
  write(stream, block, 16_MiB, 1);
  device.deallocate(block, stream);
  write(first, device.allocate(16_MiB, first), 16_MiB, 2);
  cuda.context_set(nullptr);
}

PLIMSOLL_RUN_ON(GreenContexts, std::vector<std::string>{"cuda_stand_in"});

}  // namespace
}  // namespace plimsoll::test

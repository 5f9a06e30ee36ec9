// What the pager promises, whatever it predicts.

#include <plimsoll/block_cache.hpp>
#include <random>
#include <thread>

#include "library/residency/paging_rig.hpp"
#include "support/base/error.hpp"

namespace plimsoll::test {
namespace {

using Paging = PagingRig;

TEST_P(Paging, AJobThatFitsNeverClosesTheGate) {
  open_paged(32_MiB);
  for (int round = 0; round < 4; ++round) {
    const std::vector all{make(9_MiB, 1), make(100, 2), make(17_MiB, 3)};
    launch(1, all);
    for (const Data& data : all) drop(data);
  }
  EXPECT_EQ(gate_.closings, 0U);
  EXPECT_EQ(device_.statistics().overflows, 0U);
}

TEST_P(Paging, ANewBlockGetsTheDeviceAndTheOldestLeaves) {
  open_paged(16_MiB);
  const Data old = make(8_MiB, 1);
  const Data used = make(8_MiB, 2);
  launch(1, {used});
  const Data fresh = make(8_MiB, 3);
  EXPECT_EQ(on_host_bytes(), 8_MiB);
  EXPECT_EQ(device_.statistics().overflows, 1U);
  EXPECT_EQ(device_.holders().at(0).live_bytes, 24_MiB);
  for (const Data& data : {old, used, fresh}) EXPECT_TRUE(is_whole(data));
  drop(old);
  EXPECT_EQ(on_host_bytes(), 0U);
}

TEST_P(Paging, APageReturnsForItsUseAndDeadOnesAreNotCopied) {
  open_paged(16_MiB);
  const Data old = make(8_MiB, 1);
  launch(1, {});
  drop(make(16_MiB, 2));
  drop(make(100, 3));
  take_moved_bytes();
  launch(2, {old});
  EXPECT_EQ(on_host_bytes(), 0U);
  EXPECT_EQ(take_moved_bytes(), 8_MiB);
  EXPECT_TRUE(is_whole(old));
}

TEST_P(Paging, ABlockMayBeLargerThanTheBudget) {
  open_paged(8_MiB);
  const Data huge = make(20_MiB, 7);
  EXPECT_EQ(on_host_bytes(), 12_MiB);
  EXPECT_TRUE(is_whole(huge));
}

TEST_P(Paging, ABlockThatWasJustFreedCanStillBeLaunchedOn) {
  open_paged(16_MiB);
  const Data old = make(8_MiB, 1);
  launch(1, {});
  const Data dropped = make(16_MiB, 2);
  drop(dropped);
  launch(2, {old, dropped});
  EXPECT_TRUE(is_whole(dropped));
}

TEST_P(Paging, AnotherThreadsRequestLeavesAJustFreedBlockWhole) {
  open_paged(16_MiB);
  const BlockCache own{device_, ""};
  const Data dropped{static_cast<char*>(own.allocate(12_MiB, true)), 12_MiB, 1};
  write(stream_, dropped.pointer, dropped.bytes, 1);
  const Data small = make(2_MiB, 2);
  own.deallocate(dropped.pointer);
  const BlockCache cache{device_, ""};
  std::thread{[&] { std::ignore = cache.allocate(12_MiB, true); }}.join();
  launch(1, {dropped});
  EXPECT_TRUE(is_whole(dropped));
  EXPECT_TRUE(is_whole(small));
}

TEST_P(Paging, OtherHostMemoryGetsTheHostPagesThatAreNotNeeded) {
  open_paged(16_MiB, 32_MiB);
  const Data large = make(40_MiB, 1);
  const auto pinned = [&] { return Array<char>{device_, 20_MiB, stream_, {.kind = MemoryKind::pinned}}; };
  EXPECT_THAT(shortage_of(pinned), testing::HasSubstr("that are on the host take 24 MiB"));
  drop(large);
  EXPECT_NO_THROW(pinned());
}

TEST_P(Paging, AFreedBlockThatAnotherDeviceStillUsesKeepsItsPages) {
  open_paged(16_MiB);
  const Data lent = make(8_MiB, 1);
  const Stream other = system().make_stream();
  Gate held{other};
  device_.declare_use(lent.pointer, other);
  drop(lent);
  EXPECT_EQ(device_.statistics().waiting_bytes, 8_MiB);
  EXPECT_EQ(device_.statistics().cached_bytes, 0U);
  const Data fresh = make(16_MiB, 2);
  EXPECT_TRUE(is_whole(lent));
  EXPECT_TRUE(is_whole(fresh));
}

TEST_P(Paging, WithoutTheGateRequestsGetHostPagesWhichComeBackLater) {
  open_paged(16_MiB);
  gate_.refuses = true;
  const Data first = make(16_MiB, 1);
  const Data second = make(6_MiB, 2);
  EXPECT_EQ(on_host_bytes(), 6_MiB);
  drop(first);
  drop(make(100, 3));
  gate_.refuses = false;
  // No launch names the block, as when kernels reach it through pointers in memory.
  for (int count = 0; count < 200; ++count) launch(1, {});
  EXPECT_EQ(on_host_bytes(), 0U);
  EXPECT_TRUE(is_whole(second));
}

TEST_P(Paging, WithoutTheGateANewBlockStillGetsTheRoomThatOthersHaveFreed) {
  open_paged(16_MiB);
  gate_.refuses = true;
  const Data first = make(8_MiB, 1);
  const Data kept = make(8_MiB, 2);
  const Data late = make(6_MiB, 3);
  drop(first);
  drop(late);
  stream_.synchronize();
  // The heap's best fit for it is on the host.
  const Data fresh = make(6_MiB, 4);
  EXPECT_EQ(on_host_bytes(), 0U);
  for (const Data& data : {kept, fresh}) EXPECT_TRUE(is_whole(data));
}

TEST_P(Paging, TheHostLimitRefusesAndLosesNothing) {
  open_paged(16_MiB, 8_MiB);
  const Data first = make(12_MiB, 1);
  const Data second = make(8_MiB, 2);
  EXPECT_FALSE(device_.would_fit(6_MiB, {.overflow = true}));
  int callbacks = 0;
  device_.set_pressure_callback([&](const Shortage& /*shortage*/) { return ++callbacks == 1; });
  EXPECT_THAT(shortage_of([&] { return make(6_MiB, 3); }), HasSubstr("even with paging"));
  EXPECT_EQ(callbacks, 2);
  // The frameworks' adapters put "Plimsoll is" in front.
  EXPECT_THAT(shortage_of([&] { return make(1024_GiB, 3); }), testing::StartsWith("out of memory on"));
  device_.set_pressure_callback({});
  for (const Data& data : {first, second, make(4_MiB, 4)}) EXPECT_TRUE(is_whole(data));
}

TEST_P(Paging, OtherRequestsOfTheBudgetTakeThePagersRoomAndNeverLeave) {
  open_paged(16_MiB);
  const Data paged = make(16_MiB, 1);
  void* plain = device_.allocate(6_MiB, stream_);
  EXPECT_EQ(on_host_bytes(), 6_MiB);
  device_.set_budget(10_MiB);
  EXPECT_EQ(on_host_bytes(), 12_MiB);
  EXPECT_THROW(static_cast<void>(device_.allocate(6_MiB, stream_)), OutOfMemory);
  EXPECT_TRUE(is_whole(paged));
  device_.deallocate(plain, stream_);
  drop(paged);
  device_.trim({.wait = true});
  EXPECT_EQ(device_.statistics().held_bytes, 0U);
}

TEST_P(Paging, APinnedBlockComesToTheDeviceAndStays) {
  open_paged(16_MiB);
  const Data shared = make(8_MiB, 1);
  launch(1, {});
  const Data other = make(16_MiB, 2);
  gate_.pager.load()->pin(detail::address_of(shared.pointer) + 5);
  const auto place = gpu_->physical({detail::address_of(shared.pointer), shared.bytes});
  stream_.evict(shared.pointer, shared.bytes);
  drop(make(16_MiB, 3));
  EXPECT_EQ(gpu_->physical({detail::address_of(shared.pointer), shared.bytes}), place);
  drop(other);
  EXPECT_EQ(on_host_bytes(), 0U);
  EXPECT_TRUE(is_whole(shared));
}

TEST_P(Paging, TheProgramCanMoveBlocksItself) {
  open_paged(32_MiB);
  const Data data = make(12_MiB, 1);
  stream_.evict(data.pointer + 4_MiB, 8_MiB);
  EXPECT_EQ(on_host_bytes(), 8_MiB);
  EXPECT_TRUE(is_whole(data));
  stream_.prefetch(data.pointer, 6_MiB);
  EXPECT_EQ(on_host_bytes(), 6_MiB);
  EXPECT_THAT([&] { stream_.evict(data.pointer + 1, data.bytes); },
              throws_error(ErrorCode::invalid_argument, "within one block"));
  EXPECT_TRUE(is_whole(data));
}

TEST_P(Paging, ADriverCallThatFailsInAMoveLosesNothing) {
  unsigned failures = 0;
  for (bool has_failed = true; has_failed;) {
    open_paged(8_MiB);
    const Data first = make(4_MiB, 1);
    launch(1, {});
    const Data second = make(4_MiB, 2);
    gpu_->fail_call({Call::reserve, Call::create, Call::map, Call::grant}, ++failures);
    detail::attempt([&] { EXPECT_TRUE(is_whole(make(4_MiB, 3))); });
    stream_.prefetch(first.pointer, first.bytes);
    has_failed = gpu_->end_faults();
    EXPECT_TRUE(is_whole(first) && is_whole(second)) << "at call " << failures;
    validate(device_);
    stream_ = {};
  }
  EXPECT_GT(failures, 20U);
}

TEST_P(Paging, RandomThreadsKeepTheirData) {
  for (unsigned seed = 0; seed < 3; ++seed) {
    open_paged(24_MiB);
    const auto work = [&](unsigned thread) {
      std::mt19937 random{(seed * 8) + thread};
      const Stream stream = device_.make_stream();
      const auto reading = driver_->allocate_staging(2);
      auto* const ends = static_cast<std::uint8_t*>(reading.get());
      std::array<Data, 6> slots{};
      for (int step = 0; step < 60; ++step) {
        Data& data = slots.at(random() % slots.size());
        if (data.pointer == nullptr || random() % 3 == 0) {
          device_.deallocate(data.pointer, stream);
          data.bytes = random() % 4 == 0 ? 1 + (random() % 1_MiB) : 1_MiB + (random() % 8_MiB);
          data.pointer = static_cast<char*>(device_.allocate(data.bytes, stream, {.overflow = true}));
          data.value = static_cast<std::uint8_t>(random());
          const std::shared_lock inside{gate_.submissions};
          for (char* end : {data.pointer, data.pointer + data.bytes - 1}) write(stream, end, 1, data.value);
          continue;
        }
        // Half of the launches hide what they touch.
        const std::array words{detail::address_of(data.pointer) * (random() % 2)};
        gate_.pager.load()->before_submission({1 + (random() % 3), words});
        gate_.refuses = random() % 8 == 0;
        if (random() % 8 == 0) stream.evict(data.pointer, data.bytes);
        {
          const std::shared_lock inside{gate_.submissions};
          driver_->copy(stream.native(), {detail::address_of(ends), detail::address_of(data.pointer), 1});
          driver_->copy(stream.native(),
                        {detail::address_of(ends + 1), detail::address_of(data.pointer) + data.bytes - 1, 1});
        }
        driver_->synchronize(stream.native());
        EXPECT_TRUE(ends[0] == data.value && ends[1] == data.value) << "seed " << seed << ", step " << step;
      }
    };
    std::thread other{work, 1};
    work(0);
    other.join();
    validate(device_);
    stream_ = {};
  }
  EXPECT_GT(gate_.loaded_bytes, 0U);
  EXPECT_GT(gate_.evicted_bytes, 0U);
}

PLIMSOLL_RUN_ON(Paging, std::vector<std::string>{"manual"});

}  // namespace
}  // namespace plimsoll::test

// How much the pager moves for programs of some common shapes.

#include <random>

#include "common/labels.hpp"
#include "library/residency/launch_history.hpp"
#include "library/residency/paging_rig.hpp"

namespace plimsoll::test {
namespace {

using namespace std::chrono_literals;

class PagingTraffic : public PagingRig {
 protected:
  /// Leaves the pages untouched, which keeps the tests quick.
  Data take(std::size_t bytes) {
    return {static_cast<char*>(device_.allocate(bytes, stream_, {.overflow = true})), bytes};
  }

  std::vector<Data> take_many(std::size_t count, std::size_t bytes) {
    std::vector<Data> all;
    while (all.size() < count) all.push_back(take(bytes));
    return all;
  }

  /// Keeps each layer's result until a backward pass has used it.
  void train(std::size_t layers, std::uint64_t first_kernel = 10) {
    std::vector<Data> saved{take(2_MiB)};
    launch(1, {saved.back()});
    while (saved.size() < layers) {
      saved.push_back(take(2_MiB));
      launch(first_kernel, {saved[saved.size() - 2], saved.back()});
    }
    Data gradient = take(2_MiB);
    launch(2, {gradient});
    for (; !saved.empty(); saved.pop_back()) {
      const Data next = take(2_MiB);
      launch(first_kernel + 1, {saved.back(), gradient, next});
      drop(saved.back());
      drop(std::exchange(gradient, next));
    }
    drop(gradient);
  }
};

TEST_P(PagingTraffic, TrainingMovesTheShortfallOnceEachWay) {
  open_paged(32_MiB);
  for (int step = 0; step < 3; ++step) train(20);
  take_moved_bytes();
  train(20);
  EXPECT_EQ(gate_.loaded_bytes, gate_.evicted_bytes);
  EXPECT_EQ(take_moved_bytes(), 2 * (44_MiB - 32_MiB));
}

TEST_P(PagingTraffic, ASteadyCycleEvictsAllThatIsDueAtOnce) {
  open_paged(64_MiB);
  for (int step = 0; step < 4; ++step) train(50);
  gate_.evictions = 0;
  take_moved_bytes();
  train(50);
  EXPECT_EQ(take_moved_bytes(), 2 * (104_MiB - 64_MiB));
  EXPECT_LE(gate_.evictions, 2U);
}

TEST_P(PagingTraffic, AJobThatGrowsAfterItHasLongFittedIsLearntAgain) {
  open_paged(32_MiB);
  const Data small = take(256);
  for (int count = 0; count < 5000; ++count) gate_.pager.load()->before_submission({.kernel = 7});
  drop(small);
  for (int step = 0; step < 3; ++step) train(20);
  take_moved_bytes();
  train(20);
  EXPECT_LE(take_moved_bytes(), 2 * (46_MiB - 32_MiB));
}

TEST_P(PagingTraffic, KernelsThatDifferInEachStepCostNoMore) {
  open_paged(32_MiB);
  for (std::uint64_t step = 1; step < 4; ++step) train(17 + step, 10 * step);
  take_moved_bytes();
  train(19, 100);
  EXPECT_LE(take_moved_bytes(), 2 * (42_MiB - 32_MiB + 2_MiB));
}

TEST_P(PagingTraffic, StateThatIsStreamedOnceInAStepStaysOnTheHostUntilThereIsRoom) {
  open_paged(32_MiB);
  const std::vector<Data> state = take_many(4, 2_MiB);
  const auto step = [&](std::size_t layers) {
    train(layers);
    launch(3, state);
  };
  for (int count = 0; count < 5; ++count) step(13);
  take_moved_bytes();
  step(13);
  EXPECT_EQ(take_moved_bytes(), 0U);
  EXPECT_EQ(on_host_bytes(), 6_MiB);
  step(6);
  step(6);
  EXPECT_EQ(on_host_bytes(), 0U);
}

TEST_P(PagingTraffic, PassesOverTooMuchDataMoveNothingUnlessAKernelIsSlowOnTheHost) {
  open_paged(16_MiB);
  const std::vector<Data> all = take_many(11, 2_MiB);
  const auto moved_in_a_pass = [&](std::uint64_t kernel, std::chrono::nanoseconds duration) {
    for (int pass = 0; pass < 4; ++pass) {
      take_moved_bytes();
      for (const Data& data : all) launch(kernel, {data}, duration);
    }
    return take_moved_bytes();
  };
  EXPECT_EQ(moved_in_a_pass(1, 1us), 0U);
  // To evict the least recently used would move all eleven both ways.
  EXPECT_THAT(moved_in_a_pass(2, 1h), testing::AllOf(testing::Ge(2 * 6_MiB), testing::Le(2 * 10_MiB)));
}

TEST_P(PagingTraffic, RandomUsesKeepAFixedSetAndHotBlocksJoinIt) {
  open_paged(16_MiB);
  const std::vector<Data> all = take_many(12, 2_MiB);
  take_moved_bytes();
  std::mt19937 random{1};
  for (int count = 0; count < 600; ++count) launch(1 + (random() % 50), {all[random() % all.size()]});
  EXPECT_LE(take_moved_bytes(), 2 * 8_MiB);

  stream_.evict(all[0].pointer, 2_MiB);
  const Data filler = take(2_MiB);
  for (unsigned count = 0; count < 600; ++count)
    launch(100 + count, {all[count % 2 == 0 ? 0 : random() % all.size()]});
  take_moved_bytes();
  stream_.prefetch(all[0].pointer, 2_MiB);
  EXPECT_EQ(take_moved_bytes(), 0U);
  drop(filler);
}

TEST_P(PagingTraffic, BlocksThatAreReplacedAtRandomEvictLittle) {
  open_paged(48_MiB);
  std::vector<Data> all = take_many(32, 2_MiB);
  std::mt19937 random{1};
  const auto replace = [&](int count) {
    for (; count != 0; --count) {
      const Data next = take(2_MiB);
      launch(1 + (random() % 4), {all[random() % all.size()], all[random() % all.size()], next});
      drop(std::exchange(all[random() % all.size()], next));
    }
  };
  replace(100);
  take_moved_bytes();
  replace(200);
  // A quarter of the new blocks find no room, so to evict for each would move 100 MiB.
  EXPECT_LE(take_moved_bytes(), 20_MiB);
}

TEST_P(PagingTraffic, TheArraysWithinOneHugeBlockMoveApart) {
  open_paged(24_MiB);
  const Data huge = take(32_MiB);
  const auto array = [&](std::size_t index) { return Data{huge.pointer + (index * 8_MiB), 8_MiB}; };
  for (std::size_t index = 0; index < 4; ++index) launch(1, {array(index)});
  for (int count = 0; count < 100; ++count) launch(2, {array(3), array(2)});
  take_moved_bytes();
  stream_.prefetch(array(2).pointer, 16_MiB);
  EXPECT_EQ(take_moved_bytes(), 0U);
  EXPECT_EQ(on_host_bytes(), 8_MiB);
}

TEST_P(PagingTraffic, AnotherPagersIdlePagesLeaveFirst) {
  open_paged(16_MiB);
  const Device idle = device_;
  take(8_MiB);
  gate_.lender = gate_.pager;
  for (int count = 0; count < 100; ++count) launch(1, {});

  open_paged(16_MiB);
  const auto held_bytes = [](const Device& device) {
    return detail::Access::core(device).account().balance().held_bytes;
  };
  gate_.room = [&] { return 16_MiB - held_bytes(idle) - held_bytes(device_); };
  take_many(7, 2_MiB);
  EXPECT_EQ(on_host_bytes(), 0U);
  EXPECT_GE(idle.statistics().overflow_bytes, 6_MiB);
}

TEST(InPlaceCosts, AKnownKernelIsTimedRarelyUnlessMuchOfItsDataIsOnTheHost) {
  detail::InPlaceCosts costs;
  const auto timed_count = [&](int launches, std::size_t bytes) {
    int count = 0;
    for (; launches != 0; --launches) {
      count += costs.wants_duration(1, bytes, 0) ? 1 : 0;
      costs.note_duration(1, 1ms);
    }
    return count;
  };
  EXPECT_EQ(timed_count(8, 2_MiB), 8);
  EXPECT_EQ(timed_count(640, 2_MiB), 10);
  EXPECT_EQ(timed_count(5, 1_GiB), 5);
}

PLIMSOLL_RUN_ON(PagingTraffic, std::vector<std::string>{"manual"});
PLIMSOLL_LABEL_SUITE(PagingTraffic, "skip_tsan");

}  // namespace
}  // namespace plimsoll::test

#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

using Backlogs = Rig;

TEST_P(Backlogs, NoMoreThanTheLimitIsUnfinished) {
  const Device device = open();
  for (const Stream& stream : {device.make_stream(), device.default_stream()}) {
    for (const std::size_t limit : {1U, 2U, 7U, 32U}) {
      stream.limit_backlog(limit);
      std::atomic<std::size_t> finished{0};
      std::size_t deepest = 0;
      for (std::size_t submitted = 1; submitted <= 80; ++submitted) {
        const auto task = [&] {
          std::this_thread::sleep_for(std::chrono::microseconds{100});
          ++finished;
        };
        if (submitted % 2 == 0) {
          stream.enqueue(task);
        } else {
          stream.submit([&] { driver_->enqueue(stream.native(), task); });
        }
        deepest = std::max(deepest, submitted - finished);
      }
      stream.synchronize();
      EXPECT_LE(deepest, limit);
      // A simulated device runs only when it is waited for.
      if (gpu_ != nullptr) {
        EXPECT_GE(deepest, limit - 1);
      }
    }
  }
}

PLIMSOLL_RUN_ON(Backlogs, std::vector<std::string>{"manual", "host", "cuda", "hip", "opencl"});

using HeldStreams = Rig;

TEST_P(HeldStreams, TakeMoreThanTheDefaultLimit) {
  const Stream stream = open().make_stream();
  // CUDA's own queue would block long before, so these submissions are only counted.
  Gate gate{stream};
  for (int round = 0; round < 3000; ++round) stream.pace();
  gate.open();
  stream.synchronize();
}

TEST_P(HeldStreams, OnSyclsProcessorAreKeptShort) {
  if (GetParam() != "sycl" || driver_->info().is_gpu) GTEST_SKIP() << "only DPC++ on a processor needs it";
  const Stream stream = open().make_stream();
  std::atomic<int> finished{0};
  int deepest = 0;
  // Work that keeps the process busy is not taken for work that is held.
  stream.enqueue([] {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{1200};
    while (std::chrono::steady_clock::now() < end) {
    }
  });
  for (int submitted = 0; submitted < 600; ++submitted) {
    stream.enqueue([&] {
      std::this_thread::sleep_for(std::chrono::microseconds{300});
      ++finished;
    });
    deepest = std::max(deepest, submitted - finished);
  }
  stream.synchronize();
  EXPECT_LE(deepest, 400);
}

PLIMSOLL_RUN_ON(HeldStreams, std::vector<std::string>{"host", "cuda", "opencl", "sycl"});

using SimulatedBacklogs = Rig;

TEST_P(SimulatedBacklogs, ThereIsALimitByDefaultAndNoneOnRequest) {
  const Device device = open();
  for (const bool is_limited : {true, false}) {
    const Stream stream = device.make_stream();
    if (!is_limited) stream.limit_backlog(0);
    std::size_t finished = 0;
    for (int round = 0; round < 3000; ++round) stream.enqueue([&] { ++finished; });
    EXPECT_EQ(finished, is_limited ? 1024U : 0U);
    stream.synchronize();
  }
}

TEST_P(SimulatedBacklogs, ARawStreamHasNone) {
  const Device device = open();
  const Stream stream = device.make_stream();
  EXPECT_THAT([&] { device.raw_stream(stream.native()).limit_backlog(8); },
              throws_error(ErrorCode::invalid_argument, "wrap it"));
}

PLIMSOLL_RUN_ON(SimulatedBacklogs, std::vector<std::string>{"manual"});

TEST(HostBacklog, TheDefaultLimitReturnsOnceTheStreamMoves) {
  const Stream stream = Device::open("host").make_stream();
  std::atomic<std::size_t> finished{0};
  std::size_t submitted = 0;
  const auto submit = [&] {
    ++submitted;
    stream.enqueue([&] {
      std::this_thread::sleep_for(std::chrono::microseconds{20});
      ++finished;
    });
  };
  Gate gate{stream};
  while (submitted < 3000) submit();
  gate.open();
  while (submitted < 5000) submit();
  std::size_t deepest = 0;
  for (int round = 0; round < 3000; ++round) {
    deepest = std::max(deepest, submitted - finished);
    submit();
  }
  stream.synchronize();
  EXPECT_LE(deepest, 2048U + 256U);
}

TEST(HostBacklog, ATaskMayQueueMoreThanTheLimitOnItsOwnStream) {
  const Stream stream = Device::open("host").make_stream();
  stream.limit_backlog(2);
  int count = 0;
  stream.enqueue([&] {
    for (int round = 0; round < 10; ++round) stream.enqueue([&] { ++count; });
  });
  stream.synchronize();
  stream.synchronize();
  EXPECT_EQ(count, 10);
}

}  // namespace
}  // namespace plimsoll::test

#include <numeric>

#include "library/residency/random_sleeps.hpp"

namespace plimsoll::test {
namespace {

class Sleeping : public Rig {
 protected:
  Array<char> filled(const Stream& stream, std::size_t bytes, std::string_view label, std::uint8_t value) {
    Array<char> block{stream.device(), bytes, stream, {.label = label}};
    write(stream, block.data(), bytes, value);
    return block;
  }

  testing::AssertionResult has(const Stream& stream, const Array<char>& block, std::uint8_t value) {
    return holds(stream, block.data(), block.size(), value);
  }

  /// Fills a budget of 16 MiB. Where the driver can, the block labelled "weights" then lies in an alias.
  std::array<Array<char>, 3> scattered(const Stream& stream) {
    std::array<Array<char>, 4> blocks;
    for (auto& block : blocks) block = filled(stream, 4_MiB, "other", 9);
    std::ranges::sort(blocks, {}, [](const auto& block) { return block.data(); });
    blocks[0].reset();
    blocks[2].reset();
    return {filled(stream, 8_MiB, "weights", 1), std::move(blocks[1]), std::move(blocks[3])};
  }

  std::size_t kept_bytes() { return system().statistics().reserved_bytes; }
};

TEST_P(Sleeping, TheMemoryServesOthersAndTheContentsReturn) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  const auto blocks = scattered(stream);
  EXPECT_EQ(device.statistics().pages_moved != 0, driver_->capabilities().aliases_pages);

  EXPECT_EQ(device.sleep({.label = "weights"}), 8_MiB);
  validate(device);
  const Statistics asleep = device.statistics();
  EXPECT_EQ(asleep.held_bytes, 8_MiB);
  EXPECT_EQ(asleep.live_bytes, 8_MiB);
  EXPECT_EQ(asleep.sleeping_bytes, 8_MiB);
  EXPECT_EQ(device.holders().size(), 1U);
  EXPECT_EQ(kept_bytes(), 8_MiB);
  if (gpu_ != nullptr) {
    EXPECT_TRUE(gpu_->physical({detail::address_of(blocks[0].data()), 1}).empty());
  }
  EXPECT_EQ(device.sleep({.label = "weights", .discard = true}), 0U);

  {
    const Array<char> guest = filled(stream, 8_MiB, "guest", 2);
    EXPECT_THAT(shortage_of([&] { device.wake({.label = "weights"}); }),
                HasSubstr("cannot wake 8 MiB for \"weights\""));
    EXPECT_EQ(device.statistics().sleeping_bytes, 8_MiB);
  }
  device.wake({.label = "weights"});
  EXPECT_TRUE(has(stream, blocks[0], 1));
  EXPECT_TRUE(has(stream, blocks[1], 9));
  EXPECT_EQ(device.statistics().sleeping_bytes, 0U);
  EXPECT_EQ(kept_bytes(), 0U);
}

TEST_P(Sleeping, EveryByteReturnsToItsPlace) {
  const Device device = open();
  const Stream stream = device.make_stream();
  std::vector<std::uint64_t> words(7_MiB / sizeof(std::uint64_t));
  std::iota(words.begin(), words.end(), 0);
  Array<std::uint64_t> block{device, words.size(), stream};
  stream.copy(block.data(), words.data(), block.size_bytes());
  device.sleep();
  device.wake();
  std::vector<std::uint64_t> found(words.size());
  stream.copy(found.data(), block.data(), block.size_bytes());
  stream.synchronize();
  EXPECT_TRUE(found == words);
}

TEST_P(Sleeping, ALabelBetweenOthersLeavesOnlyItsEnds) {
  const Device device = open(4_GiB);
  const Stream stream = device.make_stream();
  // A heap of this size takes pages of 12 MiB.
  const Array<char> large{device, 1_GiB, stream};
  std::vector<Array<char>> blocks;
  for (int pair = 0; pair < 4; ++pair) {
    blocks.emplace_back(device, 21_MiB, stream, AllocateOptions{.label = "weights"});
    blocks.emplace_back(device, 18_MiB, stream);
  }
  device.trim({.wait = true});
  EXPECT_GE(device.sleep({.label = "weights", .discard = true}), 4 * 18_MiB);
  EXPECT_EQ(kept_bytes(), 0U);
}

TEST_P(Sleeping, ASharedPageGoesWithItsLastBlockAndReturnsWithItsFirst) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  const Array<char> kept = filled(stream, 1_KiB, "kept", 1);
  const Array<char> lost = filled(stream, 1_KiB, "lost", 2);
  EXPECT_EQ(device.sleep({.label = "kept"}), 0U);
  EXPECT_TRUE(has(stream, lost, 2));
  EXPECT_EQ(device.sleep({.label = "lost", .discard = true}), 2_MiB);

  const Array<char> later = filled(stream, 1_KiB, "", 3);
  device.wake({.label = "lost"});
  EXPECT_EQ(device.statistics().sleeping_bytes, 1_KiB);
  device.sleep();
  EXPECT_EQ(device.statistics().held_bytes, 0U);
  device.wake();
  EXPECT_TRUE(has(stream, kept, 1));
  EXPECT_TRUE(has(stream, later, 3));
}

TEST_P(Sleeping, ASleepingBlockCanBeFreedAndNothingElse) {
  for (const bool debug : {false, true}) {
    const Device device = open(32_MiB, debug);
    const Stream stream = device.make_stream();
    Array<char> block = filled(stream, 5_MiB, "weights", 1);
    const Array<char> lost = filled(stream, 5_MiB, "cache", 2);
    const auto buffer = Buffer<char>::uninitialized(1_KiB, stream);
    device.sleep({.label = "cache", .discard = true});
    device.sleep();

    const auto is_refused = throws_error(ErrorCode::invalid_argument, "is asleep");
    char byte = 0;
    EXPECT_THAT([&] { stream.copy(&byte, block.data() + 1_MiB, 1); }, is_refused);
    EXPECT_THAT([&] { stream.fill(block.data(), 0, 1); }, is_refused);
    EXPECT_THAT([&] { std::ignore = device.export_block(block.data()); }, is_refused);
    EXPECT_THAT([&] { std::ignore = buffer.read(stream); }, is_refused);
    EXPECT_EQ(find_pointer(block.data()).value().label, "weights");

    const std::size_t bytes = kept_bytes();
    block.reset();
    EXPECT_LE(kept_bytes(), bytes - 4_MiB);
    device.wake({.label = "cache"});
  }
}

TEST_P(Sleeping, WithoutHostMemoryAllStaysAwakeAndAFullHostStillWakes) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  const auto blocks = scattered(stream);
  system().set_budget(8_MiB);
  EXPECT_THAT(shortage_of([&] { device.sleep(); }), HasSubstr("cannot keep sleeping contents of 16 MiB"));
  EXPECT_EQ(device.statistics().live_bytes, 16_MiB);
  device.sleep({.label = "weights"});
  device.wake();
  EXPECT_TRUE(has(stream, blocks[0], 1));
}

TEST_P(Sleeping, AWakesCallbackCanPutOthersToSleep) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  const Array<char> first = filled(stream, 8_MiB, "first", 1);
  device.set_pressure_callback([&](const Shortage&) { return device.sleep() != 0; });
  const Array<char> second = filled(stream, 8_MiB, "second", 2);
  device.wake({.label = "first"});
  EXPECT_TRUE(has(stream, first, 1));
  device.wake({.label = "second"});
  EXPECT_TRUE(has(stream, second, 2));
}

TEST_P(Sleeping, ATaskIsRefused) {
  const Device device = open();
  const Stream stream = device.make_stream();
  stream.enqueue(
      [&] { EXPECT_THAT([&] { device.sleep(); }, throws_error(ErrorCode::invalid_argument, "task")); });
  stream.synchronize();
}

TEST_P(Sleeping, OtherThreadsGoOnAndFreeSleepingBlocks) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  const Array<char> weights = filled(stream, 3_MiB, "weights", 1);
  std::vector<Array<char>> doomed(8);
  for (auto& block : doomed) block = filled(stream, 1500_KiB, "weights", 2);
  std::thread other{[&] {
    const Stream own = device.make_stream();
    for (auto& block : doomed) {
      block.reset();
      EXPECT_TRUE(has(own, filled(own, 1200_KiB, "other", 3), 3));
    }
  }};
  for (int round = 0; round < 3; ++round) {
    device.sleep({.label = "weights"});
    device.wake({.label = "weights"});
  }
  other.join();
  EXPECT_TRUE(has(stream, weights, 1));
}

TEST_P(Sleeping, RandomStepsLoseNothing) {
  for (unsigned seed = 0; seed < RandomSleeps::seed_count() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomSleeps{open(16_MiB), seed, false}.run([&](const auto&... block) { EXPECT_TRUE(holds(block...)); });
    EXPECT_EQ(kept_bytes(), 0U);
  }
}

PLIMSOLL_RUN_ON(Sleeping,
                std::vector<std::string>{"manual", "manual_no_aliases", "host", "cuda", "sycl_mapped"});

using SleepFaults = Sleeping;

TEST_P(SleepFaults, EveryFailingCallOfAWakeLeavesAllAsleep) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  const auto blocks = scattered(stream);
  for (const bool is_out_of_memory : {false, true}) {
    device.sleep({.label = "weights"});
    const std::size_t used_bytes = gpu_->used_bytes();
    unsigned k = 1;
    for (;; ++k) {
      gpu_->fail_call({Call::create, Call::map, Call::grant}, k, {is_out_of_memory});
      try {
        device.wake();
        ASSERT_FALSE(gpu_->end_faults()) << "the fault was swallowed";
        break;
      } catch (const Error&) {
        EXPECT_FALSE(is_out_of_memory);
      } catch (const OutOfMemory&) {
        EXPECT_TRUE(is_out_of_memory);
      }
      validate(device);
      EXPECT_EQ(device.statistics().held_bytes, 8_MiB);
      EXPECT_EQ(gpu_->used_bytes(), used_bytes);
    }
    EXPECT_GT(k, 12U);
    EXPECT_TRUE(has(stream, blocks[0], 1));
  }
}

TEST_P(SleepFaults, ACardThatOthersHaveFilledRefusesTheWake) {
  const Device device = open();
  const Stream stream = device.make_stream();
  const Array<char> weights = filled(stream, 8_MiB, "weights", 1);
  device.sleep();
  gpu_->set_taken_by_others(gpu_->free_bytes() - 4_MiB);
  EXPECT_THAT(shortage_of([&] { device.wake(); }), HasSubstr("The device itself has no more"));
  gpu_->set_taken_by_others(0);
  device.wake();
  EXPECT_TRUE(has(stream, weights, 1));
}

TEST_P(SleepFaults, ExportedBlocksStayAwake) {
  if (!driver_->capabilities().exports_pages) GTEST_SKIP() << "the driver exports no pages";
  const Device device = open();
  const Stream stream = device.make_stream();
  const Array<char> exported = filled(stream, 4_MiB, "weights", 1);
  const Array<char> own = filled(stream, 4_MiB, "weights", 2);
  std::ignore = device.export_block(exported.data() + 1_MiB);
  EXPECT_EQ(device.sleep(), 4_MiB);
  EXPECT_TRUE(has(stream, exported, 1));
}

PLIMSOLL_RUN_ON(SleepFaults, std::vector<std::string>{"manual", "cuda_stand_in"});

using SleepCopies = Sleeping;

TEST_P(SleepCopies, OneThatFailsChangesNothing) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  const auto blocks = scattered(stream);
  for (const unsigned k : {1U, 2U, 9U, 16U}) {
    gpu_->fail_call({Call::copy}, k);
    EXPECT_THAT([&] { device.sleep({.label = "weights"}); }, throws_error(ErrorCode::driver_failure));
    validate(device);
    EXPECT_EQ(kept_bytes(), 0U);
    EXPECT_EQ(device.sleep({.label = "weights"}), 8_MiB);

    gpu_->fail_call({Call::copy}, k);
    EXPECT_THAT([&] { device.wake(); }, throws_error(ErrorCode::driver_failure));
    EXPECT_EQ(device.statistics().held_bytes, 8_MiB);
    device.wake();
    EXPECT_TRUE(has(stream, blocks[0], 1));
  }
}

TEST_P(SleepCopies, SpillingLeavesASleepingBufferAlone) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  device.set_spilling(true, {.notice = false});
  auto buffer = Buffer<char>::uninitialized(4_MiB, stream);
  write(stream, buffer.write(stream).data(), 4_MiB, 1);
  device.sleep();
  EXPECT_THAT(shortage_of([&] { return Array<char>{device, 10_MiB, stream}; }),
              testing::AllOf(HasSubstr("Asleep: 4 MiB"), HasSubstr("Spilling cannot make room")));
  device.wake();
  EXPECT_TRUE(holds(stream, buffer.read(stream).data(), 4_MiB, 1));
}

TEST_P(SleepCopies, ASleepInTheHostsCallbackDoesNotBlockASpill) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  device.set_spilling(true, {.notice = false});
  auto buffer = Buffer<char>::uninitialized(4_MiB, stream);
  write(stream, buffer.write(stream).data(), 4_MiB, 1);
  const Array<char> scratch{device, 4_MiB, stream, {.label = "scratch"}};
  system().trim({.wait = true});
  system().set_budget(2_MiB);
  std::size_t slept_bytes = 0;
  system().set_pressure_callback([&](const Shortage&) {
    system().set_budget(1_GiB);
    slept_bytes += device.sleep({.label = "scratch", .discard = true});
    return true;
  });
  const Array<char> more{device, 4_MiB, stream};
  system().set_pressure_callback({});
  EXPECT_EQ(slept_bytes, 4_MiB);
  EXPECT_TRUE(holds(stream, buffer.read(stream).data(), 4_MiB, 1));
}

PLIMSOLL_RUN_ON(SleepCopies, std::vector<std::string>{"manual"});

using SleepElsewhere = Sleeping;

TEST_P(SleepElsewhere, IsUnsupported) {
  const Device device = open();
  EXPECT_THAT([&] { device.sleep(); }, throws_error(ErrorCode::unsupported, "cannot sleep, because"));
}

PLIMSOLL_RUN_ON(SleepElsewhere, std::vector<std::string>{"manual_plain", "host_plain", "hip"});

}  // namespace
}  // namespace plimsoll::test

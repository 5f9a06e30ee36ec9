#include <bit>
#include <limits>
#include <random>

#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

using Fit = Rig;
using MappedFit = Rig;
using Views = Rig;

/// Fills the budget with blocks and frees every other one. Returns the survivors.
std::vector<void*> fragment(const Device& device, const Stream& stream, std::size_t block_bytes) {
  std::vector<void*> blocks(device.budget_bytes() / block_bytes);
  for (void*& block : blocks) block = device.allocate(block_bytes, stream);
  std::ranges::sort(blocks);
  std::vector<void*> kept;
  for (std::size_t index = 0; index < blocks.size(); index += 2) {
    device.deallocate(blocks[index], stream);
    kept.push_back(blocks[index + 1]);
  }
  return kept;
}

TEST_P(Fit, TakesNothingUntilAsked) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  EXPECT_EQ(device.statistics().held_bytes, 0U);
  void* block = device.allocate(1, stream);
  EXPECT_EQ(device.statistics().held_bytes, 2_MiB);
  device.deallocate(block, stream);
}

TEST_P(Fit, ScatteredSmallSurvivorsLeaveRoomForALargeBlock) {
  const Device device = open(256_MiB);
  const Stream stream = device.make_stream();
  device.deallocate(device.allocate(160_MiB, stream), stream);
  std::vector<void*> blocks(160);
  for (void*& block : blocks) block = device.allocate(1_MiB, stream);
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (index % 16 == 0) {
      write(stream, blocks[index], 1_MiB, static_cast<std::uint8_t>(index));
    } else {
      device.deallocate(blocks[index], stream);
    }
  }
  write(stream, device.allocate(200_MiB, stream), 200_MiB, 0xEE);
  for (std::size_t index = 0; index < blocks.size(); index += 16) {
    EXPECT_TRUE(holds(stream, blocks[index], 1_MiB, static_cast<std::uint8_t>(index)));
  }
  EXPECT_LE(device.statistics().peak_held_bytes, 256_MiB);
}

TEST_P(Fit, TinySurvivorsDoNotPinThePagesOfTemporaries) {
  const Device device = open(256_MiB);
  const Stream stream = device.make_stream();
  std::vector<void*> temporaries(400);
  for (void*& temporary : temporaries) {
    temporary = device.allocate(500_KiB, stream);
    std::ignore = device.allocate(1_KiB, stream);
  }
  for (void* temporary : temporaries) device.deallocate(temporary, stream);
  EXPECT_NO_THROW(std::ignore = device.allocate(230_MiB, stream));
}

TEST_P(Fit, RandomSizesFitASmallBudgetWithATenthToSpare) {
  const Device device = open(512_MiB);
  const Stream stream = device.make_stream();
  std::mt19937 random{2};
  std::vector<Block> blocks;
  std::size_t live_bytes = 0;
  for (int step = 0; step < 300; ++step) {
    const std::size_t bytes = 4_MiB + (random() % 40_MiB);
    for (; live_bytes + bytes > 460_MiB; blocks.pop_back()) {
      std::swap(blocks[random() % blocks.size()], blocks.back());
      live_bytes -= blocks.back().bytes;
      device.deallocate(blocks.back(), stream);
    }
    ASSERT_NO_THROW(blocks.push_back(device.allocate_block(bytes, stream)));
    live_bytes += blocks.back().bytes;
  }
}

TEST_P(Fit, TheWholeBudgetIsGrantedAndNotOneByteMore) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  for (const std::size_t bytes : {100_KiB, 5_MiB, 1_MiB, 33_MiB}) {
    device.deallocate(device.allocate(bytes, stream), stream);
  }
  EXPECT_FALSE(device.would_fit(64_MiB + 1));
  EXPECT_THROW(std::ignore = device.allocate(64_MiB + 1, stream), OutOfMemory);
  EXPECT_TRUE(device.would_fit(64_MiB));
  void* whole = device.allocate(64_MiB, stream);
  write(stream, whole, 64_MiB, 1);
  EXPECT_THROW(std::ignore = device.allocate(1, stream), std::bad_alloc);
  EXPECT_TRUE(holds(stream, whole, 64_MiB, 1));
}

TEST_P(Fit, ZeroBytesGiveNull) {
  const Device device = open(0);
  const Stream stream = device.make_stream();
  EXPECT_EQ(device.allocate(0, stream), nullptr);
  EXPECT_EQ(device.allocate_block(0, stream).id, 0U);
  EXPECT_TRUE(device.would_fit(0));
  device.deallocate(nullptr, stream);
}

TEST_P(Fit, ImpossibleRequestsChangeNothing) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  device.deallocate(device.allocate(8_MiB, stream), stream);
  const Statistics before = device.statistics();
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  for (const std::size_t bytes : {most, most - 255, std::size_t{1} << 63U, std::size_t{1} << 48U}) {
    EXPECT_THROW(std::ignore = device.allocate(bytes, stream), OutOfMemory);
    EXPECT_FALSE(device.would_fit(bytes));
  }
  EXPECT_THROW((Array<double>{device, (most / 8) + 2, stream}), OutOfMemory);
  for (const std::size_t alignment : {24UL, 0UL, 2_GiB}) {
    EXPECT_THAT([&] { std::ignore = device.allocate(64, stream, {.alignment = alignment}); },
                throws_error(ErrorCode::invalid_argument, "alignment"));
  }
  const Statistics after = device.statistics();
  EXPECT_EQ(after.held_bytes, before.held_bytes);
  EXPECT_EQ(after.mapping_calls, before.mapping_calls);
  EXPECT_EQ(after.peak_live_bytes, before.peak_live_bytes);
}

TEST_P(Fit, EveryPowerOfTwoAligns) {
  const Device device = open();
  const Stream stream = device.make_stream();
  for (std::size_t alignment = 1; alignment <= 64_MiB; alignment *= 2) {
    for (const std::size_t bytes : {1UL, 1000UL, 3_MiB + 1}) {
      const Address address = detail::address_of(device.allocate(bytes, stream, {.alignment = alignment}));
      EXPECT_EQ(address % std::max<std::size_t>(alignment, 256), 0U) << alignment;
    }
  }
}

TEST_P(Fit, AWarmLoopMakesNoDriverCall) {
  const Device device = open();
  const Stream stream = device.make_stream();
  const auto round = [&] {
    const Array<char> small{device, 100, stream};
    const Array<char> large{device, 40_MiB, stream};
  };
  round();
  const std::uint64_t calls = device.statistics().mapping_calls;
  const std::uint64_t events = gpu_ != nullptr ? gpu_->call_count(Call::record) : 0;
  for (int count = 0; count < 100; ++count) round();
  if (gpu_ != nullptr) {
    EXPECT_EQ(gpu_->call_count(Call::record), events);
  }
  EXPECT_EQ(device.statistics().mapping_calls, calls);
}

TEST_P(Fit, StreamsThatTakeTurnsStopLendingToEachOther) {
  const Device device = open();
  std::vector<Stream> streams(12);
  std::ranges::generate(streams, [&] { return device.make_stream(); });
  const auto rounds = [&] {
    for (int round = 0; round < 400; ++round) {
      for (const Stream& stream : streams) const Array<char> block{device, 512_KiB, stream};
    }
  };
  rounds();
  const std::uint64_t events = gpu_ != nullptr ? gpu_->call_count(Call::record) : 0;
  rounds();
  if (gpu_ != nullptr) {
    EXPECT_EQ(gpu_->call_count(Call::record), events);
  }
  EXPECT_EQ(device.statistics().peak_live_bytes, 512_KiB);
  EXPECT_GE(device.statistics().held_bytes, streams.size() * 512_KiB);
  EXPECT_LE(device.statistics().held_bytes, 512_KiB + 24_MiB);
}

TEST_P(MappedFit, FreePagesMoveToWhereTheyAreNeeded) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  const std::vector<void*> kept = fragment(device, stream, 4_MiB);
  for (void* block : kept) write(stream, block, 4_MiB, 1);
  EXPECT_TRUE(device.would_fit(32_MiB, {.alignment = 8_MiB}));
  void* joined = device.allocate(32_MiB, stream, {.alignment = 8_MiB});
  EXPECT_EQ(detail::address_of(joined) % 8_MiB, 0U);
  write(stream, joined, 32_MiB, 2);
  for (void* block : kept) EXPECT_TRUE(holds(stream, block, 4_MiB, 1));
  EXPECT_TRUE(holds(stream, joined, 32_MiB, 2));
}

TEST_P(MappedFit, TheWholeOfALargeOddBudgetIsGranted) {
  const Device device = open(6_GiB + 6_MiB);
  const Stream stream = device.make_stream();
  device.deallocate(device.allocate(1_GiB + 1, stream), stream);
  device.deallocate(device.allocate(1, stream), stream);
  EXPECT_NE(device.allocate(6_GiB + 6_MiB, stream), nullptr);
}

TEST_P(MappedFit, WithoutABudgetOnePhaseReusesTheMemoryOfTheLast) {
  const Device device = open();
  const Stream stream = device.make_stream();
  {
    std::vector<Array<char>> small(1000);
    for (auto& array : small) array = {device, 1_MiB, stream};
  }
  stream.synchronize();
  const Array<char> large{device, 1000_MiB, stream};
  EXPECT_LE(device.statistics().peak_held_bytes, 1050_MiB);
}

TEST_P(MappedFit, ASmallBlockUsesAGapBetweenLargeOnesWhenNoPageIsLeft) {
  const Device device = open(4_MiB);
  const Stream stream = device.make_stream();
  const Array<char> large{device, 3_MiB, stream};
  EXPECT_TRUE(device.would_fit(1_MiB));
  const Array<char> small{device, 1_MiB, stream};
  EXPECT_FALSE(device.would_fit(1));
}

TEST_P(Views, AMoveIsRememberedAndATrimForgetsIt) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  const std::vector<void*> kept = fragment(device, stream, 4_MiB);
  device.deallocate(device.allocate(32_MiB, stream), stream);
  const Statistics first = device.statistics();
  EXPECT_EQ(first.pages_moved, 16U);

  void* shorter = device.allocate(20_MiB, stream);
  write(stream, shorter, 20_MiB, 3);
  EXPECT_EQ(device.statistics().mapping_calls, first.mapping_calls);
  // The pages at the end of the view go, while a block lives in its start.
  EXPECT_EQ(device.trim({.wait = true}), 12_MiB);
  EXPECT_TRUE(holds(stream, shorter, 20_MiB, 3));
  if (gpu_ != nullptr) {
    EXPECT_EQ(gpu_->used_bytes(), 52_MiB);
  }
  device.deallocate(shorter, stream);
  void* longer = device.allocate(32_MiB, stream);
  write(stream, longer, 32_MiB, 4);
  EXPECT_TRUE(holds(stream, longer, 32_MiB, 4));
}

TEST_P(Views, TheFreeHalvesOfTwoPagesServeOneBlock) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  void* low = device.allocate(3_MiB, stream);
  void* middle = device.allocate(2_MiB, stream);
  void* high = device.allocate(3_MiB, stream);
  write(stream, middle, 2_MiB, 1);
  device.deallocate(low, stream);
  device.deallocate(high, stream);
  void* joined = device.allocate(6_MiB, stream);
  write(stream, joined, 6_MiB, 2);
  EXPECT_TRUE(holds(stream, middle, 2_MiB, 1));
}

TEST_P(Views, ABlockThatBeginsAndEndsInOnePageNeverOverlapsItself) {
  const Device device = open(10_MiB);
  const Stream stream = device.make_stream();
  const auto take = [&](std::size_t bytes) { return device.allocate(bytes, stream); };
  device.deallocate(take(10_MiB), stream);
  take(1792_KiB);
  void* low = take(1280_KiB);
  void* high = take(1280_KiB);
  take(3840_KiB);
  void* last_page = take(2_MiB);
  device.deallocate(low, stream);
  low = take(1152_KiB);
  void* middle = take(128_KiB);
  for (void* block : {low, high}) device.deallocate(block, stream);
  // It has the end of the second page, and then the start of the same page.
  device.deallocate(take(1536_KiB), stream);
  ASSERT_EQ(device.statistics().pages_moved, 2U);

  for (void* block : {middle, last_page}) device.deallocate(block, stream);
  auto* longer = static_cast<char*>(take(2816_KiB));
  write(stream, longer, 1_MiB, 1);
  write(stream, longer + 1_MiB, 1792_KiB, 2);
  EXPECT_TRUE(holds(stream, longer, 1_MiB, 1));
}

PLIMSOLL_RUN_ON(Fit, pointer_rigs);
PLIMSOLL_RUN_ON(MappedFit, mapping_rigs);
PLIMSOLL_RUN_ON(Views, std::vector<std::string>{"manual", "host", "cuda"});

using BuffersOnly = Rig;

TEST_P(BuffersOnly, BlocksAreABufferAndAnOffset) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  EXPECT_THAT([&] { std::ignore = device.allocate(1, stream); },
              throws_error(ErrorCode::unsupported, "allocate_block"));
  EXPECT_EQ(device.allocate(0, stream), nullptr);
  const Block first = device.allocate_block(1000, stream);
  const Block second = device.allocate_block(1000, stream);
  EXPECT_EQ(first.pointer, nullptr);
  EXPECT_NE(first.buffer, nullptr);
  EXPECT_EQ(second.buffer, first.buffer);
  EXPECT_EQ(second.offset, first.offset + 1024);
  device.declare_use(first, device.default_stream());
  device.deallocate(first, stream);
  device.deallocate(second, stream);
  EXPECT_EQ(device.allocate_block(8_MiB, stream).offset, 0U);
}

PLIMSOLL_RUN_ON(BuffersOnly, std::vector<std::string>{"manual_buffers"});

}  // namespace
}  // namespace plimsoll::test

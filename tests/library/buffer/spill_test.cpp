#include <barrier>
#include <span>

#include "common/labels.hpp"
#include "library/buffer/buffer_rig.hpp"

namespace plimsoll::test {
namespace {

using Spills = BufferRig;

std::vector<Buffer<std::uint32_t>> blank_buffers(std::size_t count, std::size_t bytes, const Stream& stream) {
  std::vector<Buffer<std::uint32_t>> buffers(count);
  for (auto& buffer : buffers) {
    buffer = Buffer<std::uint32_t>::uninitialized(bytes / 4, stream);
    assign(stream, buffer.write(stream), 0);
  }
  return buffers;
}

TEST_P(Spills, TwelveBuffersTakeTurnsInTheRoomOfFour) {
  const Device device = open_spilling(64_MiB);
  const Stream stream = device.make_stream();
  auto buffers = blank_buffers(12, 16_MiB, stream);
  for (std::uint32_t turn = 0; turn < 36; ++turn) {
    // Each pass writes another part, so every earlier one must have survived.
    const auto view = buffers[turn % 12].read_write(stream);
    const std::uint32_t value = turn + 1;
    stream.fill({view.block(), turn / 12 * 4_MiB}, &value, sizeof(value), 1000);
  }
  for (std::uint32_t index = 0; index < 12; ++index) {
    const auto view = buffers[index].read_host();
    EXPECT_EQ(std::accumulate(view.begin(), view.end(), 0U), 1000 * ((3 * index) + 39));
  }
  const Statistics statistics = device.statistics();
  EXPECT_LE(statistics.peak_held_bytes, 64_MiB);
  EXPECT_GE(statistics.spills, 32U);
  EXPECT_EQ(statistics.spilled_bytes, statistics.spills * 16_MiB);
  EXPECT_THAT(advice_, testing::IsEmpty());
}

TEST_P(Spills, WithoutLeaveOrHostMemoryTheErrorIsClean) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  auto buffers = blank_buffers(2, 4_MiB, stream);
  for (auto& buffer : buffers) assign(stream, buffer.write(stream), 3);
  const auto ask = [&] { blank_buffers(1, 4_MiB, stream); };
  EXPECT_THAT(shortage_of(ask),
              HasSubstr(device.info().shares_host_memory ? "out of memory" : "Idle buffers hold 8 MiB"));
  device.set_spilling(true, {.notice = false});
  system().trim({.wait = true});
  system().set_budget(2_MiB);
  EXPECT_THAT(shortage_of(ask), HasSubstr("Spilling failed: out of memory on system"));
  system().set_budget(1_GiB);
  EXPECT_THAT(shortage_of([&] { blank_buffers(1, 64_MiB, stream); }), HasSubstr("Spilling cannot make room"));
  EXPECT_EQ(device.statistics().spills, 0U);
  for (const auto& buffer : buffers) EXPECT_EQ(on_host(buffer), Values(1_MiB, 3));
}

TEST_P(Spills, ColdBuffersLeaveForAWorkspaceAndHotOnesSettle) {
  const Device device = open_spilling(32_MiB);
  const Stream stream = device.make_stream();
  auto buffers = blank_buffers(8, 4_MiB, stream);
  const auto hot = std::span{buffers}.first(3);
  const auto use_hot = [&] {
    std::uint64_t moves = 0;
    for (int round = 0; round < 3; ++round) {
      for (auto& buffer : hot) std::ignore = buffer.read_write(stream);
    }
    for (const auto& buffer : hot) moves += buffer.statistics().moves;
    return moves;
  };
  use_hot();
  device.deallocate(device.allocate_block(16_MiB, stream), stream);
  for (const auto& buffer : hot) EXPECT_EQ(buffer.statistics().spills, 0U);
  device.deallocate(device.allocate_block(32_MiB, stream), stream);
  const std::uint64_t moves = use_hot();
  EXPECT_EQ(moves, 6U);
  EXPECT_EQ(use_hot(), moves);
}

TEST_P(Spills, StopOnceTheBuffersFitWhateverCameBefore) {
  for (const bool is_block_first : {false, true}) {
    const Device device = open_spilling(20_MiB);
    const Stream stream = device.make_stream();
    const auto ask_for_block = [&] { device.deallocate(device.allocate_block(10_MiB, stream), stream); };
    if (is_block_first) ask_for_block();
    auto buffers = blank_buffers(3, 6_MiB, stream);
    if (!is_block_first) ask_for_block();
    const auto spills_in = [&](int passes) {
      const std::uint64_t before = device.statistics().spills;
      while (passes-- != 0) {
        for (auto& buffer : buffers) std::ignore = buffer.read_write(stream);
      }
      return device.statistics().spills - before;
    };
    spills_in(2);
    EXPECT_EQ(spills_in(3), 0U);
    stream.synchronize();
  }
}

TEST_P(Spills, ThreadsThatHoldTheWholeBudgetGetAnError) {
  const Device device = open_spilling(16_MiB);
  std::barrier meeting{2};
  const auto work = [&] {
    const Stream stream = device.make_stream();
    Buffer held{counting(2_MiB)};
    Buffer more{counting(1_MiB)};
    const auto view = held.read(stream);
    meeting.arrive_and_wait();
    EXPECT_THROW(std::ignore = more.read(stream), OutOfMemory);
    meeting.arrive_and_wait();
  };
  const std::jthread other{work};
  work();
}

TEST_P(Spills, PinsPrioritiesAndCleanlinessSteerTheChoice) {
  const Device device = open_spilling(16_MiB);
  const Stream stream = device.make_stream();
  auto buffers = blank_buffers(4, 4_MiB, stream);
  buffers[3].pin();
  buffers[2].set_priority(1);
  buffers[0].prefetch_host();
  for (const std::size_t leaving : {0U, 1U, 2U}) {
    device.set_budget(device.budget_bytes() - 4_MiB);
    EXPECT_EQ(buffers[leaving].statistics().spills, 1U);
    EXPECT_EQ(device.statistics().spills, leaving + 1);
  }
  EXPECT_THROW(device.set_budget(2_MiB), OutOfMemory);
}

// These rigs have the same threads as others, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_PARAMETERS(Spills, "manual cuda_plain hip", "skip_tsan");
PLIMSOLL_RUN_ON(Spills, all_rigs);

using CrowdedCards = BufferRig;

TEST_P(CrowdedCards, SpillOnlyWhatTheDeviceLacks) {
  const Device device = open_spilling(1_GiB);
  const Stream stream = device.make_stream();
  const auto buffers = blank_buffers(4, 4_MiB, stream);
  gpu_->set_taken_by_others(gpu_->free_bytes() - 24_MiB);
  const Array<char> block{device, 32_MiB, stream};
  EXPECT_EQ(device.statistics().spills, 2U);
}

PLIMSOLL_RUN_ON(CrowdedCards, std::vector<std::string>{"cuda_stand_in"});

using Sweeps = BufferRig;

// These have one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_SUITE(Sweeps, "skip_tsan");

TEST_P(Sweeps, DoNotCollapseEvenWithHalos) {
  constexpr std::size_t count = 64;
  for (const bool has_halos : {false, true}) {
    const Device device = open_spilling(count / 2 * 2_MiB);
    const Stream stream = device.make_stream();
    auto buffers = blank_buffers(count, 2_MiB, stream);
    std::uint64_t spills = 0;
    for (int pass = 0; pass < 6; ++pass) {
      if (pass == 3) spills = device.statistics().spills;
      for (std::size_t index = 0; index < count; ++index) {
        const auto view = buffers[index].read_write(stream);
        if (!has_halos) continue;
        const auto below = buffers[(index + count - 1) % count].read(stream, {0, 8});
        const auto above = buffers[(index + 1) % count].read(stream, {0, 8});
      }
    }
    // The optimum is 32.5 a pass. With the least recently used it would be 64.
    EXPECT_LE(device.statistics().spills - spills, has_halos ? 3 * 39 : 3 * 35);
  }
}

// So many are not all ranked again for each spill.
TEST_P(Sweeps, DoNotCollapseAmongManyBuffers) {
  constexpr std::size_t count = 640;
  const Device device = open_spilling(count / 2 * 2_MiB);
  const Stream stream = device.make_stream();
  std::vector<Buffer<char>> buffers(count);
  for (auto& buffer : buffers) buffer = Buffer<char>::uninitialized(2_MiB, stream);
  std::uint64_t spills = 0;
  for (int pass = 0; pass < 5; ++pass) {
    if (pass == 3) spills = device.statistics().spills;
    for (auto& buffer : buffers) buffer.prefetch(stream);
  }
  EXPECT_LE(device.statistics().spills - spills, 2 * 340);
}

TEST_P(Sweeps, EachChangeCountsAtOnceAmongManyBuffers) {
  constexpr std::size_t count = 400;
  const Device device = open_spilling(count * 2_MiB);
  const Stream stream = device.make_stream();
  std::vector<Buffer<char>> buffers(count);
  for (auto& buffer : buffers) buffer = Buffer<char>::uninitialized(2_MiB, stream);
  const auto spills_next = [&](std::size_t index) {
    device.set_budget(device.budget_bytes() - 2_MiB);
    return buffers[index].statistics().spills == 1;
  };
  buffers[100].set_priority(-1);
  EXPECT_TRUE(spills_next(100));
  buffers[200].set_priority(-3);
  buffers[200].pin();
  buffers[201].set_priority(-2);
  auto view = std::optional{buffers[201].read(stream)};
  buffers[202].set_priority(-1);
  EXPECT_TRUE(spills_next(202));
  view.reset();
  EXPECT_TRUE(spills_next(201));
  buffers[200].unpin();
  EXPECT_TRUE(spills_next(200));
  device.set_budget(2_MiB);
  EXPECT_EQ(device.statistics().spills, count - 1);
}

TEST_P(Sweeps, SpillToOrdinaryMemoryPastThePinnedLimit) {
  const Device device = open(4_MiB);
  device.set_spilling(true, {.pinned_bytes = 4_MiB, .notice = false});
  const auto buffers = blank_buffers(3, 4_MiB, device.make_stream());
  const auto kind_of = [&](std::size_t index) {
    return find_pointer(buffers[index].read_host().data())->kind;
  };
  EXPECT_EQ(kind_of(0), MemoryKind::pinned);
  EXPECT_EQ(kind_of(1), MemoryKind::device);
  EXPECT_EQ(system().statistics().live_bytes, 8_MiB);
}

PLIMSOLL_RUN_ON(Sweeps, std::vector<std::string>{"host"});

}  // namespace
}  // namespace plimsoll::test

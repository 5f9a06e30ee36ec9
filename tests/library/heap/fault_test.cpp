#include "common/labels.hpp"
#include "common/process.hpp"
#include "common/rig.hpp"
#include "library/device/access.hpp"
#include "library/driver/owned_stream.hpp"
#include "support/trace/reader.hpp"

namespace plimsoll::test {
namespace {

using Faults = Rig;

const std::vector<Call> memory_calls{Call::reserve, Call::create, Call::map, Call::grant, Call::chunk};

std::uint64_t count_of(SimulatedGpu& gpu, const std::vector<Call>& calls) {
  std::uint64_t count = 0;
  for (const Call call : calls) count += gpu.call_count(call);
  return count;
}

// These have one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_SUITE(Faults, "skip_tsan");

TEST_P(Faults, EverythingCanBeFreedWhileTheDriverRefusesAll) {
  const Device device = open(256_MiB);
  const detail::OwnedStream native{*driver_};
  const std::array streams{device.make_stream(), device.raw_stream(native.get()), device.default_stream()};
  std::vector<std::pair<void*, std::size_t>> blocks;
  for (std::size_t index = 0; index < 36; ++index) {
    const Stream& stream = streams.at(index % 3);
    const Stream& freeing = streams.at(index / 3 % 3);
    void* block = device.allocate(index % 2 == 0 ? 3_MiB : 3_KiB, stream);
    freeing.wait_for(stream);
    write(freeing, block, 64, 1);
    blocks.emplace_back(block, index / 3 % 3);
  }

  const std::uint64_t before = count_of(*gpu_, memory_calls);
  gpu_->refuse_everything();
  for (const auto& [block, stream] : blocks) device.deallocate(block, streams.at(stream));
  EXPECT_EQ(count_of(*gpu_, memory_calls), before);
  EXPECT_EQ(device.statistics().live_bytes, 0U);

  gpu_->end_faults();
  write(streams[0], device.allocate(256_MiB, streams[0]), 256_MiB, 2);
}

TEST_P(Faults, EveryFailingMemoryCallLeavesTheHeapAsItWas) {
  for (const bool must_move : {false, true}) {
    unsigned k = 1;
    for (;; ++k) {
      const Device device = open(must_move ? 40_MiB : 1_GiB);
      const Stream stream = device.make_stream();
      std::array<Array<char>, 4> blocks;
      for (auto& block : blocks) block = {device, must_move ? 8_MiB : 1_KiB, stream};
      write(stream, blocks[1].data(), 1_KiB, 7);
      blocks[0].reset();
      blocks[2].reset();
      stream.synchronize();
      const Statistics before = device.statistics();

      gpu_->fail_call(memory_calls, k);
      try {
        const Array<char> wanted{device, 24_MiB, stream};
        ASSERT_FALSE(gpu_->end_faults()) << "the fault was swallowed";
        break;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::driver_failure);
      }
      const Statistics after = device.statistics();
      // Without aliases, free pages go back before new ones are taken.
      if (!must_move || driver_->capabilities().aliases_pages) {
        EXPECT_EQ(after.held_bytes, before.held_bytes);
        EXPECT_EQ(after.cached_bytes, before.cached_bytes);
      }
      EXPECT_EQ(after.live_bytes, before.live_bytes);
      EXPECT_EQ(after.peak_live_bytes, before.peak_live_bytes);
      EXPECT_EQ(after.peak_held_bytes, before.peak_held_bytes);
      EXPECT_EQ(after.pages_moved, before.pages_moved);
      Array<char> wanted{device, 24_MiB, stream};
      write(stream, wanted.data(), 24_MiB, 8);
      EXPECT_TRUE(holds(stream, blocks[1].data(), 1_KiB, 7));
    }
    EXPECT_GT(k, 4U);
  }
}

TEST_P(Faults, AFullCardIsExplainedAndTheCacheIsUsedFirst) {
  const Device device = open(1_GiB);
  const Stream stream = device.make_stream();
  {
    std::vector<Array<char>> small(32);
    for (auto& array : small) array = {device, 1_MiB, stream};
  }
  gpu_->set_taken_by_others(gpu_->free_bytes() - 8_MiB);
  EXPECT_TRUE(device.would_fit(40_MiB));
  EXPECT_FALSE(device.would_fit(42_MiB));
  EXPECT_THAT([&] { std::ignore = device.allocate(42_MiB, stream); },
              testing::ThrowsMessage<OutOfMemory>(HasSubstr("The device itself has no more")));
  EXPECT_NE(device.allocate(40_MiB, stream), nullptr);
  EXPECT_EQ(device.statistics().outside_bytes, gpu_->total_bytes() - 40_MiB);
}

TEST_P(Faults, ATraceSaysWhetherTheBudgetOrTheDriverRefused) {
  using detail::Event;
  const Scratch scratch;
  detail::Recorder recorder{scratch.path("trace")};
  {
    const Device device = detail::Access::device(
        detail::DeviceCore::create(driver_, {.budget_bytes = 64_MiB, .recorder = &recorder}));
    EXPECT_THROW(std::ignore = device.allocate(66_MiB, device.default_stream()), OutOfMemory);
    gpu_->set_taken_by_others(gpu_->free_bytes());
    EXPECT_THROW(std::ignore = device.allocate(2_MiB, device.default_stream()), OutOfMemory);
  }
  recorder.close();

  std::vector<Event::Refuser> refusers;
  const auto trace = detail::open_trace(scratch.path("trace"));
  for (Event event; trace->next(event);) {
    if (event.kind == Event::Kind::failure) refusers.push_back(static_cast<Event::Refuser>(event.count));
  }
  EXPECT_THAT(refusers, testing::ElementsAre(Event::Refuser::budget, Event::Refuser::driver));
}

TEST_P(Faults, AReservationSurvivesAnotherProcessTakingTheCard) {
  const Device device = open(1_GiB);
  const Stream stream = device.make_stream();
  const Arena arena = device.reserve(64_MiB);
  gpu_->set_taken_by_others(gpu_->free_bytes());
  EXPECT_THROW(std::ignore = device.allocate(1, stream), OutOfMemory);
  EXPECT_THROW(std::ignore = device.reserve(2_MiB), OutOfMemory);
  for (const std::size_t bytes : {1_KiB, 64_MiB, 5_MiB}) {
    Array<char> inside{device, bytes, stream, {.arena = &arena}};
    write(stream, inside.data(), bytes, 1);
  }
}

TEST_P(Faults, AFailingReservationTakesNothing) {
  const Device device = open(1_GiB);
  for (unsigned k = 1;; ++k) {
    gpu_->fail_call(memory_calls, k);
    try {
      std::ignore = device.reserve(8_MiB);
      ASSERT_FALSE(gpu_->end_faults());
      break;
    } catch (const Error&) {
      EXPECT_EQ(device.statistics().peak_held_bytes, 0U);
      EXPECT_EQ(gpu_->object_count(), 0U);
    }
  }
}

PLIMSOLL_RUN_ON(Faults, simulated_rigs);

}  // namespace
}  // namespace plimsoll::test

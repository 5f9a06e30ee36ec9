#include "common/labels.hpp"
#include "common/rig.hpp"
#include "library/device/access.hpp"
#include "library/driver/owned_stream.hpp"

namespace plimsoll::test {
namespace {

using StreamOrder = Rig;
using MovedPages = Rig;
using WaitingHost = Rig;
using detail::OwnedStream;

TEST_P(StreamOrder, AnotherStreamReusesABlockOnlyAfterItsWork) {
  const Device device = open(16_MiB);
  const Stream a = device.make_stream();
  const Stream b = device.make_stream();
  void* old = device.allocate(16_MiB, a);
  Gate gate{a};
  write(a, old, 16_MiB, 1);
  device.deallocate(old, a);
  EXPECT_EQ(device.statistics().waiting_bytes, 16_MiB);
  EXPECT_EQ(device.trim(), 0U);

  void* reused = device.allocate(16_MiB, b);  // With the gate shut, so the host did not wait.
  write(b, reused, 16_MiB, 2);
  gate.open();
  b.synchronize();
  a.synchronize();
  EXPECT_TRUE(holds(b, reused, 16_MiB, 2));
}

TEST_P(StreamOrder, ADeclaredReaderSeesTheOldBytes) {
  for (const bool is_raw : {false, true}) {
    const Device device = open(16_MiB);
    const Stream a = device.make_stream();
    const OwnedStream native{*driver_};
    const Stream b = is_raw ? device.raw_stream(native.get()) : device.wrap_stream(native.get());
    void* block = device.allocate(16_MiB, a);
    write(a, block, 16_MiB, 1);
    b.wait_for(a);
    Gate gate{b};
    const std::uint8_t& seen = read_later(b, block);
    device.declare_use(block, b);
    device.deallocate(block, a);
    write(a, device.allocate(16_MiB, a), 16_MiB, 2);
    gate.open();
    a.synchronize();
    b.synchronize();
    EXPECT_EQ(seen, 1);
  }
}

TEST_P(StreamOrder, ADeclarationCoversLaterWorkEvenIfTheStreamIsDestroyed) {
  const Device device = open(16_MiB);
  const Stream a = device.make_stream();
  void* block = device.allocate(16_MiB, a);
  std::optional<Stream> b = device.make_stream();
  device.declare_use(block, *b);
  Gate gate{*b};
  write(*b, block, 16_MiB, 1);
  b.reset();
  device.deallocate(block, a);
  void* reused = device.allocate(16_MiB, a);
  write(a, reused, 16_MiB, 2);
  gate.open();
  a.synchronize();
  driver_->synchronize_device();
  EXPECT_TRUE(holds(a, reused, 16_MiB, 2));
}

TEST_P(StreamOrder, AFreeOnAnotherStreamStillFollowsTheBlocksEarlierOwner) {
  const Device device = open(16_MiB);
  const Stream a = device.make_stream();
  const Stream b = device.make_stream();
  void* first = device.allocate(16_MiB, a);
  Gate gate{a};
  write(a, first, 16_MiB, 1);
  device.deallocate(first, a);
  device.deallocate(device.allocate(16_MiB, a), b);
  void* third = device.allocate(16_MiB, b);
  write(b, third, 16_MiB, 3);
  gate.open();
  b.synchronize();
  a.synchronize();
  EXPECT_TRUE(holds(b, third, 16_MiB, 3));
}

PLIMSOLL_LABEL_CASE(StreamOrder, ANewStreamWithADeadStreamsHandleWaitsForItsWork, "recent_hip");
TEST_P(StreamOrder, ANewStreamWithADeadStreamsHandleWaitsForItsWork) {
  const Device device = open(16_MiB);
  std::optional<OwnedStream> native{std::in_place, *driver_};
  const Stream old = device.raw_stream(native->get());
  void* block = device.allocate(16_MiB, old);
  Gate gate{old};
  write(old, block, 16_MiB, 1);
  device.deallocate(block, old);

  native.emplace(*driver_);
  // The HIP driver keeps a stream, and so its handle, until its work has finished.
  if (gpu_ != nullptr && driver_->family() != "hip") {
    ASSERT_EQ(native->get(), old.native());
  }
  const Stream reborn = device.raw_stream(native->get());
  block = device.allocate(16_MiB, reborn);
  write(reborn, block, 16_MiB, 2);
  gate.open();
  reborn.synchronize();
  driver_->synchronize_device();
  EXPECT_TRUE(holds(reborn, block, 16_MiB, 2));
}

// It has one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_CASE(StreamOrder, TenThousandDeadStreamsLeaveLittleBehind, "skip_tsan");
TEST_P(StreamOrder, TenThousandDeadStreamsLeaveLittleBehind) {
  const Device device = open(16_MiB);
  const Array<char> shared{device, 1, device.default_stream()};
  for (int round = 0; round < 10'000; ++round) {
    const OwnedStream native{*driver_};
    const Stream stream = device.raw_stream(native.get());
    Array<char> block{device, round % 2 == 0 ? 4_MiB : 1_KiB, stream};
    write(stream, block.data(), 8, 1);
    shared.declare_use(stream);
    if (round % 50 == 0) driver_->synchronize_device();
  }
  EXPECT_LT(device.statistics().metadata_bytes, 8_MiB);
  EXPECT_LT(detail::Access::core(device).streams().entry_count(), 1000U);
  EXPECT_NE(device.allocate(14_MiB, device.default_stream()), nullptr);
}

TEST_P(StreamOrder, BlocksOutliveTheStreamsThatAllocatedThem) {
  const Device device = open(16_MiB);
  std::vector<void*> blocks(1000);
  for (void*& block : blocks) {
    const OwnedStream native{*driver_};
    block = device.allocate(1_KiB, device.raw_stream(native.get()));
  }
  EXPECT_LT(device.statistics().metadata_bytes, 8_MiB);
  for (void* block : blocks) device.deallocate(block, device.default_stream());
  EXPECT_NE(device.allocate(16_MiB, device.default_stream()), nullptr);
}

TEST_P(StreamOrder, AProducerMayRunFarAheadOfASlowConsumer) {
  const Device device = open(64_MiB);
  const Stream producer = device.make_stream();
  const Stream consumer = device.make_stream();
  Gate gate{consumer};
  std::vector<const std::uint8_t*> seen(1000);
  // A real queue is finite, and a full one blocks the host.
  const std::size_t gated_rounds = gpu_ != nullptr || !driver_->info().captures_graphs ? seen.size() - 1 : 20;
  for (std::size_t round = 0; round < seen.size(); ++round) {
    Array<char> block{device, 16_MiB, producer};
    write(producer, block.data(), 64, static_cast<std::uint8_t>(round));
    consumer.wait_for(producer);
    seen[round] = &read_later(consumer, block.data());
    block.declare_use(consumer);
    block.reset();
    if (round != gated_rounds) continue;
    const Statistics statistics = device.statistics();
    EXPECT_GE(statistics.waiting_bytes, 16_MiB);
    EXPECT_EQ(statistics.waiting_bytes, statistics.held_bytes);
    gate.open();
  }
  consumer.synchronize();
  for (std::size_t round = 0; round < seen.size(); ++round) EXPECT_EQ(*seen[round], round % 256);
  EXPECT_TRUE(eventually([&] { return device.statistics().waiting_bytes == 0; }));
}

TEST_P(StreamOrder, AStreamOfAnotherDeviceCanBeDeclared) {
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  const Stream foreign = Device::open("host:7").make_stream();
  void* block = device.allocate(16_MiB, stream);
  Gate gate{foreign};
  std::atomic<bool> has_run{false};
  foreign.enqueue([&] { has_run = true; });
  device.declare_use(block, foreign);
  device.deallocate(block, stream);
  EXPECT_EQ(device.allocate(16_MiB, stream), block);
  bool was_after = false;
  stream.enqueue([&] { was_after = has_run; });
  gate.open();
  stream.synchronize();
  EXPECT_TRUE(was_after);
}

TEST_P(StreamOrder, ARawHandleAndItsWrapperAreOneStream) {
  const Device device = open(64_MiB);
  const OwnedStream native{*driver_};
  const Stream raw = device.raw_stream(native.get());
  const Gate gate{raw};
  void* block = device.allocate(16_MiB, device.wrap_stream(native.get()));
  device.deallocate(block, raw);
  EXPECT_EQ(device.allocate(16_MiB, device.wrap_stream(native.get())), block);
}

TEST_P(StreamOrder, ARequestTakesNewMemoryInPlaceOfAWait) {
  const Device device = open();
  const Stream stuck = device.make_stream();
  const Stream free = device.make_stream();
  const Gate gate{stuck};
  for (const std::size_t bytes : {100_MiB, 1_MiB}) {
    for (int round = 0; round < (bytes == 1_MiB ? 60 : 1); ++round) {
      device.deallocate(device.allocate(bytes, stuck), stuck);
      void* lent = device.allocate(bytes, free);
      device.declare_use(lent, stuck);
      device.deallocate(lent, free);
    }
    EXPECT_NE(device.allocate(bytes, free), nullptr);
  }
  free.synchronize();
  EXPECT_GE(device.statistics().held_bytes, 360_MiB);
}

TEST_P(StreamOrder, ARefusedRequestLeavesNoWaitBehind) {
  const Device device = open(32_MiB);
  const Stream stuck = device.make_stream();
  const Stream free = device.make_stream();
  const Array<char> kept{device, 1, free};
  const Gate gate{stuck};
  device.deallocate(device.allocate(16_MiB, stuck), stuck);
  EXPECT_THROW(std::ignore = device.allocate(31_MiB, free), OutOfMemory);
  free.synchronize();
}

TEST_P(MovedPages, ASmallBlockFitsInItsOwnStreamsCacheWithoutAWait) {
  const Device device = open(32_MiB);
  const Stream stream = device.make_stream();
  const Gate gate{stream};
  device.deallocate(device.allocate(32_MiB, stream), stream);
  EXPECT_NE(device.allocate(1_KiB, stream), nullptr);
}

TEST_P(MovedPages, TheHostDoesNotWaitForAStreamThatCannotHelp) {
  const Device device = open(32_MiB);
  const Stream stuck = device.make_stream();
  const Stream busy = device.make_stream();
  const Array<char> pin{device, 256, stuck};
  device.deallocate(device.allocate(256, stuck), stuck);
  const Gate gate{stuck};
  {
    Array<char> large{device, 30_MiB, busy};
    write(busy, large.data(), 30_MiB, 1);
  }
  device.set_budget(2_MiB);
  EXPECT_EQ(device.statistics().held_bytes, 2_MiB);
}

TEST_P(WaitingHost, TakesWhicheverStreamFinishesFirst) {
  for (const std::size_t stuck : {0UL, 1UL}) {
    const Device device = open(32_MiB);
    const std::array streams{device.make_stream(), device.make_stream()};
    std::array blocks{Array<char>{device, 16_MiB, streams[0]}, Array<char>{device, 16_MiB, streams[1]}};
    std::array gates{Gate{streams[0]}, Gate{streams[1]}};
    for (auto& block : blocks) block.reset();
    const std::jthread opener{[&] { gates.at(1 - stuck).open(); }};
    EXPECT_NE(device.allocate(1, device.default_stream()), nullptr);
  }
}

TEST_P(MovedPages, TheNewOwnersDataSurvivesWorkAtTheOldAddress) {
  const Device device = open(48_MiB);
  const Stream a = device.make_stream();
  const Stream b = device.make_stream();
  std::array<void*, 3> blocks{};
  for (void*& block : blocks) block = device.allocate(16_MiB, a);
  std::ranges::sort(blocks);
  Gate gate{a};
  for (void* block : {blocks[0], blocks[2]}) {
    write(a, block, 16_MiB, 1);
    device.deallocate(block, a);
  }
  // Without aliases the host has to wait.
  const bool can_alias = driver_->capabilities().aliases_pages;
  const auto opener =
      std::async(can_alias ? std::launch::deferred : std::launch::async, [&] { gate.open(); });
  void* moved = device.allocate(32_MiB, b);
  write(b, moved, 32_MiB, 2);
  opener.wait();
  b.synchronize();
  a.synchronize();
  EXPECT_TRUE(holds(b, moved, 32_MiB, 2));
}

PLIMSOLL_RUN_ON(StreamOrder, pointer_rigs);
PLIMSOLL_RUN_ON(MovedPages, mapping_rigs);
// CUDA may run all host tasks on one thread, so it cannot hold two gates apart.
PLIMSOLL_RUN_ON(WaitingHost, std::vector<std::string>{"host", "cuda_stand_in"});

using Simulation = Rig;

/// The other tests count on these alarms.
TEST_P(Simulation, NoticesRacesAndEarlyUnmapping) {
  const OwnedStream a{*driver_};
  const OwnedStream b{*driver_};
  const detail::Chunk chunk = driver_->allocate_chunk(2_MiB);
  driver_->fill(a.get(), {chunk.range.address, 8}, 1);
  driver_->fill(b.get(), {chunk.range.address + 8, 8}, 1);
  EXPECT_THAT(gpu_->take_violations(), testing::IsEmpty());
  driver_->fill(b.get(), {chunk.range.address + 7, 1}, 1);
  EXPECT_THAT(gpu_->take_violations(), testing::ElementsAre(HasSubstr("races")));
  driver_->synchronize(b.get());
  driver_->free_chunk(chunk.range.address);
  EXPECT_THAT(gpu_->take_violations(), testing::ElementsAre(HasSubstr("under queued work")));
  driver_->synchronize(a.get());
}

PLIMSOLL_RUN_ON(Simulation, simulated_rigs);

}  // namespace
}  // namespace plimsoll::test

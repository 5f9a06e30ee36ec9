#include "common/manual_driver.hpp"
#include "common/rig.hpp"
#include "library/device/access.hpp"
#include "library/driver/owned_stream.hpp"

namespace plimsoll::test {
namespace {

class Kinds : public Rig {
 protected:
  /// Managed memory is left to simulated devices and processors.
  std::vector<MemoryKind> usable_kinds() const {
    std::vector<MemoryKind> kinds = driver_->info().kinds;
    if (driver_->info().is_gpu && gpu_ == nullptr) std::erase(kinds, MemoryKind::managed);
    return kinds;
  }
};

TEST_P(Kinds, ABlockFreedAfterAllWaitsForAStreamThatItWasNeverToldOf) {
  if (!driver_->info().has_pointers) GTEST_SKIP() << "the call takes a pointer";
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  const Stream stranger = device.make_stream();
  void* block = device.allocate(8_MiB, stream);
  write(stranger, block, 8_MiB, 1);
  device.deallocate_after_all(block);
  block = device.allocate(8_MiB, stream);
  write(stream, block, 8_MiB, 2);
  stream.synchronize();
  stranger.synchronize();
  EXPECT_TRUE(holds(stream, block, 8_MiB, 2));
  device.deallocate(block, stream);
  EXPECT_TRUE(device.enable_peer_access(device));
}

TEST_P(Kinds, EachIsPooledChargedAndFound) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  for (const MemoryKind kind : usable_kinds()) {
    const Device& payer = kind == MemoryKind::pinned ? system() : device;
    const Block block = device.allocate_block(3_MiB + 5, stream, {.label = "field", .kind = kind});
    EXPECT_EQ(payer.statistics().live_bytes, 3_MiB + 5);
    EXPECT_EQ(payer.holders().at(0).label, "field");
    EXPECT_EQ(device.statistics().live_bytes + system().statistics().live_bytes, 3_MiB + 5);
    write(stream, detail::pointer_to(block.id), block.bytes, 7);
    EXPECT_TRUE(holds(stream, detail::pointer_to(block.id), block.bytes, 7));

    for (const std::size_t offset : {0_KiB, 1_KiB + 1, 3_MiB + 4}) {
      const auto found = find_pointer(detail::pointer_to(block.id + offset));
      ASSERT_TRUE(found) << offset;
      EXPECT_EQ(found->device, device);
      EXPECT_EQ(found->kind, kind);
      EXPECT_EQ(found->label, "field");
      EXPECT_EQ(std::tie(found->block.pointer, found->block.buffer, found->block.bytes),
                std::tie(block.pointer, block.buffer, block.bytes));
    }
    EXPECT_FALSE(find_pointer(detail::pointer_to(block.id + block.bytes)));

    device.deallocate(block, stream);
    EXPECT_FALSE(find_pointer(detail::pointer_to(block.id)));
    const std::uint64_t calls = payer.statistics().mapping_calls;
    device.deallocate(device.allocate_block(3_MiB, stream, {.kind = kind}), stream);
    EXPECT_EQ(payer.statistics().mapping_calls, calls);
    device.deallocate(block, stream);
    EXPECT_THAT(std::exchange(misuses_, {}), testing::ElementsAre(HasCode(ErrorCode::double_free)));
  }
}

TEST_P(Kinds, OneThatTheDeviceLacksIsRefused) {
  const Device device = open();
  const auto allocate = [&](const AllocateOptions& options) {
    return [=] { std::ignore = device.allocate_block(1, device.default_stream(), options); };
  };
  for (const MemoryKind kind : {MemoryKind::pinned, MemoryKind::managed, MemoryKind::shareable}) {
    if (device.info().has(kind)) continue;
    EXPECT_THAT(allocate({.kind = kind}),
                throws_error(ErrorCode::unsupported, device.info().name + " has no"));
  }
  EXPECT_THAT(allocate({.kind = MemoryKind::shared_address}),
              throws_error(ErrorCode::invalid_argument, "SharedRange"));
  EXPECT_THAT(allocate({.affinity = Affinity::host}),
              throws_error(ErrorCode::invalid_argument, "for managed memory"));
  EXPECT_THAT(allocate({.kind = MemoryKind::pinned, .overflow = true}),
              throws_error(ErrorCode::invalid_argument));
}

TEST_P(Kinds, FourPinnedBlocksFitTightlyAndAreReturned) {
  if (!driver_->info().has(MemoryKind::pinned)) GTEST_SKIP() << "the device has no pinned memory";
  const Device device = open();
  const Stream stream = device.make_stream();
  system().set_budget(540_MiB);
  const auto allocate = [&] {
    return device.allocate(129_MiB + 512_KiB, stream, {.kind = MemoryKind::pinned});
  };
  const std::array blocks{allocate(), allocate(), allocate(), allocate()};
  EXPECT_EQ(system().statistics().held_bytes, 520_MiB);
  EXPECT_THAT(shortage_of(allocate), testing::AllOf(HasSubstr("\"system\""), HasSubstr("650 MiB")));
  for (void* block : blocks) device.deallocate(block, stream);
  EXPECT_EQ(device.trim({.wait = true}), 520_MiB);
  EXPECT_EQ(system().statistics().held_bytes, 0U);
}

TEST_P(Kinds, ThoseOfOneBudgetGiveWayToEachOther) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  std::vector<MemoryKind> kinds = usable_kinds();
  std::erase(kinds, MemoryKind::pinned);
  kinds.push_back(MemoryKind::device);
  for (const MemoryKind kind : kinds) {
    EXPECT_TRUE(device.would_fit(60_MiB, {.kind = kind}));
    const Block block = device.allocate_block(60_MiB, stream, {.kind = kind});
    write(stream, detail::pointer_to(block.id), 1_MiB, 1);
    EXPECT_FALSE(device.would_fit(6_MiB));
    device.deallocate(block, stream);
  }
  device.deallocate(device.allocate_block(60_MiB, stream, {.kind = kinds[kinds.size() - 2]}), stream);
  device.set_budget(2_MiB);
  EXPECT_LE(device.statistics().peak_held_bytes, 64_MiB);
}

TEST_P(Kinds, OverflowGoesToTheHostOnRequestAndIsCounted) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  const auto allocate = [&] { return device.allocate_block(6_MiB, stream, {.overflow = true}); };
  const Block inside = allocate();
  EXPECT_EQ(device.statistics().overflows, 0U);
  EXPECT_EQ(device.would_fit(6_MiB, {.overflow = true}), device.info().has(MemoryKind::pinned));
  if (device.info().has(MemoryKind::pinned)) {
    const Block outside = allocate();
    write(stream, outside.pointer, 6_MiB, 3);
    EXPECT_TRUE(holds(stream, outside.pointer, 6_MiB, 3));
    EXPECT_TRUE(find_pointer(outside.pointer)->has_overflowed);
    EXPECT_EQ(device.statistics().overflow_bytes, 6_MiB);
    EXPECT_EQ(system().statistics().live_bytes, 6_MiB);
    system().set_budget(8_MiB);
    EXPECT_THAT(shortage_of(allocate), HasSubstr("overflow memory"));
    device.deallocate(outside, stream);
    EXPECT_EQ(device.statistics().overflow_bytes, 0U);
    EXPECT_EQ(device.statistics().overflows, 1U);
  } else {
    EXPECT_THAT(shortage_of(allocate), HasSubstr("cannot overflow"));
  }
  // Where the device's memory is the host's, more of the same is no cure.
  const std::string refusal = shortage_of([&] { return device.allocate_block(6_MiB, stream); });
  EXPECT_EQ(refusal.find("overflow") != std::string::npos,
            device.info().has(MemoryKind::pinned) && !device.info().shares_host_memory)
      << refusal;
  device.deallocate(inside, stream);
}

TEST_P(Kinds, PitchedRowsAreAligned) {
  const Device device = open();
  const Stream stream = device.make_stream();
  const auto [block, pitch] = device.allocate_pitched({1025, 7, 3}, stream, {.alignment = 512});
  EXPECT_EQ(pitch.row_bytes, 1536U);
  EXPECT_EQ(pitch.slice_bytes, 7 * 1536U);
  EXPECT_EQ(block.bytes, 3 * pitch.slice_bytes);
  EXPECT_EQ(block.id % 512, 0U);
  device.deallocate(block, stream);
  EXPECT_EQ(device.allocate_pitched({8, 0, 1}, stream).block.id, 0U);
  EXPECT_THAT([&] { std::ignore = device.allocate_pitched({1_GiB, 1_GiB, 1_GiB}, stream); },
              throws_error(ErrorCode::invalid_argument, "more than any memory"));
}

TEST_P(Kinds, PointersAreFoundInDebugModeAndAmongManyBlocks) {
  for (const bool debug : {false, true}) {
    const Device device = open(64_MiB, debug);
    const Stream stream = device.make_stream();
    std::vector<Block> blocks(24);
    for (std::size_t index = 0; index < blocks.size(); ++index)
      blocks[index] = device.allocate_block(100 + (index * index * 4001), stream);
    for (const Block& block : blocks) {
      const auto found = find_pointer(detail::pointer_to(block.id + block.bytes - 1));
      EXPECT_TRUE(found && found->block.id == block.id && found->block.bytes == block.bytes);
      EXPECT_FALSE(find_pointer(detail::pointer_to(block.id + block.bytes)));
      device.deallocate(block, stream);
    }
  }
}

PLIMSOLL_RUN_ON(Kinds, all_rigs);

TEST(OpenedKinds, PlainAllocationsTakenUpFrontAreCutUp) {
  const Device device =
      Device::open("host:21", {.budget = 1_GiB, .initial_bytes = 1_GiB, .map_pages = false});
  const Array<char> block{device, 8_MiB, device.default_stream()};
  EXPECT_EQ(device.statistics().mapping_calls, 1U);
}

TEST(OpenedKinds, APinnedBlockKeepsItsDeviceInUse) {
  const auto open = [] { return Device::open("host:22"); };
  void* block = open().allocate(1, open().default_stream(), {.kind = MemoryKind::pinned});
  EXPECT_THAT([] { Device::open("host:22", {.debug = true}); }, throws_error(ErrorCode::budget_conflict));
  open().deallocate(block, open().default_stream());
}

using Sharing = Rig;

TEST_P(Sharing, ABlockThatCannotBeExportedSaysWhatCan) {
  const Device device = open();
  const bool exports_pages = driver_->capabilities().exports_pages || !driver_->info().maps_pages;
  const Array<char> block{device,
                          4_MiB,
                          device.default_stream(),
                          {.kind = exports_pages ? MemoryKind::pinned : MemoryKind::device}};
  EXPECT_THAT([&] { std::ignore = device.export_block(block.data()); },
              throws_error(ErrorCode::unsupported, "shareable"));
}

TEST_P(Sharing, ADamagedTicketIsRefused) {
  const Device device = open();
  const Array<char> block{device, 1_KiB, device.default_stream(), {.kind = MemoryKind::shareable}};
  const ExportedBlock exported = device.export_block(block.data());
  for (std::size_t index = 0; index < exported.bytes.size(); ++index) {
    ExportedBlock damaged = exported;
    damaged.bytes[index] ^= 1U;
    EXPECT_THAT([&] { std::ignore = device.import_block(damaged); },
                throws_error(ErrorCode::invalid_argument, "damaged"));
  }
  const Device other = open_on(std::make_shared<ManualDriver>(Ability::maps_pages));
  EXPECT_THAT([&] { std::ignore = other.import_block(exported); },
              throws_error(ErrorCode::invalid_argument, "cannot import"));
}

PLIMSOLL_RUN_ON(Sharing, std::vector<std::string>{"host", "cuda"});

using OtherDevices = Rig;

TEST_P(OtherDevices, TheCapOnOneAllocationIsNamed) {
  const Device device =
      open_on(std::make_shared<ManualDriver>(Ability::buffers_only, [](DeviceInfo& info, auto&) {
        info.total_bytes = 1_GiB;
        info.largest_block_bytes = 256_MiB;
      }));
  const Stream stream = device.make_stream();
  EXPECT_THAT(shortage_of([&] { return device.allocate_block(300_MiB, stream); }),
              HasSubstr("cap of 256 MiB"));
  EXPECT_THAT(shortage_of([&] { return device.reserve(300_MiB); }), HasSubstr("cap of 256 MiB"));
  EXPECT_FALSE(device.would_fit(300_MiB));
  const auto allocate = [&] { return device.allocate_block(250_MiB, stream); };
  const std::array blocks{allocate(), allocate(), allocate(), allocate()};
  EXPECT_THAT(shortage_of(allocate), HasSubstr("The budget is 1 GiB"));
  for (const Block& block : blocks) device.deallocate(block, stream);
}

TEST_P(OtherDevices, MappedPagesDoNotGetAroundTheCap) {
  const Device device = open_on(std::make_shared<ManualDriver>(
      Ability::aliases_pages, [](DeviceInfo& info, auto&) { info.largest_block_bytes = 16_MiB; }));
  const Stream stream = device.make_stream();
  const auto refuses = [](auto request) { EXPECT_THAT(shortage_of(request), HasSubstr("cap of 16 MiB")); };
  // Their free ranges join, so that the stream has room for a larger block.
  const std::array blocks{device.allocate(16_MiB, stream), device.allocate(16_MiB, stream)};
  for (void* block : blocks) device.deallocate(block, stream);
  refuses([&] { return device.allocate(16_MiB + 1, stream); });
  refuses([&] { return device.allocate(20_MiB, stream, {.overflow = true}); });
  EXPECT_TRUE(device.would_fit(16_MiB));
  EXPECT_FALSE(device.would_fit(16_MiB + 1));

  const Arena arena = device.reserve(40_MiB);
  refuses([&] { return device.allocate(20_MiB, stream, {.arena = &arena}); });
  EXPECT_EQ(Array<char>(device, 16_MiB, stream, {.arena = &arena}).size(), 16_MiB);
  Buffer<char> buffer{std::vector<char>(20_MiB)};
  refuses([&] { return buffer.read(stream); });
}

TEST_P(OtherDevices, ASmallBlockDoesNotPinALargeChunk) {
  const Device device = open_on(std::make_shared<ManualDriver>(Ability::plain_allocations), 1_GiB);
  const Stream stream = device.make_stream();
  device.deallocate(device.allocate(900_MiB, stream), stream);
  const Array<char> lasting{device, 8_MiB, stream};
  EXPECT_NO_THROW(device.deallocate(device.allocate(1000_MiB, stream), stream));
}

TEST_P(OtherDevices, AGrowingPinnedBufferLeavesNoHoard) {
  const Device device = open();
  for (std::size_t bytes = 2_MiB; bytes <= 200_MiB; bytes += 2_MiB) {
    const Array<char> buffer{device, bytes, device.default_stream(), {.kind = MemoryKind::pinned}};
  }
  EXPECT_LE(system().statistics().peak_held_bytes, 800_MiB);
}

TEST_P(OtherDevices, TwoContextsOfOneCardShareItsBudget) {
  const Device first = open(32_MiB);
  const Device second = detail::Access::device(
      detail::DeviceCore::create(std::make_shared<ManualDriver>(Ability::plain_allocations),
                                 {.heap_group = detail::Access::core(first).heap_group()}));
  std::optional<Array<char>> block{std::in_place, first, 24_MiB, first.default_stream()};
  const auto allocate = [&] { return Array<char>{second, 24_MiB, second.default_stream()}; };
  EXPECT_THAT(shortage_of(allocate), HasSubstr("24 MiB live"));
  block.reset();
  EXPECT_EQ(shortage_of(allocate), "granted");
  EXPECT_LE(first.statistics().peak_held_bytes, 32_MiB);
}

TEST_P(OtherDevices, ABlockFreedOnAnEventWaitsForIt) {
  auto& manual = static_cast<ManualDriver&>(*driver_);
  const Device device = open();
  const Stream busy = device.make_stream();
  const Stream other = device.make_stream();
  void* block = device.allocate(8_MiB, busy);
  write(busy, block, 8_MiB, 1);
  const auto event = manual.make_event(busy.native());
  device.deallocate_after(block, event.get());
  EXPECT_EQ(device.trim(), 0U);
  EXPECT_EQ(device.statistics().waiting_bytes, 8_MiB);
  Array<char> next{device, 8_MiB, other};
  write(other, next.data(), 8_MiB, 2);
  EXPECT_FALSE(event->is_done());
  EXPECT_EQ(device.trim({.wait = true}), 8_MiB);
}

TEST_P(OtherDevices, AnUnorderedQueueReusesItsOwnFreesOnlyBehindABarrier) {
  static_cast<ManualDriver&>(*driver_).pose_as_unordered();
  const Device device = open(16_MiB);
  const Stream stream = device.make_stream();
  const auto use_a_block = [&] {
    void* block = device.allocate(8_MiB, stream);
    write(stream, block, 8_MiB, 1);
    device.deallocate(block, stream);
    return block;
  };
  EXPECT_NE(use_a_block(), use_a_block());
  EXPECT_EQ(gpu_->call_count(Call::wait), 0U);
  use_a_block();
  EXPECT_EQ(gpu_->call_count(Call::wait), 1U);
}

TEST_P(OtherDevices, AStreamWithoutAnIdGetsOnlyFinishedMemory) {
  const detail::OwnedStream native{*driver_};
  static_cast<ManualDriver&>(*driver_).hide_id_of(native.get());
  const Device device = open(16_MiB);
  const Stream stream = device.raw_stream(native.get());
  const auto first_work = driver_->make_fence();
  for (int round = 0; round < 3; ++round) {
    void* block = device.allocate(8_MiB, stream);
    EXPECT_EQ(first_work->is_done(), round != 1);
    write(stream, block, 8_MiB, 1);
    if (round == 0) first_work->record(native.get());
    device.deallocate(block, stream);
  }
  stream.synchronize();
  EXPECT_EQ(device.trim(), 16_MiB);
}

PLIMSOLL_RUN_ON(OtherDevices, std::vector<std::string>{"manual"});

}  // namespace
}  // namespace plimsoll::test

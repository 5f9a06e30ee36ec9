#include <plimsoll/kernel_arena.hpp>
#include <plimsoll/region.hpp>
#include <span>

#include "common/labels.hpp"
#include "common/manual_driver.hpp"
#include "library/buffer/buffer_rig.hpp"
#include "library/driver/catalog.hpp"

namespace plimsoll::test {
namespace {

using Numbers = Buffer<std::uint32_t>;
using Buffers = BufferRig;

TEST_P(Buffers, HostDataChangesOnlyUnderWriteBack) {
  const Device device = open();
  const Stream stream = device.make_stream();
  const Values original = counting(300'000);
  Values copied = counting(original.size());
  Values borrowed = counting(original.size());
  Values lent = original;
  const auto scribble = [&](Numbers buffer) {
    EXPECT_EQ(on_device(buffer, stream), original);
    buffer.write_host({0, 1})[0] = 5;
    assign(stream, buffer.read_write(stream, {1, 10}), 7);
    buffer.evict(device);
    assign(stream, buffer.read_write(stream, {11}), 7);
  };
  scribble(Numbers{Values{original}});
  scribble(Numbers::copy_of(copied.data(), copied.size()));
  scribble(Numbers::borrow(borrowed.data(), borrowed.size()));
  scribble(Numbers::borrow_with_write_back(lent.data(), lent.size()));
  Values expected(original.size(), 7);
  expected[0] = 5;
  EXPECT_EQ(lent, expected);
  stream.synchronize();
  EXPECT_EQ(copied, original);
  EXPECT_EQ(borrowed, original);
  EXPECT_EQ(device.statistics().live_bytes + system().statistics().live_bytes, 0U);
}

TEST_P(Buffers, DestructionDoesNotWaitForOwnedMemory) {
  const Stream stream = open().make_stream();
  Values seen(1000);
  Gate gate{stream};
  Numbers{counting(1000)}.copy_to(seen.data(), stream);
  const Values reuse(1000, 1);
  gate.open();
  stream.synchronize();
  EXPECT_EQ(seen, counting(1000));
}

TEST_P(Buffers, AVectorComesBackWithoutACopy) {
  const Stream stream = open().make_stream();
  Values values = counting(1000);
  const std::uint32_t* address = values.data();
  Buffer buffer{std::move(values)};
  assign(stream, buffer.write(stream, {999}), 3);
  auto view = buffer.read_host({0, 1});
  EXPECT_EQ(std::span{view}.data(), address);
  EXPECT_THAT([&] { std::ignore = buffer.take_vector(); }, throws_error(ErrorCode::view_conflict));
  view.close();
  const Values back = buffer.take_vector();
  EXPECT_EQ(back.data(), address);
  EXPECT_EQ(back[998] + back[999], 1001U);
  EXPECT_THAT([&] { std::ignore = buffer.read_host(); },
              throws_error(ErrorCode::invalid_argument, "holds nothing"));
}

TEST_P(Buffers, OnlyStaleDataMoves) {
  const Stream stream = open().make_stream();
  Numbers buffer{counting(1000)};
  assign(stream, buffer.write(stream), 4);
  EXPECT_EQ(on_host(buffer), Values(1000, 4));
  for (std::uint32_t& value : buffer.read_write_host()) ++value;
  EXPECT_EQ(on_device(buffer, stream), Values(1000, 5));
  EXPECT_EQ(on_device(buffer, stream), Values(1000, 5));
  EXPECT_EQ(buffer.statistics().moves, 2U);

  for (const std::size_t index : {10U, 11U, 12U, 500U}) buffer.write_host({index, 1})[0] = 9;
  EXPECT_EQ(std::ranges::count(on_device(buffer, stream), 9), 4);
  EXPECT_EQ(buffer.statistics().moves, 4U);
  EXPECT_EQ(buffer.statistics().moved_bytes, 8016U);
}

TEST_P(Buffers, StreamsAndDevicesAreOrderedWithoutBlockingTheHost) {
  const Device device = open();
  const Stream first = device.make_stream();
  const Stream second = device.make_stream();
  const Stream far = open_on(detail::open_driver("host:1", true)).make_stream();
  Numbers buffer = Numbers::uninitialized(1_MiB, first);
  std::array seen{Values(1_MiB), Values(1_MiB)};
  Gate gate{first};
  assign(first, buffer.write(first), 0x01010101);
  second.copy(seen[0].data(), buffer.read(second), 4_MiB);
  far.copy(seen[1].data(), buffer.read(far), 4_MiB);
  assign(first, buffer.write(first), 0x02020202);
  gate.open();
  second.synchronize();
  far.synchronize();
  EXPECT_THAT(seen, testing::Each(Values(1_MiB, 0x01010101)));
  EXPECT_EQ(on_host(buffer), Values(1_MiB, 0x02020202));
  // A simulated device cannot see the order that passes through the other device.
  if (gpu_ != nullptr) {
    EXPECT_THAT(gpu_->take_violations(), testing::Each(HasSubstr("races")));
  }
}

TEST_P(Buffers, BadViewsAreRefusedAndChangeNothing) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  Numbers buffer{counting(100), {.label = "field"}};
  EXPECT_THAT([&] { std::ignore = buffer.write(stream, {99, 2}); },
              throws_error(ErrorCode::invalid_argument, "out of the bounds"));
  EXPECT_TRUE(buffer.write(stream, {100}).empty());
  EXPECT_THAT([&] { buffer.copy_from(nullptr, stream); }, throws_error(ErrorCode::invalid_argument, "null"));
  {
    const auto low = buffer.read(stream, {0, 50});
    const auto again = buffer.read_host({0, 50});
    const auto high = buffer.read_write_host({50});
    EXPECT_THAT([&] { std::ignore = buffer.write_host({49, 1}); },
                throws_error(ErrorCode::view_conflict, "views_test.cpp"));
    EXPECT_THAT([&] { buffer.prefetch(stream); }, throws_error(ErrorCode::view_conflict, "\"field\""));
    EXPECT_THAT([&] { buffer.evict(device); }, throws_error(ErrorCode::view_conflict));
  }
  EXPECT_EQ(on_device(buffer, stream), counting(100));

  Numbers large{counting(3_MiB)};
  EXPECT_THROW(std::ignore = large.write(stream), OutOfMemory);
  EXPECT_EQ(large.take_vector(), counting(3_MiB));
}

TEST_P(Buffers, StrictModeAllowsOnlyMovesOnRequest) {
  const Stream stream = open().make_stream();
  Numbers buffer{counting(100), {.strict = true}};
  EXPECT_THAT([&] { std::ignore = buffer.read(stream); },
              throws_error(ErrorCode::implicit_move, "views_test.cpp:"));
  buffer.prefetch(stream);
  assign(stream, buffer.read_write(stream), 1);
  EXPECT_THAT([&] { on_host(buffer); }, throws_error(ErrorCode::implicit_move, "to the host"));
  buffer.prefetch_host();
  EXPECT_EQ(on_host(buffer), Values(100, 1));

  const Values lent = counting(100);
  buffer.copy_from(lent.data(), stream);
  EXPECT_EQ(on_device(buffer, stream), lent);
  EXPECT_EQ(Numbers::borrow(lent.data(), 100, {.strict = true}).read_write_host()[99], 99U);
}

TEST_P(Buffers, AdoptedMemoryIsFreedAfterItsWork) {
  const Device device = open();
  const Stream stream = device.make_stream();
  const Block block = device.allocate_block(400, stream);
  auto* pointer = static_cast<std::uint32_t*>(detail::pointer_to(block.id));
  stream.fill(pointer, 6, 100);
  std::atomic<bool> is_released{false};
  {
    Numbers foreign = Numbers::adopt_foreign(pointer + 1, 99, stream, [&] { is_released = true; });
    EXPECT_EQ(on_host(foreign), Values(99, 6));
    EXPECT_THAT([&] { foreign.evict(device); }, throws_error(ErrorCode::unsupported, "foreign"));
  }
  EXPECT_TRUE(eventually([&] { return is_released.load(); }));
  EXPECT_THAT([&] { Numbers::adopt(pointer, 101, stream); },
              throws_error(ErrorCode::invalid_argument, "does not start a block"));
  EXPECT_EQ(Numbers::adopt(pointer, 100, stream).take_vector(), Values(100, 6));
  EXPECT_EQ(device.statistics().live_bytes, 0U);
}

TEST_P(Buffers, CostlyHabitsAreNamedOnce) {
  const Stream stream = open().make_stream();
  Numbers healthy{counting(64_KiB)};
  Numbers restless{counting(64_KiB), {.label = "restless"}};
  Numbers crumbs{counting(64_KiB), {.label = "crumbs"}};
  for (std::size_t round = 0; round < 70; ++round) {
    std::ignore = healthy.read_write(stream);
    std::ignore = healthy.read_host();
    std::ignore = crumbs.read(stream, {round, 1});
    if (round >= 12) continue;
    std::ignore = restless.read_write(stream);
    std::ignore = restless.read_write_host();
  }
  ASSERT_EQ(advice_.size(), 2U);
  EXPECT_EQ(std::tie(advice_[0].kind, advice_[0].label), std::tuple(Advice::Kind::ping_pong, "restless"));
  EXPECT_EQ(std::tie(advice_[1].kind, advice_[1].label), std::tuple(Advice::Kind::small_copies, "crumbs"));
  EXPECT_THAT(advice_[1].site, HasSubstr("views_test.cpp:"));
}

// These rigs have the same threads as others, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_PARAMETERS(Buffers, "manual cuda_plain hip", "skip_tsan");
PLIMSOLL_RUN_ON(Buffers, all_rigs);

/// A stream is held until the end of each test, so a needless wait for it would never return.
class BesideAHeldStream : public BufferRig {
 protected:
  void SetUp() override {
    BufferRig::SetUp();
    if (!IsSkipped() && GetParam() == "sycl" && !driver_->capabilities().waits_side_by_side)
      GTEST_SKIP() << "on this back end, the task that holds the stream holds up all others";
  }
};

TEST_P(BesideAHeldStream, AViewWaitsForNoWorkAfterTheLastUse) {
  const Device device = open();
  const Stream held = device.make_stream();
  const Stream other = device.make_stream();
  Numbers buffer = Numbers::uninitialized(100, held);
  assign(held, buffer.write(held), 1);
  const Gate gate{held};
  EXPECT_EQ(on_device(buffer, other), Values(100, 1));
  EXPECT_EQ(on_host(buffer), Values(100, 1));
}

TEST_P(BesideAHeldStream, ReadersAndOtherPartsGoOn) {
  const Device device = open();
  const Stream held = device.make_stream();
  const Stream other = device.make_stream();
  Numbers buffer{counting(100)};
  Gate gate{held};
  std::ignore = buffer.read(held, {0, 20});
  assign(held, buffer.write(held, {20, 30}), 0);
  EXPECT_EQ(on_device(buffer, other, {0, 20}), counting(20));
  assign(other, buffer.write(other, {50}), 0x02020202);
  EXPECT_EQ(buffer.read_host({50})[49], 0x02020202U);
  gate.open();
  EXPECT_EQ(on_host(buffer)[20], 0U);
}

TEST_P(BesideAHeldStream, OtherBuffersGiveTheirMemoryBack) {
  const Device device = open();
  const Stream held = device.make_stream();
  const Stream other = device.make_stream();
  const Block block = device.allocate_block(8, other);
  auto* words = static_cast<std::uint32_t*>(detail::pointer_to(block.id));
  const auto releases = std::make_shared<std::atomic<int>>(0);
  Gate gate{held};
  Gate brief{other};
  for (const Stream& stream : {held, other})
    Numbers::adopt_foreign(words++, 1, stream, [releases] { ++*releases; });
  brief.open();
  EXPECT_TRUE(eventually([&] { return *releases == 1; }));
  gate.open();
  EXPECT_TRUE(eventually([&] { return *releases == 2; }));
  device.deallocate(block, other);
}

TEST_P(BesideAHeldStream, AnIdleBufferIsSpilledFirst) {
  const Device device = open_spilling(8_MiB);
  const Stream held = device.make_stream();
  const Stream other = device.make_stream();
  Numbers idle{counting(1_MiB)};
  Numbers busy{counting(1_MiB)};
  std::ignore = on_device(idle, other);
  const Gate gate{held};
  std::ignore = busy.read(held);
  EXPECT_EQ(on_device(Numbers{counting(1_MiB, 5)}, other), counting(1_MiB, 5));
  EXPECT_EQ(idle.statistics().spills, 1U);
}

PLIMSOLL_RUN_ON(BesideAHeldStream, std::vector<std::string>{"host", "cuda_stand_in", "opencl", "sycl"});

TEST(HostViews, WaitForASpillThatStartsMeanwhile) {
  const Device device = Device::open("host:9");
  const Stream stream = device.make_stream();
  Values lent = counting(100);
  Numbers buffer = Numbers::borrow_with_write_back(lent.data(), lent.size());
  Gate upload{stream};
  auto view = buffer.read_write(stream);
  Gate kernel{stream};
  assign(stream, view, 1);
  view.close();
  auto writer = std::async(std::launch::async, [&] { std::ranges::fill(buffer.write_host(), 2); });
  std::this_thread::sleep_for(std::chrono::milliseconds{20});
  buffer.evict(device);
  upload.open();
  kernel.open();
  writer.get();
  EXPECT_EQ(on_host(buffer), Values(100, 2));
}

using IntegratedBuffers = BufferRig;

TEST_P(IntegratedBuffers, AreNeverCopied) {
  const Device device =
      open_on(std::make_shared<ManualDriver>(Ability::plain_allocations, [](DeviceInfo& info, auto&) {
        info.is_gpu = info.shares_host_memory = info.uses_host_pointers = true;
      }));
  const Stream stream = device.make_stream();
  Numbers buffer{counting(100)};
  assign(stream, buffer.read_write(stream), 2);
  EXPECT_EQ(on_host(buffer), Values(100, 2));
  EXPECT_EQ(buffer.statistics().moves + device.statistics().held_bytes, 0U);
}

PLIMSOLL_RUN_ON(IntegratedBuffers, std::vector<std::string>{"manual"});

using Regions = BufferRig;

TEST_P(Regions, ContainersMoveWholeWithTheirPointers) {
  if (GetParam() == "sycl" && !driver_->info().uses_host_pointers)
    GTEST_SKIP() << "its kernels cannot use host pointers";
  const Device device = open();
  const Stream stream = device.make_stream();
  Region region{4_MiB, {}, {.own_pages = device}};
  auto building = region.read_write_host();
  auto& rows = *region.make<std::pmr::vector<std::pmr::vector<int>>>(3);
  rows[2].assign(1000, 1);
  int* last_row = rows[2].data();
  EXPECT_THROW(rows[0].resize(4_MiB), OutOfMemory);
  building.close();
  {
    const auto view = region.read_write(stream);
    EXPECT_EQ(static_cast<void*>(view.data()), &rows);
    stream.fill(last_row + 1, 7, 999);
  }
  const auto view = region.read_host();
  EXPECT_EQ(rows[2][0] + rows[2][999], 8);
  EXPECT_EQ(region.statistics().moved_bytes, device.info().shares_host_memory ? 0 : 2 * region.used_bytes());
  const Stream outsider = open_on(std::make_shared<ManualDriver>(Ability::maps_pages)).make_stream();
  EXPECT_THAT([&] { std::ignore = region.read(outsider); },
              throws_error(ErrorCode::invalid_argument, "has not joined"));
}

PLIMSOLL_RUN_ON(Regions, std::vector<std::string>{"host", "cuda", "sycl"});

TEST(KernelArenas, RefuseWhatDoesNotFitAndSayWhatWould) {
  const Device device = Device::open("host");
  const Stream stream = device.make_stream();
  Array<char> memory{device, 128, stream};
  const KernelArena arena{memory.data(), memory.size(), stream};
  std::array<double*, 3> found{};
  stream.enqueue(
      [&] { found = {arena.allocate<double>(3), arena.allocate<double>(10), arena.allocate<double>()}; });
  EXPECT_EQ(arena.needed_bytes(stream), 144U);
  EXPECT_EQ(found[1], found[0] + 4);
  EXPECT_EQ(found[2], nullptr);
}

}  // namespace
}  // namespace plimsoll::test

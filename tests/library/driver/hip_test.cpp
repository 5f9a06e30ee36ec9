// What the HIP driver adds to the one that it shares with CUDA.

#include "common/hip_extras.hpp"
#include "common/labels.hpp"
#include "common/process.hpp"
#include "common/rig.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/owned_stream.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::test {
namespace {

using AmdDriver = Rig;

bool has_stream_ids() { return hip_function<void()>("hipStreamGetId") != nullptr; }

/// Whether a capture in the strictest mode survives `body`.
template <class Body>
bool capture_survives(const Stream& stream, Body body) {
  EXPECT_EQ(hip_function<int(void*, int)>("hipStreamBeginCapture")(stream.native(), 0), 0);
  EXPECT_NO_THROW(body());
  void* graph = nullptr;
  return hip_function<int(void*, void**)>("hipStreamEndCapture")(stream.native(), &graph) == 0 &&
         hip_function<int(void*)>("hipGraphDestroy")(graph) == 0;
}

PLIMSOLL_LABEL_SUITE(AmdDriver, "recent_hip");

TEST_P(AmdDriver, AStreamOfTheProgramsHasAnIdOnlyWhileItIsAdopted) {
  if (has_stream_ids()) GTEST_SKIP() << "the runtime has ids of its own";
  void* theirs = nullptr;
  ASSERT_EQ(hip_function<int(void**, unsigned)>("hipStreamCreateWithFlags")(&theirs, 0), 0);
  const detail::ScopeExit destroy{[&] { hip_function<int(void*)>("hipStreamDestroy")(theirs); }};
  EXPECT_EQ(driver_->stream_id(theirs), 0U);

  const std::uint64_t id = driver_->stream_id(driver_->adopt_stream(theirs));
  EXPECT_NE(id, 0U);
  driver_->release_stream(driver_->adopt_stream(theirs));
  EXPECT_EQ(driver_->stream_id(theirs), id);
  driver_->release_stream(theirs);
  EXPECT_EQ(driver_->stream_id(theirs), 0U);

  EXPECT_THAT(driver_->stream_id(driver_->adopt_stream(theirs)), testing::Not(testing::AnyOf(0U, id)));
  driver_->release_stream(theirs);
  EXPECT_EQ(driver_->adopt_stream(nullptr), driver_->default_stream());
}

TEST_P(AmdDriver, EachThreadsOwnStreamHasItsOwnId) {
  const auto id = [&] { return driver_->stream_id(detail::pointer_to(detail::cu::per_thread_stream)); };
  const std::uint64_t here = id();
  EXPECT_EQ(id(), here);
  EXPECT_NE(std::async(std::launch::async, id).get(), here);
  EXPECT_NE(driver_->stream_id(driver_->default_stream()), here);
}

TEST_P(AmdDriver, LeavesNeitherAnErrorNorAnotherDeviceBehind) {
  const auto second = detail::open_driver("hip:1", true);
  const detail::OwnedStream stream{*second};
  second->check_stream(stream.get());
  EXPECT_EQ(second->classify(detail::address_of(&stream)), detail::ForeignMemory::unknown);
  EXPECT_THAT([&] { std::ignore = second->allocate_chunk(2 * second->info().total_bytes); },
              throws_error(ErrorCode::driver_failure, "hipMalloc failed: out of memory"));

  int device = -1;
  hip_function<int(int*)>("hipGetDevice")(&device);
  EXPECT_EQ(device, 0);
  EXPECT_EQ(hip_function<int()>("hipGetLastError")(), 0);
}

TEST_P(AmdDriver, MapsLargePagesAndClaimsNoMoreThanHipPromises) {
  EXPECT_TRUE(driver_->info().maps_pages);
  EXPECT_EQ(driver_->info().page_bytes, 2_MiB);
  EXPECT_TRUE(driver_->capabilities().waits_side_by_side);
  EXPECT_FALSE(driver_->capabilities().aliases_pages);
  EXPECT_FALSE(driver_->capabilities().allows_overlay);
}

TEST_P(AmdDriver, ARawStreamReusesItsMemoryAtOnceWhereTheRuntimeHasIds) {
  if (!has_stream_ids()) GTEST_SKIP() << "the runtime has no ids";
  void* theirs = nullptr;
  ASSERT_EQ(hip_function<int(void**, unsigned)>("hipStreamCreateWithFlags")(&theirs, 1), 0);
  const detail::ScopeExit destroy{[&] { hip_function<int(void*)>("hipStreamDestroy")(theirs); }};
  const Device device = open();
  const Stream raw = device.raw_stream(theirs);
  void* block = device.allocate(8_MiB, raw);
  const Gate gate{raw};
  device.deallocate(block, raw);
  EXPECT_EQ(Array<char>(device, 8_MiB, raw).data(), block);
}

TEST_P(AmdDriver, UsesPlainAllocationsUnlessMappingIsAskedFor) {
  const auto opened = [](const char* setting) {
    return run_program({TEST_PROGRAM_PATH, "print_device"}, {"PLIMSOLL_DEVICE=hip:0", setting}).out;
  };
  EXPECT_EQ(opened("PLIMSOLL_MAP_PAGES="), "hip:0 17179869184 0\n");
  EXPECT_EQ(opened("PLIMSOLL_MAP_PAGES=1"), "hip:0 17179869184 1\n");
}

TEST_P(AmdDriver, CardsWithOneUuidHaveTwoBudgets) {
  const Device first = Device::open("hip:0");
  const Device second = Device::open("hip:1");
  const auto charge = first.charge(1_GiB);
  EXPECT_EQ(second.statistics().held_bytes, 0U);
}

TEST_P(AmdDriver, OlderWorkOfACapturingStreamCanBeAskedAboutAndWaitedFor) {
  const Device device = open();
  const Stream capturing = device.make_stream();
  const Stream other = device.make_stream();
  Array<char> block{device, 2_MiB, capturing};
  const auto fence = driver_->make_fence();
  Gate gate{capturing};
  write(capturing, block.data(), 2_MiB, 7);
  fence->record(capturing.native());
  EXPECT_TRUE(capture_survives(capturing, [&] {
    EXPECT_FALSE(fence->is_done());
    gate.open();
    driver_->order_after(other.native(), fence);
    fence->wait();
    EXPECT_TRUE(fence->is_done());
  }));
  EXPECT_TRUE(holds(other, block.data(), 2_MiB, 7));
}

TEST_P(AmdDriver, AnotherStreamTakesWhatACapturingStreamFreedBefore) {
  const Device device = open_on(detail::open_driver("hip:0", false), 16_MiB);
  const Stream capturing = device.make_stream();
  const Stream other = device.make_stream();
  void* block = device.allocate(16_MiB, capturing);
  write(capturing, block, 16_MiB, 1);
  device.deallocate(block, capturing);
  std::ignore = device.statistics();  // It records a fence.
  EXPECT_TRUE(capture_survives(capturing, [&] {
    Array<char> taken{device, 16_MiB, other};
    write(other, taken.data(), 16_MiB, 2);
  }));
}

TEST_P(AmdDriver, FillsAndCopiesCrossMappings) {
  const Device device = open();
  const Stream stream = device.make_stream();
  Array<char> from{device, 7_MiB, stream};
  Array<char> to{device, 8_MiB, stream};
  stream.fill(from.data(), 3, 7_MiB);
  stream.copy(to.data() + 1, from.data(), 7_MiB);
  EXPECT_TRUE(holds(stream, to.data() + 1, 7_MiB, 3));
  stream.fill(from.data(), 4, 7_MiB);
  stream.copy(to.data(), {2_MiB}, from.data(), {1536_KiB}, {1536_KiB, 4});
  EXPECT_TRUE(holds(stream, to.data() + 6_MiB, 1536_KiB, 4));
}

TEST_P(AmdDriver, ReleasedPagesAreUsedAgainAndEndWithTheirAddresses) {
  const Device device = open(64_MiB);
  const Stream stream = device.make_stream();
  std::vector<Array<char>> lasting;
  for (std::size_t bytes = 20_MiB; bytes <= 44_MiB; bytes += 8_MiB) {
    {
      const Array<char> passing{device, bytes, stream};
      lasting.emplace_back(device, 4_MiB, stream);
    }
    device.trim({.wait = true});
  }
  EXPECT_LE(gpu_->take_peak_bytes(), 64_MiB);
  lasting.clear();
  device.trim({.wait = true});
  EXPECT_EQ(gpu_->used_bytes(), 0U);
}

PLIMSOLL_RUN_ON(AmdDriver, std::vector<std::string>{"hip_stand_in"});

}  // namespace
}  // namespace plimsoll::test

#include <list>
#include <plimsoll/pmr.hpp>

#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

// The process has one heap for each device, so each test takes a host device of its own.

TEST(Open, JoinsTheDeviceAndRefusesAConflictingBudget) {
  const Device first = Device::open("host:10", {.budget = 64_MiB});
  EXPECT_EQ(Device::open("HOST:10"), first);
  EXPECT_EQ(Device::open("host:10", {.budget = 64_MiB}).budget_bytes(), 64_MiB);
  EXPECT_NE(Device::open("host:11"), first);
  EXPECT_THAT([] { Device::open("host:10", {.budget = 128_MiB}); },
              throws_error(ErrorCode::budget_conflict, "64 MiB"));
  EXPECT_THAT([] { Device::open("host:10", {.debug = true}); },
              throws_error(ErrorCode::budget_conflict, "debug"));
  EXPECT_EQ(first.budget_bytes(), 64_MiB);
}

TEST(Open, GivesABudgetToADeviceThatALibraryOpenedWithoutOne) {
  const Device library = Device::open("host:12");
  const Array<char> block{library, 8_MiB, library.default_stream()};
  EXPECT_THAT([] { Device::open("host:12", {.budget = 4_MiB}); }, throws_error(ErrorCode::budget_conflict));
  Device::open("host:12", {.budget = 16_MiB});
  EXPECT_EQ(library.budget_bytes(), 16_MiB);
}

TEST(Open, StartsAfreshOnceNoHandleAndNoBlockIsLeft) {
  void* block = nullptr;
  {
    const Device device = Device::open("host:13", {.budget = 64_MiB});
    block = device.allocate(32_MiB, device.make_stream());
  }
  EXPECT_THROW(Device::open("host:13", {.budget = 48_MiB}), Error);
  {
    const Device device = Device::open("host:13");
    EXPECT_EQ(device.budget_bytes(), 64_MiB);
    device.deallocate(block, device.default_stream());
  }
  EXPECT_EQ(Device::open("host:13", {.budget = 8_MiB}).statistics().peak_held_bytes, 0U);
  EXPECT_FALSE(Device::open("host:13", {.map_pages = false}).info().maps_pages);
}

TEST(Open, TakesMemoryUpFrontOnlyWhenAsked) {
  EXPECT_THROW(Device::open("host:14", {.budget = 8_MiB, .initial_bytes = 9_MiB}), OutOfMemory);
  EXPECT_THROW(Device::open("host:14", {.initial_bytes = SIZE_MAX}), OutOfMemory);
  const Device device = Device::open("host:14", {.budget = 64_MiB, .initial_bytes = 32_MiB});
  const Statistics before = device.statistics();
  EXPECT_EQ(before.cached_bytes, 32_MiB);
  const Array<char> block{device, 32_MiB, device.make_stream()};
  EXPECT_EQ(device.statistics().mapping_calls, before.mapping_calls);
}

TEST(Open, SaysWhatThereIsInsteadOfAnUnknownDevice) {
  for (const char* name : {"tpu:0", "host:x", "host:99999", ""}) {
    EXPECT_THAT([&] { Device::open(name); }, throws_error(ErrorCode::no_device, "host:0 is system memory"));
  }
}

TEST(Handles, ThatAreEmptyThrow) {
  EXPECT_THAT([] { std::ignore = Device{}.make_stream(); },
              throws_error(ErrorCode::invalid_argument, "empty"));
  EXPECT_THAT([] { Stream{}.synchronize(); }, throws_error(ErrorCode::invalid_argument, "empty"));
  EXPECT_THAT([] { std::ignore = Arena{}.statistics(); }, throws_error(ErrorCode::invalid_argument, "empty"));
}

TEST(HostStreams, RunTasksInOrderAndMayBeDroppedByThem) {
  const Device device = Device::open("host:15");
  std::promise<int> result;
  {
    const Stream stream = device.make_stream();
    const auto value = std::make_shared<Array<int>>(device, 1, stream);
    stream.enqueue([value] { *value->data() = 20; });
    stream.enqueue([stream] { EXPECT_THROW(stream.synchronize(), Error); });
    stream.enqueue([value, &result] { result.set_value(*value->data() + 1); });
  }
  EXPECT_EQ(result.get_future().get(), 21);
  EXPECT_TRUE(eventually([&] { return device.statistics().live_bytes == 0; }));
}

TEST(Arrays, OwnTheirBlock) {
  struct alignas(4096) Tile {
    char byte;
  };
  const Device device = Device::open("host:16");
  const Stream stream = device.make_stream();
  Array<Tile> first{device, 3, stream};
  EXPECT_EQ(first.size_bytes(), 3 * 4096U);
  Array<Tile> second{device, 1, stream};
  second = std::move(first);
  EXPECT_EQ(device.statistics().live_bytes, 3 * 4096U);
  EXPECT_EQ(detail::address_of(second.data()) % 4096, 0U);
  Tile* released = second.release();
  EXPECT_TRUE(second.empty());
  second.reset();
  EXPECT_EQ(device.statistics().live_blocks, 1U);
  device.deallocate(released, stream);
}

TEST(Pmr, ContainersDrawOnTheBudget) {
  const Device device = Device::open("host:17", {.budget = 4_MiB});
  PmrResource resource{device, "containers"};
  {
    std::pmr::vector<std::pmr::list<int>> lists{100, &resource};
    for (auto& list : lists) list.push_back(7);
    EXPECT_EQ(lists.back().front(), 7);
    EXPECT_THAT(device.holders(), testing::ElementsAre(testing::FieldsAre("containers", testing::_, 101)));
    EXPECT_THROW(lists.reserve(1_MiB), std::bad_alloc);
  }
  EXPECT_EQ(device.statistics().live_bytes, 0U);
  EXPECT_TRUE(resource == PmrResource{device});
  EXPECT_FALSE(resource == PmrResource{Device::open("host:16")});
}

using DevicePmr = Rig;

TEST_P(DevicePmr, IsRefusedWhereTheHostCannotReach) {
  EXPECT_THAT([&] { PmrResource{open()}; }, throws_error(ErrorCode::unsupported, "host can reach"));
}

PLIMSOLL_RUN_ON(DevicePmr, std::vector<std::string>{"cuda"});

}  // namespace
}  // namespace plimsoll::test

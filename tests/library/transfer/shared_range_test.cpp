#include "common/manual_driver.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

class SharedRanges : public Rig {
 protected:
  void SetUp() override {
    Rig::SetUp();
    if (!IsSkipped() && GetParam() == "sycl" && !driver_->info().uses_host_pointers)
      GTEST_SKIP() << "its kernels cannot use host pointers";
  }
};

TEST_P(SharedRanges, HostPagesServeEveryDeviceWithoutACopy) {
  const Device device = open();
  const Stream stream = device.make_stream();
  void* address = nullptr;
  {
    const SharedRange range{3_MiB, {device, device, system()}, {.label = "tree"}};
    address = range.data();
    auto* bytes = static_cast<std::uint8_t*>(address);
    EXPECT_EQ(system().statistics().reserved_bytes, 4_MiB);
    EXPECT_EQ(device.statistics().held_bytes, 0U);
    EXPECT_EQ(bytes[0] + bytes[3_MiB - 1], 0);
    range.move_to_device(stream);
    stream.fill(bytes + 1, 9, 3_MiB - 1);
    range.move_to_host(stream, 1_MiB);
    stream.synchronize();
    EXPECT_EQ(bytes[3_MiB - 1], 9);
    EXPECT_EQ(device.transfers(Route::none).bytes, 5_MiB);

    const auto found = find_pointer(bytes + 1_MiB);
    ASSERT_TRUE(found);
    EXPECT_EQ(std::tie(found->kind, found->label, found->block.pointer),
              std::tuple(MemoryKind::shared_address, "tree", address));
    EXPECT_THAT([&] { range.move_to_host(stream, 3_MiB, 1); },
                throws_error(ErrorCode::invalid_argument, "past the end"));
  }
  EXPECT_FALSE(find_pointer(address));
}

TEST_P(SharedRanges, ADeviceThatCannotJoinIsNamedAndNothingIsKept) {
  const Device device = open();
  const Device lone = open_on(std::make_shared<ManualDriver>(Ability::aliases_pages));
  EXPECT_THAT([&] { SharedRange(1_MiB, {device, lone}); },
              throws_error(ErrorCode::unsupported, "manual:0 (simulated GPU) cannot join"));
  EXPECT_THAT([&] { SharedRange(1_MiB, {device}, {.own_pages = lone}); },
              throws_error(ErrorCode::unsupported, "pages of its own"));
  EXPECT_THAT([&] { SharedRange(0, {device}); }, throws_error(ErrorCode::invalid_argument));
  system().set_budget(2_MiB);
  EXPECT_THROW(SharedRange(3_MiB, {device}), OutOfMemory);
  EXPECT_EQ(system().statistics().held_bytes, 0U);
}

PLIMSOLL_RUN_ON(SharedRanges, std::vector<std::string>{"host", "cuda", "hip", "sycl"});

using OwnPages = Rig;

TEST_P(OwnPages, AreChargedToTheGpuAndMoveOnRequest) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  EXPECT_THROW(SharedRange(9_MiB, {}, {.own_pages = device}), OutOfMemory);
  const SharedRange range{6_MiB, {}, {.own_pages = device}};
  EXPECT_EQ(device.statistics().reserved_bytes, 6_MiB);
  EXPECT_EQ(find_pointer(range.data())->device, device);
  auto* bytes = static_cast<std::uint8_t*>(range.data());
  EXPECT_TRUE(holds(stream, bytes, 6_MiB, 0));

  std::fill_n(bytes, 6_MiB, 1);
  range.move_to_device(stream, 0, 4_MiB);
  EXPECT_TRUE(holds(stream, bytes, 4_MiB, 1));
  write(stream, bytes, 6_MiB, 2);
  range.move_to_host(stream, 2_MiB);
  stream.synchronize();
  EXPECT_EQ(bytes[2_MiB], 2);
  EXPECT_EQ(device.transfers(Route::to_device).bytes, 4_MiB);
  EXPECT_EQ(device.transfers(Route::from_device).bytes, 4_MiB);
  // A stand-in has only the host's page table.
  if (gpu_ != nullptr) return;
  EXPECT_EQ(bytes[0], 1);
  std::array<std::uint8_t, 2> seen{};
  const Stream host_stream = system().make_stream();
  stream.copy(seen.data(), bytes, 1);
  host_stream.copy(&seen[1], bytes, 1);
  stream.synchronize();
  host_stream.synchronize();
  EXPECT_THAT(seen, testing::ElementsAre(2, 1));
}

PLIMSOLL_RUN_ON(OwnPages, std::vector<std::string>{"cuda"});

TEST(SharedRangeInATask, OutlivesTheWorkOfOtherStreams) {
  const Device device = Device::open("host:8");
  const Stream holder = device.make_stream();
  const Stream user = device.make_stream();
  std::array gates{Gate{holder}, Gate{user}};
  const std::size_t reserved_bytes = Device::open("system").statistics().reserved_bytes;
  {
    const SharedRange range{1_MiB, {device}};
    holder.enqueue([range] {});
    user.fill(range.data(), "x", 1, 1_MiB);
  }
  gates[0].open();
  holder.synchronize();
  gates[1].open();
  user.synchronize();
  EXPECT_TRUE(
      eventually([&] { return Device::open("system").statistics().reserved_bytes == reserved_bytes; }));
}

TEST(IntegratedGpu, WorksOnTheHostsPagesEvenIfAskedForItsOwn) {
  const Device device = Device::open("host:7");
  const SharedRange range{1_MiB, {}, {.own_pages = device}};
  range.move_to_device(device.default_stream());
  EXPECT_EQ(device.statistics().held_bytes, 0U);
  EXPECT_EQ(device.transfers(Route::none).bytes, 1_MiB);
  EXPECT_EQ(find_pointer(range.data())->device, Device::open("system"));
}

}  // namespace
}  // namespace plimsoll::test

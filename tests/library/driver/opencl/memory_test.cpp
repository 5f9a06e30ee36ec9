// The rig calls clCreateCommandQueue, and the driver's headers include OpenCL's before it does.
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include <sys/mman.h>

#include "common/labels.hpp"
#include "library/driver/conformance.hpp"
#include "library/driver/opencl/opencl_driver.hpp"
#include "library/driver/opencl/opencl_rig.hpp"
#include "support/base/scope_exit.hpp"
#include "support/base/settings.hpp"

namespace plimsoll::test {
namespace {

using OpenClMemory = OpenClRig;
using testing::Each;
using testing::ElementsAre;

auto runs_out(const std::string& text) {
  return testing::ThrowsMessage<detail::DriverOutOfMemory>(HasSubstr(text));
}

TEST_P(OpenClMemory, TheModelIsTheOneAskedFor) {
  const auto word = detail::settings::opencl_memory();
  if (!word) GTEST_SKIP() << "no model is forced";
  const std::map<std::string, std::string> titles{{"usm", "Intel USM"},
                                                  {"system_svm", "system SVM"},
                                                  {"fine_svm", "fine SVM"},
                                                  {"coarse_svm", "coarse SVM"},
                                                  {"device_address", "buffers with device addresses"},
                                                  {"buffers", "buffers"}};
  EXPECT_EQ(driver_->info().memory_model, titles.at(*word));
}

TEST_P(OpenClMemory, AKernelGetsThePlaceThatWasBoundInEveryKind) {
  const auto increment = make_increment();
  for (const MemoryKind kind : driver_->info().kinds) {
    const Range range = chunk(1, {kind});
    launch(queue(), increment.get(), {range.address, 2});
    launch(queue(), increment.get(), {range.address + 4096, 2});
    EXPECT_THAT(read({range.address, 3}), ElementsAre(2, 2, 1));
    EXPECT_THAT(read({range.address + 4095, 4}), ElementsAre(1, 2, 2, 1));
  }
}

TEST_P(OpenClMemory, AKernelMayFollowPointersBetweenUsmBlocks) {
  if (driver_->info().memory_model != "Intel USM") GTEST_SKIP() << "the device does not use USM";
  // Runtimes on a processor reach all memory in any case, so only the call shows it.
  static std::vector<cl_uint> settings;
  auto& set_info = const_cast<detail::ocl::Functions&>(detail::ocl::api()).clSetKernelExecInfo.call;
  static auto* const real = set_info;
  const detail::ScopeExit restore{[&] { set_info = real; }};
  set_info = [](cl_kernel kernel, cl_uint what, std::size_t bytes, const void* value) {
    const cl_int status = real(kernel, what, bytes, value);
    if (status == CL_SUCCESS) settings.push_back(what);
    return status;
  };
  launch(queue(), make_increment().get(), {chunk(1).address, 1});
  EXPECT_THAT(settings, testing::Contains(cl_uint{CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL}));
}

TEST_P(OpenClMemory, AnOddOffsetIsBoundOnlyWhereThereArePointers) {
  const auto increment = make_increment();
  const Range range = chunk(1);
  const auto launch_odd = [&] { launch(queue(), increment.get(), {range.address + 1, 1}); };
  if (driver_->info().has_pointers) {
    launch_odd();
    EXPECT_THAT(read({range.address, 3}), ElementsAre(1, 2, 1));
  } else {
    EXPECT_THAT(launch_odd, throws_error(ErrorCode::invalid_argument, "must be aligned to"));
  }
  EXPECT_THAT([&] { std::ignore = driver_->bind_argument(increment.get(), 7, range.address, 1); },
              throws_error(ErrorCode::invalid_argument, "CL_INVALID_ARG_INDEX"));
}

TEST_P(OpenClMemory, KernelsWorkOnHostPagesWhileTheyAreReached) {
  void* mapped = mmap(nullptr, 2_MiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const detail::ScopeExit unmap{[&] { munmap(mapped, 2_MiB); }};
  const std::span bytes{static_cast<std::uint8_t*>(mapped), 2_MiB};
  const Range range{address_of(mapped), bytes.size()};
  const auto increment = make_increment();
  std::shared_ptr<void> reached;
  try {
    reached = driver_->reach_host_pages(range);
  } catch (const Error& error) {
    // The processor's runtimes that have pointers all work on the pages themselves.
    EXPECT_TRUE(driver_->info().is_gpu || !driver_->info().has_pointers) << error.what();
    EXPECT_THAT(error.what(), HasSubstr("the host's pages"));
    GTEST_SKIP() << error.what();
  }
  EXPECT_EQ(std::ranges::count(bytes, 0), std::ssize(bytes));
  bytes[8192] = 41;
  launch(queue(), increment.get(), {range.address + 8192, 2});
  driver_->synchronize(queue());
  EXPECT_THAT(std::vector(&bytes[8191], &bytes[8195]), ElementsAre(0, 42, 1, 0));

  reached.reset();
  if (driver_->info().uses_host_pointers) return;
  EXPECT_THAT([&] { launch(queue(), increment.get(), {range.address, 1}); },
              throws_error(ErrorCode::invalid_argument, "cannot reach"));
}

TEST_P(OpenClMemory, ManagedMemoryIsTheHostsTooAndSurvivesPrefetches) {
  if (!driver_->info().has(MemoryKind::managed)) {
    EXPECT_THAT([&] { chunk(0, {MemoryKind::managed}); },
                throws_error(ErrorCode::unsupported, "lacks this kind"));
    return;
  }
  for (const Affinity affinity : {Affinity::device, Affinity::host}) {
    const Range range = chunk(7, {MemoryKind::managed, affinity});
    auto* bytes = static_cast<std::uint8_t*>(detail::pointer_to(range.address));
    bytes[1] = static_cast<std::uint8_t>(bytes[0] + 1);
    driver_->prefetch(queue(), range, affinity);
    EXPECT_THAT(read({range.address, 3}), ElementsAre(7, 8, 7));
  }
}

TEST_P(OpenClMemory, RowsReachTheEndOfAChunkAndMoveWithinIt) {
  const Range range = chunk(0);
  std::array<std::uint8_t, 6> host{1, 2, 3, 4, 5, 6};
  const Address last_rows = range.end() - 2002;
  driver_->copy(queue(), {last_rows, address_of(host.data()), 2, 3, 1000, 2});
  driver_->copy(queue(), {range.address + 999, last_rows, 2, 3, 1000, 1000});
  driver_->copy(queue(), {range.address + 8192, range.address + 999, 2, 3, 3, 1000});
  EXPECT_THAT(read({range.end() - 3, 3}), ElementsAre(0, 5, 6));
  EXPECT_THAT(read({range.address + 8192, 8}), ElementsAre(1, 2, 0, 3, 4, 0, 5, 6));

  std::array<std::uint8_t, 6> back{};
  driver_->copy(queue(), {address_of(back.data()), last_rows, 2, 3, 2, 1000});
  driver_->synchronize(queue());
  EXPECT_EQ(back, host);
}

TEST_P(OpenClMemory, HostMemoryIsFilledAndCopiedInStreamOrder) {
  if (!driver_->capabilities().orders_pageable_copies) GTEST_SKIP() << "it does not promise that";
  std::array<std::uint8_t, 4> bytes{};
  driver_->enqueue(queue(), linger);
  driver_->fill(queue(), {address_of(bytes.data()), 2}, 9);
  driver_->copy(queue(), {address_of(&bytes[3]), address_of(bytes.data()), 1});
  driver_->synchronize(queue());
  EXPECT_THAT(bytes, ElementsAre(9, 9, 0, 9));
}

TEST_P(OpenClMemory, TheCallersOwnUsmIsRecognised) {
  if (driver_->info().memory_model != "Intel USM") GTEST_SKIP() << "it has no USM";
  const auto usm =
      detail::ocl::extensions_of(cl_ask<cl_platform_id>(clGetDeviceInfo, device(), CL_DEVICE_PLATFORM));
  const auto release = [&](void* pointer) { usm.clMemFreeINTEL.call(context(), pointer); };
  const std::shared_ptr<void> host{usm.clHostMemAllocINTEL.call(context(), nullptr, 4096, 0, nullptr),
                                   release};
  const std::shared_ptr<void> own{
      usm.clDeviceMemAllocINTEL.call(context(), device(), nullptr, 4096, 0, nullptr), release};
  EXPECT_EQ(driver_->classify(address_of(host.get()) + 9), detail::ForeignMemory::pinned);
  EXPECT_EQ(driver_->classify(address_of(own.get()) + 9), detail::ForeignMemory::device);
  EXPECT_EQ(driver_->classify(address_of(&usm)), detail::ForeignMemory::unknown);
  driver_->fill(queue(), {address_of(own.get()), 4096}, 8);
  EXPECT_THAT(read({address_of(own.get()), 4096}), Each(8));
}

TEST_P(OpenClMemory, FreeBytesFollowTheChunksOfAllContexts) {
  const auto their_context = make_context(device());
  const auto other =
      detail::locate_queue("opencl", make_queue(their_context.get(), device()).get()).open(true);
  const std::size_t before = driver_->free_bytes();
  if (driver_->info().has(MemoryKind::pinned)) chunk(0, {MemoryKind::pinned});
  const detail::Chunk theirs = other->allocate_chunk(4_MiB);
  EXPECT_EQ(driver_->free_bytes(), before - 4_MiB);
  other->free_chunk(theirs.range.address);
  EXPECT_EQ(driver_->free_bytes(), before);
}

PLIMSOLL_LABEL_CASE(OpenClMemory, ALazyDeviceRefusesAtAllocation, "small_device");
TEST_P(OpenClMemory, ALazyDeviceRefusesAtAllocation) {
  if (std::getenv("POCL_MEMORY_LIMIT") == nullptr) GTEST_SKIP() << "needs PoCL's small device";
  const DeviceInfo& info = driver_->info();
  ASSERT_EQ(info.total_bytes, 1_GiB);
  EXPECT_THAT(info.largest_block_bytes, testing::AllOf(testing::Ge(254_MiB), testing::Le(256_MiB)));
  EXPECT_THAT([&] { std::ignore = driver_->allocate_chunk(300_MiB); },
              runs_out("a cap of " + format_size(info.largest_block_bytes)));
  std::array<Address, 4> chunks{};
  for (Address& address : chunks) address = driver_->allocate_chunk(250_MiB).range.address;
  EXPECT_THAT([&] { std::ignore = driver_->allocate_chunk(250_MiB); }, runs_out("24 MiB left"));
  driver_->free_chunk(chunks[0]);
  chunks[0] = driver_->allocate_chunk(info.largest_block_bytes).range.address;
  for (const Address address : chunks) driver_->free_chunk(address);
  EXPECT_EQ(driver_->free_bytes(), 1_GiB);
}

TEST_P(OpenClMemory, ADeviceThatIsTakenForACardConforms) {
  namespace ocl = detail::ocl;
  ocl::Facts facts = ocl::discovery().devices.front();
  facts.is_gpu = true;
  facts.shares_host_memory = false;
  facts.has_shared_usm = false;
  ocl::HeldBytes held{0};
  const auto card = ocl::make_driver(ocl::describe(facts, 0, ocl::forced_model()), context(), device(), held);
  EXPECT_FALSE(card->info().host_accessible || card->info().has(MemoryKind::managed));
  EXPECT_FALSE(card->capabilities().orders_pageable_copies);
  for (const detail::ConformanceCheck& check : detail::conformance_checks()) {
    if (!check.lacks(*card).empty()) continue;
    EXPECT_NO_THROW(check.run(*card)) << check.name;
  }
  EXPECT_EQ(held, 0U);
}

PLIMSOLL_RUN_ON(OpenClMemory, opencl_rigs);

}  // namespace
}  // namespace plimsoll::test

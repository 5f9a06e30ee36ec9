#include <sys/wait.h>
#include <torch/headeronly/version.h>
#include <unistd.h>

#include <thread>

#include "fixture.hpp"

namespace plimsoll::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST_F(PyTorchAllocator, ExplainsARefusalAndGrantsASmallerRetry) {
  const auto kept = written(40_MiB);
  static std::size_t observed_bytes = 0;
  caching::attachOutOfMemoryObserver([](auto, std::size_t bytes, auto, auto) { observed_bytes = bytes; });
  EXPECT_THAT([] { written(30_MiB); },
              ThrowsMessage<c10::OutOfMemoryError>(
                  AllOf(HasSubstr("CUDA out of memory."), HasSubstr("70 MiB"), HasSubstr("pytorch"))));
  EXPECT_EQ(observed_bytes, 30_MiB);

  std::size_t room_bytes = 0;
  caching::cacheInfo(0, &room_bytes);
  EXPECT_EQ(room_bytes, 24_MiB);
  written(room_bytes);
  const auto stats = caching::getDeviceStats(0);
  EXPECT_EQ(stats.num_ooms, 1);
  EXPECT_EQ(stats.allocated_bytes[0].peak, 64_MiB);
  EXPECT_EQ(stats.reserved_bytes[0].peak, 64_MiB);
}

TEST_F(PyTorchAllocator, CountsItsOwnBlocksAndResets) {
  const Stream stream = device().make_stream();
  void* others = device().allocate(8_MiB, stream);
  const auto small = written(1000);
  written(3_MiB);
  auto stats = caching::getDeviceStats(0);
  EXPECT_EQ(stats.requested_bytes[0].current, 1000);
  EXPECT_EQ(stats.allocated_bytes[0].peak, 3_MiB + 1024);
  EXPECT_EQ(stats.allocation[2].freed, 1);
  EXPECT_EQ(stats.reserved_bytes[0].current, device().statistics().held_bytes);
  EXPECT_EQ(caching::snapshot().segments.size(), 1U);

  caching::resetPeakStats(0);
  caching::resetAccumulatedStats(0);
  stats = caching::getDeviceStats(0);
  EXPECT_EQ(stats.allocated_bytes[0].peak, 1024);
  EXPECT_EQ(stats.allocation[0].allocated, 0);
  device().deallocate(others, stream);
}

TEST_F(PyTorchAllocator, TheFractionIsTheBudget) {
  caching::setMemoryFraction(1.0 / 1024, 0);
  EXPECT_EQ(device().budget_bytes(), 16_MiB);
  const auto kept = written(12_MiB);
  EXPECT_THROW(caching::setMemoryFraction(1.0 / 2048, 0), c10::OutOfMemoryError);
  EXPECT_EQ(caching::getMemoryFraction(0), 1.0 / 1024);
}

TEST_F(PyTorchAllocator, MemoryInfoKnowsTheBudgetAndIgnoresTheFraction) {
  const auto kept = written(12_MiB);
  for (int round = 0; round < 2; ++round) {
    std::pair<std::size_t, std::size_t> info;
    ASSERT_EQ(plimsoll_torch_memory_info(0, &info.first, &info.second), 0);
    EXPECT_EQ(info, std::pair(budget_bytes - 12_MiB, budget_bytes));
    caching::setMemoryFraction(1.0 / 1024, 0);
  }
}

TEST_F(PyTorchAllocator, ADroppedBlockServesOnlyItsStreamUntilAShortage) {
  const CUDAStream home = c10::cuda::getStreamFromPool();
  const CUDAStream reader = c10::cuda::getStreamFromPool();
  auto gradient = written(24_MiB, home);
  c10::cuda::device_synchronize();
  write(gradient, 24_MiB, reader);
  const void* address = gradient.get();
  gradient.clear();
  const auto first = written(24_MiB);
  EXPECT_NE(first.get(), address);
  written(24_MiB);
}

TEST_F(PyTorchAllocator, AShortageWaitsForAnotherCardsCopy) {
  const CUDAStream elsewhere = c10::cuda::getDefaultCUDAStream(1);
  const auto there = written(budget_bytes, elsewhere, 0);
  auto here = written(budget_bytes, c10::cuda::getStreamFromPool(), 7);
  c10::cuda::device_synchronize();
  {
    const c10::cuda::CUDAStreamGuard guard{elsewhere};
    ASSERT_EQ(caching::memcpyAsync(there.get(), 1, here.get(), 0, budget_bytes, elsewhere, false),
              cudaSuccess);
  }
  here.clear();
  written(budget_bytes, c10::cuda::getDefaultCUDAStream(0), 9);
  simulated(0).run_all();
  simulated(1).run_all();
  EXPECT_EQ(*static_cast<const char*>(there.get()), 7);
}

TEST_F(PyTorchAllocator, ADeviceInUseKeepsItsBudgetAndStillServes) {
  // PyTorch opens a device once, so this needs a new process.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto join = [] {
    const Device in_use = Device::open("cuda:0", {.budget = budget_bytes});
    const bool is_accepted = plimsoll_torch_use_budget("1GiB") == 0;
    _exit(is_accepted && written(1_MiB) && in_use.budget_bytes() == budget_bytes ? 0 : 1);
  };
  EXPECT_EXIT(join(), ::testing::ExitedWithCode(0), "keeps its budget of 64 MiB");
}

TEST_F(PyTorchAllocator, RecordStreamCoversWorkUntilTheFree) {
  CUstream external = nullptr;
  ASSERT_EQ(cudaStreamCreateWithPriority(&external, 1, 0), cudaSuccess);
  for (const CUDAStream user :
       {c10::cuda::getStreamFromPool(), c10::cuda::getStreamFromExternal(external, 0)}) {
    auto block = caching::get()->allocate(budget_bytes);
    caching::recordStream(block, user);
    c10::cuda::device_synchronize();
    write(block, budget_bytes, user);
    block.clear();
    written(budget_bytes);
  }
  cuStreamDestroy(external);
}

TEST_F(PyTorchAllocator, ABlockOutlivesItsExternalStream) {
  CUstream external = nullptr;
  ASSERT_EQ(cudaStreamCreateWithPriority(&external, 1, 0), cudaSuccess);
  auto block = written(budget_bytes, c10::cuda::getStreamFromExternal(external, 0));
  cuStreamDestroy(external);
  block.clear();
  EXPECT_EQ(device().statistics().waiting_bytes, budget_bytes);
  written(budget_bytes);
}

TEST_F(PyTorchAllocator, RawBlocksKeepTheirStreamAndRefuseASecondFree) {
  const CUDAStream stream = c10::cuda::getStreamFromPool();
  void* block = caching::raw_alloc_with_stream(budget_bytes, stream.stream());
  ASSERT_EQ(cudaMemsetAsync(block, 1, budget_bytes, stream.stream()), cudaSuccess);
  caching::raw_delete(block);
  EXPECT_THAT([&] { caching::raw_delete(block); }, ThrowsMessage<c10::Error>(HasSubstr("not a live block")));
  written(budget_bytes);
  EXPECT_EQ(caching::raw_alloc(0), nullptr);
}

TEST_F(PyTorchAllocator, ThreadsFreeEachOthersBlocks) {
  std::mutex mutex;
  std::array<c10::DataPtr, 4> shared;
  const auto work = [&] {
    const CUDAStream stream = c10::cuda::getStreamFromPool();
    for (std::size_t round = 0; round < 200; ++round) {
      auto block = written(1 + (round * 7919 % 300 * 8_KiB), stream);
      const std::lock_guard lock{mutex};
      std::swap(block, shared.at(round % shared.size()));
    }
  };
  const std::array threads{std::jthread{work}, std::jthread{work}, std::jthread{work}};
}

TEST_F(PyTorchAllocator, CopiesBetweenDevicesWithAndWithoutPeerAccess) {
  const CUDAStream stream = c10::cuda::getDefaultCUDAStream(0);
  const auto here = written(4_MiB, stream, 7);
  const auto there = written(4_MiB, c10::cuda::getDefaultCUDAStream(1), 0);
  EXPECT_EQ(there.device().index(), 1);
  EXPECT_EQ(caching::getDeviceStats(1).allocated_bytes[0].current, 4_MiB);
  for (const bool are_peers : {false, true}) {
    write(here, 4_MiB, stream, are_peers ? 8 : 7);
    simulated(1).run_all();
    if (are_peers) caching::enablePeerAccess(0, 1);
    ASSERT_EQ(caching::memcpyAsync(there.get(), 1, here.get(), 0, 4_MiB, stream, are_peers), cudaSuccess);
    simulated(0).run_all();
    EXPECT_EQ(static_cast<const char*>(there.get())[4_MiB - 1], are_peers ? 8 : 7);
  }
}

TEST_F(PyTorchAllocator, OverflowsIfAsked) {
  ASSERT_EQ(plimsoll_torch_install(true), 0);
  const auto block = written(budget_bytes + 1_MiB);
  EXPECT_EQ(device().statistics().overflow_bytes, budget_bytes + 1_MiB);

  // The block stays on the host when overflow is switched off, and the call for peers would refuse it.
  ASSERT_EQ(plimsoll_torch_install(false), 0);
  const auto there = caching::get()->allocate(1_MiB);
  StandInCounts before;
  StandInCounts after;
  CudaExtras{}.stand_in_counts(&before);
  EXPECT_EQ(caching::memcpyAsync(there.get(), 1, block.get(), 0, 1_MiB, nullptr, false), cudaSuccess);
  CudaExtras{}.stand_in_counts(&after);
  EXPECT_EQ(after.peer_copies, before.peer_copies);
}

TEST_F(PyTorchAllocator, AForkedChildDropsItsBlocksInSilence) {
  auto block = written(1_MiB);
  const pid_t child = fork();
  if (child == 0) {
    ::testing::internal::CaptureStderr();
    block.clear();
    caching::emptyCache();
    _exit(::testing::internal::GetCapturedStderr().empty() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(PyTorchAllocator, UnderARunTheFractionLimitsOnlyTensors) {
  ASSERT_EQ(plimsoll_torch_install_for_run(false), 0);
  auto kept = written(20_MiB);
  caching::setMemoryFraction(1.0 / 1024, 0);
  EXPECT_EQ(caching::getMemoryFraction(0), 1.0 / 1024);
  EXPECT_EQ(device().budget_bytes(), budget_bytes);
  EXPECT_THAT([] { written(1); }, ThrowsMessage<c10::OutOfMemoryError>(HasSubstr("allows 16 MiB")));
  kept.clear();
  written(16_MiB);
  caching::setMemoryFraction(1, 0);
  written(budget_bytes);
}

TEST_F(PyTorchAllocator, WithoutItsCacheItHoldsNothingAfterAFree) {
  caching::enable(false);
  EXPECT_FALSE(caching::isEnabled());
  written(8_MiB);
  EXPECT_EQ(device().statistics().held_bytes, 0U);
  caching::enable(true);
}

TEST_F(PyTorchAllocator, TheHistoryKeepsTheLastEntriesWithTheirStacks) {
  using enum caching::TraceEntry::Action;
  const auto record = [](bool is_on) {
    const auto gather = [] { return std::make_shared<c10::GatheredContext>(); };
#if TORCH_VERSION_MINOR >= 11
    caching::recordHistory(is_on, gather, 6, caching::RecordContext::ALL, false, {});
#else
    caching::recordHistory(is_on, gather, 6, caching::RecordContext::ALL, false);
#endif
  };
  record(true);
  written(1000);
  caching::setUserMetadata("second");
  const auto kept = written(4_MiB);
  caching::setUserMetadata("");
  EXPECT_THROW(written(budget_bytes), c10::OutOfMemoryError);

  const auto snapshot = caching::snapshot();
  const auto& entries = snapshot.device_traces.at(0);
  std::vector<caching::TraceEntry::Action> actions;
  std::ranges::transform(entries, std::back_inserter(actions), &caching::TraceEntry::action_);
  ASSERT_EQ(actions, (std::vector{FREE_REQUESTED, FREE_COMPLETED, SEGMENT_FREE, SEGMENT_ALLOC, ALLOC, OOM}));
  EXPECT_EQ(entries[4].addr_, snapshot.segments.at(0).address);
  EXPECT_EQ(entries[4].size_, 4_MiB);
  EXPECT_EQ(entries[4].user_metadata_, "second");
  EXPECT_NE(entries[4].context_, nullptr);
  EXPECT_EQ(entries[4].context_, snapshot.segments.at(0).blocks.at(0).context_when_allocated);

  record(false);
  written(1000);
  EXPECT_TRUE(caching::snapshot().device_traces.at(0).empty());
}

TEST_F(PyTorchAllocator, ALabelNamesOnlyItsThreadsBlocksAndKeepsThemOnTheirStream) {
  const CUDAStream stream = c10::cuda::getStreamFromPool();
  plimsoll_torch_use_label("weights");
  auto named = written(4_MiB, stream);
  c10::DataPtr plain;
  std::jthread{[&] { plain = written(6_MiB); }}.join();
  EXPECT_EQ(held_by("weights"), 4_MiB);
  EXPECT_EQ(held_by("pytorch"), 6_MiB);

  const void* const address = named.get();
  named.clear();
  EXPECT_NE(written(4_MiB).get(), address);
  EXPECT_EQ(written(4_MiB, stream).get(), address);
  plimsoll_torch_use_label(nullptr);
  named = written(4_MiB, stream);
  EXPECT_EQ(held_by("weights"), 0U);
}

TEST_F(PyTorchAllocator, ALabelSleepsApartFromTheBlocksAroundIt) {
  const auto before = written(1000);
  plimsoll_torch_use_label("weights");
  const auto small = written(1000, c10::cuda::getDefaultCUDAStream(), 5);
  const auto large = written(40_MiB, c10::cuda::getDefaultCUDAStream(), 6);
  plimsoll_torch_use_label(nullptr);
  const auto after = written(1000);

  EXPECT_GE(device().sleep({.label = "weights"}), 40_MiB);
  write(before, 1000, c10::cuda::getDefaultCUDAStream());
  written(50_MiB);
  device().wake({.label = "weights"});
  EXPECT_EQ(static_cast<const char*>(small.get())[999], 5);
  EXPECT_EQ(static_cast<const char*>(large.get())[40_MiB - 1], 6);
}

}  // namespace
}  // namespace plimsoll::test

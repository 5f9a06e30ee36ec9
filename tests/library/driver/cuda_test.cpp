// The driver that CUDA and HIP share. On a real device, nothing here may free memory or load the gather
// kernel while a stream is held back: both wait for the device.

#include <sys/mman.h>

#include <cstdlib>
#include <random>

#include "common/cuda_extras.hpp"
#include "common/process.hpp"
#include "common/rig.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/ipc.hpp"
#include "library/driver/owned_stream.hpp"
#include "library/driver/pages.hpp"
#include "library/driver/peers.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::test {
namespace {

using detail::address_of;
using detail::Copy;
using detail::Driver;
using detail::ForeignMemory;
using detail::NativeStream;
using detail::OwnedStream;
using Bytes = std::vector<std::uint8_t>;

Bytes noise(std::size_t count) {
  Bytes bytes(count);
  std::ranges::generate(
      bytes, [random = std::minstd_rand{7}]() mutable { return static_cast<std::uint8_t>(random() >> 8U); });
  return bytes;
}

/// Another vendor's fence, which is done once it is opened.
class ForeignFence final : public detail::Fence {
 public:
  void record(NativeStream /*stream*/) override {}
  [[nodiscard]] bool is_done() const override {
    return future_.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
  }
  void wait() const override { future_.wait(); }
  void open() { promise_.reset(); }

 private:
  std::optional<std::promise<void>> promise_{std::in_place};
  std::shared_future<void> future_ = promise_->get_future();
};

class GpuDriver : public Rig {
 protected:
  void SetUp() override {
    Rig::SetUp();
    if (!IsSkipped()) stream_.emplace(*driver_);
  }

  void TearDown() override {
    for (const auto& fence : fences_) fence->open();
    if (driver_) driver_->synchronize_device();
    for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
    stream_.reset();
    Rig::TearDown();
  }

  [[nodiscard]] NativeStream stream() const { return stream_->get(); }
  [[nodiscard]] std::shared_ptr<Driver> second_device() const {
    return detail::open_driver(std::string{driver_->family()} + ":1", true);
  }

  detail::Chunk chunk_of(const std::shared_ptr<Driver>& driver, std::size_t bytes,
                         detail::ChunkKind kind = {}) {
    const detail::Chunk made = driver->allocate_chunk(bytes, kind);
    undo_.emplace_back([=] { driver->free_chunk(made.range.address); });
    return made;
  }
  Address chunk(MemoryKind kind = MemoryKind::device, std::size_t bytes = 2_MiB) {
    return chunk_of(driver_, bytes, {kind}).range.address;
  }

  Address page_of(const std::shared_ptr<Driver>& driver) {
    const Range range{driver->pages()->reserve_addresses(2_MiB, 2_MiB), 2_MiB};
    const detail::PageHandle page = driver->pages()->create_page(2_MiB, {});
    driver->pages()->map(range, page);
    driver->pages()->grant_access(range);
    undo_.emplace_back([=] {
      driver->pages()->unmap(range);
      driver->pages()->release_page(page, 2_MiB);
      driver->pages()->free_addresses(range);
    });
    return range.address;
  }

  Range shared_host_pages() {
    const Descriptor file{memfd_create("test", MFD_CLOEXEC)};
    EXPECT_EQ(ftruncate(file.get(), 2_MiB), 0);
    void* pointer = mmap(nullptr, 2_MiB, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    undo_.emplace_back([=] { munmap(pointer, 2_MiB); });
    return {address_of(pointer), 2_MiB};
  }

  std::shared_ptr<ForeignFence> foreign_fence() {
    return fences_.emplace_back(std::make_shared<ForeignFence>());
  }

  void put(Address to, const Bytes& bytes) {
    driver_->copy(stream(), {to, address_of(bytes.data()), bytes.size()});
    driver_->synchronize(stream());
  }
  Bytes get(Address from, std::size_t count) {
    Bytes bytes(count);
    driver_->copy(stream(), {address_of(bytes.data()), from, count});
    driver_->synchronize(stream());
    return bytes;
  }

  /// Runs the present test in a new process.
  static Finished run_again(const std::string& setting) {
    const auto& test = *testing::UnitTest::GetInstance()->current_test_info();
    return run_program({std::filesystem::read_symlink("/proc/self/exe"),
                        std::string{"--gtest_filter="} + test.test_suite_name() + "." + test.name()},
                       {setting});
  }

 private:
  std::optional<OwnedStream> stream_;
  std::vector<std::shared_ptr<ForeignFence>> fences_;
  std::vector<std::function<void()>> undo_;
};

TEST_P(GpuDriver, DescribesItsCard) {
  EXPECT_THAT(driver_->capabilities().card, testing::MatchesRegex("[0-9a-f]{32}"));
  EXPECT_FALSE(driver_->capabilities().orders_pageable_copies);
  EXPECT_THAT(driver_->info().kinds,
              testing::IsSupersetOf({MemoryKind::device, MemoryKind::pinned, MemoryKind::shareable}));
  EXPECT_THAT([&] { chunk(MemoryKind::shared_address); }, throws_error(ErrorCode::unsupported));
}

TEST_P(GpuDriver, ClassifiesMemory) {
  const int local = 0;
  EXPECT_EQ(driver_->classify(address_of(&local)), ForeignMemory::unknown);
  EXPECT_EQ(driver_->classify(0), ForeignMemory::unknown);
  EXPECT_EQ(driver_->classify(chunk() + 100), ForeignMemory::device);
  EXPECT_EQ(driver_->classify(page_of(driver_) + 100), ForeignMemory::device);
  EXPECT_EQ(driver_->classify(chunk(MemoryKind::pinned) + 100), ForeignMemory::pinned);
}

TEST_P(GpuDriver, CopiesRowsBetweenAllKindsOfEnds) {
  const Bytes data = noise(64);
  Bytes pageable(256);
  const std::array starts{chunk(), chunk(MemoryKind::pinned), address_of(pageable.data())};
  for (const Address from : starts) {
    for (const Address start : starts) {
      const Address to = start + 128;
      put(from, data);
      put(to, Bytes(16));
      driver_->copy(stream(), {to, from, 2, 3, 3, 11});
      driver_->copy(stream(), {to + 9, from, 1, 2, 1, 0});
      EXPECT_EQ(get(to, 12), (Bytes{data[0], data[1], 0, data[11], data[12], 0, data[22], data[23], 0,
                                    data[0], data[0], 0}));
    }
  }
}

TEST_P(GpuDriver, CopiesRowsBeyondTheLargestPitch) {
  const Address wide = chunk(MemoryKind::device, 2_GiB + 2_MiB);
  const Address narrow = chunk();
  put(narrow, {1, 2, 3, 4});
  driver_->copy(stream(), {wide, narrow, 2, 2, 2_GiB, 2});
  EXPECT_EQ(get(wide + 2_GiB, 2), (Bytes{3, 4}));
}

TEST_P(GpuDriver, ACopyWithinPinnedMemoryKeepsItsPlaceAndDoesNotBlock) {
  const Address pinned = chunk(MemoryKind::pinned);
  auto* bytes = static_cast<std::uint8_t*>(detail::pointer_to(pinned));
  const auto fence = foreign_fence();
  bytes[0] = 1;
  driver_->order_after(stream(), fence);
  auto queued = std::async(std::launch::async, [&] { driver_->copy(stream(), {pinned + 1, pinned, 1}); });
  EXPECT_EQ(queued.wait_for(std::chrono::seconds{5}), std::future_status::ready);
  bytes[0] = 2;
  fence->open();
  queued.get();
  driver_->synchronize(stream());
  EXPECT_EQ(bytes[1], 2);
}

TEST_P(GpuDriver, EachForeignWaitHoldsItsOwnStream) {
  const OwnedStream other{*driver_};
  for (int round = 0; round < 3; ++round) {
    const auto first = foreign_fence();
    const auto second = foreign_fence();
    driver_->order_after(stream(), first);
    driver_->order_after(other.get(), second);
    first->open();
    auto passed = std::async(std::launch::async, [&] { driver_->synchronize(stream()); });
    EXPECT_EQ(passed.wait_for(std::chrono::seconds{5}), std::future_status::ready);
    auto waited = std::async(std::launch::async, [&] { driver_->synchronize(other.get()); });
    EXPECT_EQ(waited.wait_for(std::chrono::milliseconds{10}), std::future_status::timeout);
    EXPECT_TRUE(driver_->is_idle(stream()));
    second->open();
  }
}

TEST_P(GpuDriver, ReachesHostPagesAtTheirOwnAddress) {
  const Range range = shared_host_pages();
  auto reached = driver_->reach_host_pages(range);
  auto again = driver_->reach_host_pages(range);
  reached.reset();
  driver_->fill(stream(), {range.address + 5, 1}, 9);
  driver_->synchronize(stream());
  EXPECT_EQ(static_cast<std::uint8_t*>(detail::pointer_to(range.address))[5], 9);
  EXPECT_EQ(driver_->classify(range.address), ForeignMemory::pinned);
  again.reset();
  EXPECT_EQ(driver_->classify(range.address), ForeignMemory::unknown);
}

TEST_P(GpuDriver, ExportsOnlyPlainDeviceMemoryAndOnlyToOthers) {
  for (const Address address : {page_of(driver_), chunk(MemoryKind::pinned)}) {
    EXPECT_THAT([&] { std::ignore = driver_->ipc()->export_chunk(*driver_->allocations().find(address)); },
                throws_error(ErrorCode::unsupported, "MemoryKind::shareable"));
  }
  const auto handle = driver_->ipc()->export_chunk(chunk_of(driver_, 2_MiB));
  EXPECT_THAT([&] { std::ignore = driver_->ipc()->import_chunk(handle, 2_MiB); },
              throws_error(ErrorCode::invalid_argument, "the process that exported it"));
}

TEST_P(GpuDriver, AnotherProcessWritesToAnExportedChunk) {
  detail::IpcHandle handle{};
  if (const char* path = std::getenv("EXPORTED_CHUNK")) {
    std::ranges::copy(read_file(path), handle.begin());
    const auto imported = driver_->ipc()->import_chunk(handle, 2_MiB);
    driver_->fill(stream(), {address_of(imported.get()) + 1, 1}, 8);
    return;
  }
  const detail::Chunk shared = chunk_of(driver_, 2_MiB, {MemoryKind::shareable});
  put(shared.range.address, {1, 2, 3});
  handle = driver_->ipc()->export_chunk(shared);
  const Scratch scratch;
  const Finished child =
      run_again("EXPORTED_CHUNK=" + scratch.write("handle", {handle.begin(), handle.end()}));
  EXPECT_EQ(child.status, 0) << child.out << child.err;
  EXPECT_EQ(get(shared.range.address, 3), (Bytes{1, 8, 3}));
}

PLIMSOLL_RUN_ON(GpuDriver, std::vector<std::string>{"cuda", "hip"});

using NvidiaDriver = GpuDriver;

TEST_P(NvidiaDriver, GathersEverySizeAndAlignment) {
  const Bytes data = noise(2_MiB);
  const std::array<std::size_t, 9> sizes{0, 1, 3, 15, 16, 17, 47, 300, 4099};
  for (const auto& [to_kind, from_kind] : {std::pair{MemoryKind::device, MemoryKind::device},
                                           {MemoryKind::device, MemoryKind::pinned},
                                           {MemoryKind::pinned, MemoryKind::device}}) {
    const Address to = chunk(to_kind, 4_MiB);
    const Address from = chunk(from_kind);
    Bytes expected(4_MiB);
    put(from, data);
    put(to, expected);
    // The first three take several rounds of the largest grid, in units of 16, 4 and 1.
    std::vector<Copy> pieces{{to + 5, from + 21, 600'001},
                             {to + 1_MiB + 1, from + 5, 300'001},
                             {to + 1536_KiB, from + 1, 300'001},
                             {to + 1900_KiB, from + 2, 10, 7, 13, 100}};
    Address next = to + 2_MiB;
    for (std::size_t index = 0; index < 256 * sizes.size(); ++index) {
      pieces.push_back({next + (index % 16), from + (index * 64) + (index / 16 % 16), sizes.at(index / 256)});
      next = detail::round_up(next + pieces.back().bytes + 32, 16);
    }
    for (const Copy& piece : pieces) {
      for (std::size_t index = 0; index < piece.count; ++index) {
        const Copy row = piece.rows(index, 1);
        std::copy_n(&data[row.from - from], row.bytes, &expected[row.to - to]);
      }
    }
    ASSERT_TRUE(driver_->gather(stream(), pieces));
    const Bytes found = get(to, 4_MiB);
    EXPECT_EQ(std::ranges::mismatch(found, expected).in1 - found.begin(), 4_MiB) << "the first wrong byte";
  }
}

TEST_P(NvidiaDriver, ACaptureSurvivesQuestionsTakesAGatherAndRefusesAForeignWait) {
  const CudaExtras cuda;
  const Address memory = chunk();
  put(memory, {1, 0});
  cu::Handle context = nullptr;
  reinterpret_cast<cu::Result (*)(cu::Handle*, cu::Device)>(dlsym(cuda.library, "cuDevicePrimaryCtxRetain"))(
      &context, 0);
  cuda.context_set(context);
  const detail::ScopeExit leave{[&] { cuda.context_set(nullptr); }};

  ASSERT_EQ(cuda.begin_capture(stream(), capture_mode_global), cu::success);
  EXPECT_EQ(driver_->classify(memory), ForeignMemory::device);
  EXPECT_EQ(driver_->classify(address_of(&cuda)), ForeignMemory::unknown);
  EXPECT_FALSE(driver_->is_idle(stream()));
  EXPECT_THAT([&] { driver_->order_after(stream(), foreign_fence()); },
              throws_error(ErrorCode::invalid_argument, "while it captures"));
  EXPECT_TRUE(driver_->gather(stream(), std::array{Copy{memory + 1, memory, 1}}));
  cu::Handle graph = nullptr;
  ASSERT_EQ(cuda.end_capture(stream(), &graph), cu::success);

  cu::Handle executable = nullptr;
  ASSERT_EQ(cuda.instantiate(&executable, graph, 0), cu::success);
  put(memory, {5, 0});
  EXPECT_EQ(cuda.launch(executable, stream()), cu::success);
  EXPECT_EQ(get(memory, 2), (Bytes{5, 5}));
  cuda.destroy_executable(executable);
  cuda.destroy_graph(graph);
}

PLIMSOLL_RUN_ON(NvidiaDriver, std::vector<std::string>{"cuda"});

using TwoGpus = GpuDriver;

TEST_P(TwoGpus, CopyPagesMappedBeforeAndAfterTheyConnect) {
  const auto peer = second_device();
  const Address here = page_of(driver_);
  const Address before = page_of(peer);
  put(here, {1, 2, 3, 4});
  EXPECT_THROW(driver_->copy(stream(), {before, here, 4}), Error);
  ASSERT_TRUE(driver_->peers()->connect(*peer));
  ASSERT_TRUE(peer->peers()->connect(*driver_));
  for (const Address there : {before, page_of(peer), chunk_of(peer, 2_MiB).range.address,
                              chunk_of(peer, 2_MiB, {MemoryKind::pinned}).range.address}) {
    put(here + 8, Bytes(6));
    driver_->peers()->copy_with_peer(stream(), {there, here, 2, 2, 4, 2}, *peer, *driver_);
    driver_->peers()->copy_with_peer(stream(), {here + 8, there, 6}, *driver_, *peer);
    EXPECT_EQ(get(here + 8, 6), (Bytes{1, 2, 0, 0, 3, 4}));
  }
}

TEST_P(TwoGpus, AreToldApart) {
  const auto peer = second_device();
  EXPECT_NE(peer->capabilities().card, driver_->capabilities().card);
  EXPECT_EQ(peer->classify(chunk()), ForeignMemory::other_device);
  EXPECT_NE(peer->stream_id(peer->default_stream()), driver_->stream_id(driver_->default_stream()));
  EXPECT_THAT([&] { peer->check_stream(stream()); }, throws_error(ErrorCode::invalid_argument));
  EXPECT_FALSE(driver_->peers()->connect(*detail::open_driver("host:0", true)));
}

TEST_P(TwoGpus, ShareARegistration) {
  const auto peer = second_device();
  const Range range = shared_host_pages();
  auto first = driver_->reach_host_pages(range);
  auto second = peer->reach_host_pages(range);
  first.reset();
  EXPECT_EQ(peer->classify(range.address), ForeignMemory::pinned);
  second.reset();
  EXPECT_EQ(peer->classify(range.address), ForeignMemory::unknown);
}

PLIMSOLL_RUN_ON(TwoGpus, std::vector<std::string>{"cuda_stand_in", "hip_stand_in"});

class ObservedDriver : public GpuDriver {
 protected:
  static StandInCounts counts() {
    StandInCounts result;
    CudaExtras{}.stand_in_counts(&result);
    return result;
  }
  static ManagedAdvice advice_at(Address address) {
    ManagedAdvice advice;
    EXPECT_EQ(CudaExtras{}.stand_in_advice(address, &advice), cu::success);
    return advice;
  }
};

TEST_P(ObservedDriver, AdvisesAndPrefetchesManagedMemory) {
  const Range near = chunk_of(driver_, 2_MiB, {MemoryKind::managed}).range;
  const Range far = chunk_of(driver_, 2_MiB, {MemoryKind::managed, Affinity::host, true}).range;
  driver_->prefetch(stream(), near, Affinity::host);
  driver_->prefetch(stream(), far, Affinity::device);
  EXPECT_THAT(advice_at(near.address), testing::FieldsAre(0, 0, cu::host_device, false));
  EXPECT_THAT(advice_at(far.address), testing::FieldsAre(cu::host_device, 0, 0, true));
  EXPECT_EQ(driver_->classify(far.address), ForeignMemory::device);
}

TEST_P(ObservedDriver, ForeignWaitsTakeNoHostFunctionAndReuseTheirCounters) {
  const StandInCounts before = counts();
  for (int round = 0; round < 1100; ++round) {
    const auto fence = foreign_fence();
    driver_->order_after(stream(), fence);
    fence->open();
    driver_->synchronize(stream());
  }
  EXPECT_EQ(counts().host_functions, before.host_functions);
  EXPECT_LE(counts().registrations, before.registrations + 1);
}

TEST_P(ObservedDriver, GathersInFewLaunchesOrNotAtAll) {
  const Address memory = chunk();
  std::vector<Copy> pieces;
  pieces.reserve(1000);
  for (std::size_t index = 0; index < 1000; ++index)
    pieces.push_back({memory + 1_MiB + index, memory + index, 1});
  const bool can_load = std::getenv("CUDA_DISABLE_PTX_JIT") == nullptr;
  const std::size_t before = counts().kernels;
  EXPECT_FALSE(driver_->gather(stream(), std::array{Copy{memory + 1_MiB, memory, 1, 1000, 2, 2}}));
  EXPECT_EQ(driver_->gather(stream(), pieces), can_load);
  EXPECT_EQ(driver_->gather(stream(), pieces), can_load);
  EXPECT_EQ(counts().kernels - before, can_load ? 12U : 0U);
  if (can_load) {
    EXPECT_EQ(run_again("CUDA_DISABLE_PTX_JIT=1").status, 0);
  }
}

TEST_P(ObservedDriver, PeersReachEachOthersChunks) {
  const auto peer = second_device();
  const Address there = chunk_of(peer, 2_MiB).range.address;
  const Address here = chunk();
  put(here, {6, 0});
  ASSERT_TRUE(peer->peers()->connect(*driver_));
  const std::size_t before = counts().peer_copies;
  driver_->peers()->copy_with_peer(stream(), {there, here, 1}, *peer, *driver_);
  EXPECT_EQ(counts().peer_copies, before + 1);
  ASSERT_TRUE(driver_->gather(stream(), std::array{Copy{here + 1, there, 1}}));
  EXPECT_EQ(get(here, 2), (Bytes{6, 6}));
}

PLIMSOLL_RUN_ON(ObservedDriver, std::vector<std::string>{"cuda_stand_in"});

}  // namespace
}  // namespace plimsoll::test

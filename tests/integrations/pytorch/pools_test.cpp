#include <latch>
#include <random>
#include <thread>

#include "fixture.hpp"

namespace plimsoll::test {
namespace {

/// Sends every stream's requests to a pool while it lives, and keeps the pool until releasePool.
class PoolRecording {
 public:
  explicit PoolRecording(c10::MempoolId_t id) : id_{std::move(id)} {
    caching::beginAllocateToPool(0, id_, [](cudaStream_t /*stream*/) { return true; });
  }
  PoolRecording(const PoolRecording&) = delete;
  PoolRecording& operator=(const PoolRecording&) = delete;
  ~PoolRecording() { caching::endAllocateToPool(0, id_); }

 private:
  c10::MempoolId_t id_;
};

/// Makes the calls that at::cuda::CUDAGraph does, in its order.
class TorchGraph {
 public:
  template <class Work>
  TorchGraph(c10::MempoolId_t pool, CUDAStream stream, Work work) : pool_{std::move(pool)} {
    const c10::cuda::CUDAStreamGuard guard{stream};
    const PoolRecording recording{pool_};
    EXPECT_EQ(cuda_.begin_capture(stream.stream(), capture_mode_global), 0);
    work();
    cu::Handle graph = nullptr;
    EXPECT_EQ(cuda_.end_capture(stream.stream(), &graph), 0);
    EXPECT_EQ(cuda_.instantiate(&executable_, graph, 0), 0);
    cuda_.destroy_graph(graph);
  }
  TorchGraph(const TorchGraph&) = delete;
  TorchGraph& operator=(const TorchGraph&) = delete;
  ~TorchGraph() {
    caching::releasePool(0, pool_);
    cuda_.destroy_executable(executable_);
  }

  void replay(CUDAStream stream) const { EXPECT_EQ(cuda_.launch(executable_, stream.stream()), 0); }

 private:
  CudaExtras cuda_;
  c10::MempoolId_t pool_;
  cu::Handle executable_ = nullptr;
};

/// An allocator of the program's, of which a pool calls only two functions.
class OwnAllocator final : public caching::CUDAAllocator {
 public:
  void* raw_alloc(std::size_t bytes) override {
    void* pointer = nullptr;
    if (bytes > 32_MiB || cudaMalloc(&pointer, bytes) != cudaSuccess) return nullptr;
    segments[pointer] = bytes;
    return pointer;
  }
  void raw_delete(void* pointer) override {
    EXPECT_EQ(segments.erase(pointer), 1U);
    EXPECT_EQ(cudaFree(pointer), cudaSuccess);
  }

  std::map<void*, std::size_t> segments;

  // The interface demands the rest.
  c10::DataPtr allocate(std::size_t) override { return {}; }
  void copy_data(void*, const void*, std::size_t) const override {}
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override {}
  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr&, CUDAStream) override {}
  caching::DeviceStats getDeviceStats(c10::DeviceIndex) override { return {}; }
  void resetAccumulatedStats(c10::DeviceIndex) override {}
  void resetPeakStats(c10::DeviceIndex) override {}
  void* raw_alloc_with_stream(std::size_t, cudaStream_t) override { return nullptr; }
  void init(int) override {}
  double getMemoryFraction(c10::DeviceIndex) override { return 1; }
  void setMemoryFraction(double, c10::DeviceIndex) override {}
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(c10::DeviceIndex) override { return {}; }
  void enable(bool) override {}
  bool isEnabled() const override { return true; }
  void cacheInfo(c10::DeviceIndex, std::size_t*) override {}
  void* getBaseAllocation(void*, std::size_t*) override { return nullptr; }
  caching::SnapshotInfo snapshot(c10::MempoolId_t, bool) override { return {}; }
  void beginAllocateToPool(c10::DeviceIndex, c10::MempoolId_t, std::function<bool(cudaStream_t)>) override {}
  void endAllocateToPool(c10::DeviceIndex, c10::MempoolId_t) override {}
  void releasePool(c10::DeviceIndex, c10::MempoolId_t) override {}
  caching::ShareableHandle shareIpcHandle(void*) override { return {}; }
  std::shared_ptr<void> getIpcDevPtr(std::string) override { return {}; }
  void recordHistory(bool, caching::CreateContextFn, std::size_t, caching::RecordContext, bool,
                     const std::vector<std::string>&) override {}
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver) override {}
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker) override {}
  void enablePeerAccess(c10::DeviceIndex, c10::DeviceIndex) override {}
  cudaError_t memcpyAsync(void*, int, const void*, int, std::size_t, cudaStream_t, bool) override {
    return {};
  }
  std::shared_ptr<caching::AllocatorState> getCheckpointState(c10::DeviceIndex, c10::MempoolId_t) override {
    return {};
  }
  caching::CheckpointDelta setCheckpointPoolState(c10::DeviceIndex,
                                                  std::shared_ptr<caching::AllocatorState>) override {
    return {};
  }
  std::string name() override { return "own"; }
};

/// Makes the calls that at::cuda::MemPool does.
class TorchMemPool {
 public:
  explicit TorchMemPool(const std::shared_ptr<OwnAllocator>& allocator = nullptr) {
    caching::createOrIncrefPool(0, id, allocator);
  }
  TorchMemPool(const TorchMemPool&) = delete;
  TorchMemPool& operator=(const TorchMemPool&) = delete;
  ~TorchMemPool() {
    caching::releasePool(0, id);
    caching::emptyCache(id);
  }

  [[nodiscard]] c10::DataPtr allocate(std::size_t bytes) const {
    const PoolRecording recording{id};
    caching::releasePool(0, id);
    return caching::get()->allocate(bytes);
  }

  static inline c10::CaptureId_t count = 1000;
  const c10::MempoolId_t id{0, ++count};
};

TEST_F(PyTorchAllocator, APoolTakesSegmentsFromItsOwnAllocatorAndReturnsThem) {
  const auto own = std::make_shared<OwnAllocator>();
  c10::DataPtr survivor;
  {
    const TorchMemPool pool{own};
    const auto first = pool.allocate(2_MiB);
    const auto second = pool.allocate(2_MiB);
    survivor = pool.allocate(1000);
    write(second, 2_MiB, c10::cuda::getDefaultCUDAStream());
    EXPECT_THAT(own->segments, ::testing::UnorderedElementsAre(std::pair{first.get(), 20_MiB},
                                                               std::pair{survivor.get(), 2_MiB}));
    EXPECT_EQ(caching::getBaseAllocation(second.get(), nullptr), first.get());
    EXPECT_EQ(device().statistics().held_bytes, 0U);
    EXPECT_EQ(caching::getDeviceStats(0).reserved_bytes[0].current, 22_MiB);
    EXPECT_THROW(std::ignore = pool.allocate(40_MiB), c10::OutOfMemoryError);
  }
  EXPECT_EQ(own->segments.size(), 1U);
  survivor.clear();
  caching::emptyCache();
  EXPECT_TRUE(own->segments.empty());
}

TEST_F(PyTorchAllocator, OnlyAPoolThatOffersItServesAShortage) {
  const TorchMemPool pool;
  const void* const address = pool.allocate(40_MiB).get();
  EXPECT_THROW(written(30_MiB), c10::OutOfMemoryError);
  caching::setUseOnOOM(0, pool.id, true);
  EXPECT_NE(written(10_MiB).get(), address);
  EXPECT_EQ(written(30_MiB).get(), address);
  EXPECT_THROW(written(30_MiB, c10::cuda::getStreamFromPool()), c10::OutOfMemoryError);
}

TEST_F(PyTorchAllocator, APoolThatDoesNotSplitHasOneBlockInEachSegment) {
  const TorchMemPool pool;
  caching::setNoSplit(0, pool.id);
  const void* const address = pool.allocate(16_MiB).get();
  const auto first = pool.allocate(4_MiB);
  const auto second = pool.allocate(4_MiB);
  EXPECT_EQ(first.get(), address);
  const auto segments = caching::snapshot(pool.id).segments;
  ASSERT_EQ(segments.size(), 2U);
  for (const auto& segment : segments) EXPECT_EQ(segment.blocks.size(), 1U);
}

TEST_F(PyTorchAllocator, TrackersHearOfEachSegmentOfAPool) {
  // A tracker cannot be removed.
  static std::map<std::size_t, c10::MempoolId_t> registered;
  caching::attachAllocatorTraceTracker([](const caching::TraceEntry& entry) {
    if (entry.action_ == caching::TraceEntry::SEGMENT_ALLOC) registered[entry.addr_] = entry.mempool_;
    if (entry.action_ == caching::TraceEntry::SEGMENT_FREE) registered.erase(entry.addr_);
  });
  {
    const TorchMemPool pool;
    const std::array blocks{pool.allocate(4_MiB), written(4_MiB), pool.allocate(1000)};
    EXPECT_EQ(registered.size(), 2U);
    for (const auto& segment : caching::snapshot(pool.id).segments) {
      EXPECT_EQ(registered[segment.address], pool.id);
      EXPECT_EQ(segment.registration_counter, segment.is_large ? 0 : 1);
    }
  }
  EXPECT_TRUE(registered.empty());
}

TEST_F(PyTorchAllocator, LabelsShareNoSegmentOfAPool) {
  const TorchMemPool pool;
  const auto plain = pool.allocate(1000);
  plimsoll_torch_use_label("cache");
  const auto named = pool.allocate(1000);
  plimsoll_torch_use_label(nullptr);
  EXPECT_EQ(held_by("cache"), 2_MiB);
  EXPECT_EQ(held_by("pytorch pools"), 2_MiB);
}

TEST_F(PyTorchAllocator, AGraphKeepsItsMemoryUntilItsLastReplayEnds) {
  const CUDAStream stream = c10::cuda::getStreamFromPool();
  written(budget_bytes, stream);
  {
    const TorchGraph graph{{1, 0}, stream, [&] { written(40_MiB, stream); }};
    caching::emptyCache();
    EXPECT_THROW(written(40_MiB), c10::OutOfMemoryError);
    graph.replay(c10::cuda::getStreamFromPool());
  }
  written(budget_bytes);
}

TEST_F(PyTorchAllocator, GraphsShareAPoolAndAResultOutlivesThem) {
  const CUDAStream stream = c10::cuda::getStreamFromPool();
  c10::DataPtr result;
  {
    const TorchGraph first{{0, 1}, stream, [&] { written(40_MiB, stream); }};
    const TorchGraph second{{0, 1}, stream, [&] {
                              written(40_MiB, stream);
                              result = written(1000, stream, 5);
                            }};
    EXPECT_EQ(caching::getPoolUseCount(0, {0, 1}), 2);
    second.replay(stream);
  }
  EXPECT_EQ(device().statistics().live_bytes, 2_MiB);
  c10::cuda::device_synchronize();
  EXPECT_EQ(*static_cast<const char*>(result.get()), 5);
}

TEST_F(PyTorchAllocator, NothingThatHappensMeanwhileRuinsACapture) {
  const CUDAStream stream = c10::cuda::getStreamFromPool();
  CUstream external = nullptr;
  ASSERT_EQ(cudaStreamCreateWithPriority(&external, 1, 0), cudaSuccess);
  auto orphan = written(2_MiB, c10::cuda::getStreamFromExternal(external, 0));
  auto older = written(2_MiB, stream);
  auto borrowed = written(2_MiB);
  std::optional<TorchGraph> dropped;
  dropped.emplace(c10::MempoolId_t{2, 0}, stream, [&] { written(2_MiB, stream); });
  const TorchGraph graph{{3, 0}, stream, [&] {
                           caching::recordStream(borrowed, stream);
                           for (c10::DataPtr* block : {&orphan, &older, &borrowed}) block->clear();
                           dropped.reset();
                           std::jthread{[] { caching::emptyCache(); }}.join();
                           const c10::cuda::CUDAStreamGuard elsewhere{c10::cuda::getDefaultCUDAStream()};
                           caching::emptyCache();
                           EXPECT_THROW(written(budget_bytes + 1, stream), c10::OutOfMemoryError);
                           written(budget_bytes - 8_MiB, stream);
                           written(2_MiB, stream);
                           EXPECT_EQ(allocated_bytes(), 0U);
                         }};
  cuStreamDestroy(external);
}

TEST_F(PyTorchAllocator, AShortageInACaptureSparesWhatWasDroppedInIt) {
  const CUDAStream stream = c10::cuda::getStreamFromPool();
  auto input = written(40_MiB);
  const void* address = input.get();
  {
    const TorchGraph graph{{6, 0}, stream, [&] {
                             caching::recordStream(input, stream);
                             input.clear();
                             EXPECT_THROW(written(40_MiB, stream), c10::OutOfMemoryError);
                           }};
  }
  c10::cuda::device_synchronize();
  EXPECT_EQ(written(40_MiB).get(), address);
}

TEST_F(PyTorchAllocator, MemoryStillGoesBackAfterAFailedCapture) {
  const CUDAStream stream = c10::cuda::getStreamFromPool();
  std::optional<TorchGraph> dropped;
  dropped.emplace(c10::MempoolId_t{4, 0}, stream, [&] { written(40_MiB, stream); });
  constexpr c10::MempoolId_t failed{5, 0};
  {
    // PyTorch 2.11 throws before it ends the recording.
    const c10::cuda::CUDAStreamGuard guard{stream};
    caching::beginAllocateToPool(0, failed, [](cudaStream_t /*stream*/) { return false; });
    const CudaExtras cuda;
    ASSERT_EQ(cuda.begin_capture(stream.stream(), capture_mode_global), 0);
    dropped.reset();
    EXPECT_NE(cudaDeviceSynchronize(), cudaSuccess);
    cu::Handle graph = nullptr;
    EXPECT_NE(cuda.end_capture(stream.stream(), &graph), 0);
  }
  EXPECT_NO_THROW(written(budget_bytes));
  caching::endAllocateToPool(0, failed);
  caching::releasePool(0, failed);
}

TEST_F(PyTorchAllocator, AReleasedPoolGoesBackWhileARecordedStreamIsBusy) {
  constexpr c10::MempoolId_t pool{0, 4};
  const CUDAStream user = c10::cuda::getStreamFromPool();
  {
    const PoolRecording recording{pool};
    const auto block = caching::get()->allocate(40_MiB);
    caching::recordStream(block, user);
    write(block, 40_MiB, user);
  }
  caching::releasePool(0, pool);
  EXPECT_EQ(device().statistics().live_bytes, 0U);
  written(budget_bytes);
}

TEST_F(PyTorchAllocator, AThreadEndsItsOwnRecordingOfASharedPool) {
  constexpr c10::MempoolId_t pool{0, 5};
  const auto begin = [&] {
    caching::beginAllocateToPool(0, pool, [thread = std::this_thread::get_id()](cudaStream_t /*stream*/) {
      return thread == std::this_thread::get_id();
    });
  };
  const auto end = [&] {
    caching::endAllocateToPool(0, pool);
    caching::releasePool(0, pool);
  };
  std::latch has_begun{1};
  std::latch has_ended{1};
  begin();
  const std::jthread later{[&] {
    begin();
    has_begun.count_down();
    has_ended.wait();
    const auto block = written(1_MiB);
    EXPECT_TRUE(caching::checkPoolLiveAllocations(0, pool, {block.get()}));
    end();
  }};
  has_begun.wait();
  end();
  has_ended.count_down();
}

TEST_F(PyTorchAllocator, ACheckpointBringsBackTheBlocksOfItsMoment) {
  constexpr c10::MempoolId_t pool{0, 2};
  std::unordered_set<void*> earlier;
  std::shared_ptr<caching::AllocatorState> state;
  void* later = nullptr;
  {
    const PoolRecording recording{pool};
    written(20_MiB);
    const std::array blocks{written(5_MiB), written(1000), written(6_MiB), written(7_MiB)};
    for (const auto& block : blocks) earlier.insert(block.get());
    state = caching::getCheckpointState(0, pool);
  }
  {
    const PoolRecording recording{pool};
    later = written(20_MiB).release_context();
  }
  EXPECT_FALSE(caching::checkPoolLiveAllocations(0, pool, earlier));
  const auto delta = caching::setCheckpointPoolState(0, state);
  EXPECT_THAT(delta.ptrs_freed, ::testing::ElementsAre(later));
  EXPECT_TRUE(caching::checkPoolLiveAllocations(0, pool, earlier));
  EXPECT_EQ(allocated_bytes(), 18_MiB + 1024);
  caching::releasePool(0, pool);
  caching::releasePool(0, pool);
  EXPECT_THROW(caching::setCheckpointPoolState(0, state), c10::Error);
}

TEST_F(PyTorchAllocator, RandomPoolBlocksNeitherOverlapNorRace) {
  device().set_budget(1_GiB);
  constexpr c10::MempoolId_t pool{0, 3};
  const std::array streams{c10::cuda::getStreamFromPool(), c10::cuda::getStreamFromPool()};
  std::mt19937 random{1};
  std::array<std::pair<c10::DataPtr, std::size_t>, 12> slots;
  {
    const PoolRecording recording{pool};
    for (int round = 0; round < 400; ++round) {
      auto& [block, bytes] = slots.at(random() % slots.size());
      bytes = 1 + (random() % (random() % 2 == 0 ? 300_KiB : 3_MiB));
      const CUDAStream home = streams.at(random() % 2);
      block = written(bytes, home);
      if (const CUDAStream user = streams.at(random() % 2); user != home && random() % 2 == 0) {
        ASSERT_EQ(cuStreamSynchronize(home.stream()), CUDA_SUCCESS);
        caching::recordStream(block, user);
        write(block, bytes, user);
      }
      simulated(0).advance(random(), random() % 2);

      std::map<std::size_t, std::size_t> expected;
      for (const auto& [live, size] : slots) {
        if (live) expected[reinterpret_cast<std::size_t>(live.get())] = size;
      }
      std::map<std::size_t, std::size_t> shown;
      for (const auto& segment : caching::snapshot(pool).segments) {
        std::size_t address = segment.address;
        for (const auto& part : segment.blocks) {
          ASSERT_LE(part.size, segment.address + segment.total_size - address);
          if (part.allocated) shown[address] = part.requested_size;
          address += part.size;
        }
      }
      ASSERT_EQ(shown, expected);
      ASSERT_EQ(shown.size(), caching::getDeviceStats(0).allocation[0].current);
    }
  }
  EXPECT_LT(device().statistics().live_bytes, 128_MiB);
  caching::releasePool(0, pool);
}

}  // namespace
}  // namespace plimsoll::test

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

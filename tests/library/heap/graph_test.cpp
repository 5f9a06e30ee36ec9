#include "common/cuda_extras.hpp"
#include "common/rig.hpp"
#include "library/driver/owned_stream.hpp"

namespace plimsoll::test {
namespace {

/// Captures in the strictest mode, and owns the executable graph.
class Graph {
 public:
  template <class Body>
  Graph(const Stream& stream, Body body) {
    EXPECT_EQ(cuda_.begin_capture(stream.native(), capture_mode_global), cu::success);
    EXPECT_NO_THROW(body());
    cu::Handle graph = nullptr;
    if (cuda_.end_capture(stream.native(), &graph) != cu::success) return;
    EXPECT_EQ(cuda_.instantiate(&executable_, graph, 0), cu::success);
    cuda_.destroy_graph(graph);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    if (is_valid()) cuda_.destroy_executable(executable_);
  }

  [[nodiscard]] bool is_valid() const { return executable_ != nullptr; }
  void launch(const Stream& stream) const {
    ASSERT_TRUE(is_valid());
    ASSERT_EQ(cuda_.launch(executable_, stream.native()), cu::success);
  }

 private:
  CudaExtras cuda_;
  cu::Handle executable_ = nullptr;
};

class Graphs : public Rig {
 protected:
  void SetUp() override {
    Rig::SetUp();
    if (IsSkipped()) return;
    native_.emplace(*driver_);
    const CudaExtras cuda;
    cu::Handle context = nullptr;
    reinterpret_cast<cu::Result (*)(cu::Handle*, cu::Device)>(
        dlsym(cuda.library, "cuDevicePrimaryCtxRetain"))(&context, 0);
    cuda.context_set(context);
  }

  void TearDown() override {
    if (driver_) CudaExtras{}.context_set(nullptr);
    Rig::TearDown();
  }

  [[nodiscard]] Stream stream_of(const Device& device) const {
    return GetParam().ends_with("raw") ? device.raw_stream(native_.value().get()) : device.make_stream();
  }

  void scribble(const Device& device, const Stream& stream, std::size_t bytes) {
    Array<char> temporary{device, bytes, stream};
    write(stream, temporary.data(), 64_KiB, 0x66);
  }

  static bool gives_all_back(const Device& device) {
    return eventually([&] {
      device.trim({.wait = true});
      return device.statistics().held_bytes == 0;
    });
  }

 private:
  std::optional<detail::OwnedStream> native_;
};

TEST_P(Graphs, ReplaysNeverTouchLaterBlocksAndTheMemoryReturns) {
  const Device device = open(64_MiB);
  const Stream stream = stream_of(device);
  {
    const Graph graph{stream, [&] {
                        for (const std::size_t bytes : {16_MiB, 16_MiB, 64_KiB})
                          scribble(device, stream, bytes);
                      }};
    EXPECT_EQ(device.statistics().graph_bytes, 16_MiB + 64_KiB);
    EXPECT_FALSE(device.would_fit(64_MiB));
    device.trim({.wait = true});

    std::array canaries{Array<char>{device, 16_MiB, stream}, Array<char>{device, 64_KiB, stream}};
    for (auto& canary : canaries) write(stream, canary.data(), canary.size(), 1);
    const std::size_t held_bytes = device.statistics().held_bytes;
    for (int round = 0; round < 1000; ++round) graph.launch(stream);
    for (auto& canary : canaries) EXPECT_TRUE(holds(stream, canary.data(), canary.size(), 1));
    EXPECT_EQ(device.statistics().held_bytes, held_bytes);
  }
  EXPECT_TRUE(gives_all_back(device));
}

TEST_P(Graphs, AGraphOutlivesASleepOfTheWholeDevice) {
  if (!driver_->info().maps_pages) GTEST_SKIP() << "only mapped pages sleep";
  const Device device = open(64_MiB);
  const Stream stream = stream_of(device);
  Array<char> result{device, 4_MiB, stream, {.label = "weights"}};
  const Graph graph{stream, [&] {
                      Array<char> temporary{device, 8_MiB, stream};
                      write(stream, temporary.data(), 8_MiB, 5);
                      stream.copy(result.data(), temporary.data(), 4_MiB);
                      if (GetParam().ends_with("raw")) return;
                      EXPECT_THAT([&] { device.sleep(); },
                                  throws_error(ErrorCode::invalid_argument, "capture"));
                    }};
  device.sleep({.label = "weights"});
  EXPECT_EQ(device.statistics().graph_bytes, 8_MiB);
  device.sleep();
  EXPECT_EQ(device.statistics().held_bytes, 0U);
  device.wake({.label = "weights"});
  EXPECT_EQ(device.statistics().graph_bytes, 8_MiB);
  graph.launch(stream);
  EXPECT_TRUE(holds(stream, result.data(), 4_MiB, 5));
}

TEST_P(Graphs, ACaptureThatFailsHalfwayGivesItsMemoryBack) {
  const Device device = open(64_MiB);
  const Stream stream = stream_of(device);
  const Graph graph{stream, [&] {
                      scribble(device, stream, 16_MiB);
                      const Array<char> pending{device, 32_MiB, stream};
                      EXPECT_THROW(driver_->synchronize(stream.native()), Error);
                      EXPECT_THAT([&] { std::ignore = device.allocate(1, stream); },
                                  throws_error(ErrorCode::driver_failure, "capture has failed"));
                    }};
  EXPECT_FALSE(graph.is_valid());
  EXPECT_TRUE(gives_all_back(device));
}

TEST_P(Graphs, AQueuedLaunchKeepsTheMemoryOfADestroyedGraph) {
  const Device device = open(64_MiB);
  const Stream stream = stream_of(device);
  std::optional<Graph> graph{std::in_place, stream, [&] { scribble(device, stream, 16_MiB); }};
  graph->launch(stream);
  stream.synchronize();
  Gate gate{stream};
  graph->launch(stream);
  graph.reset();
  EXPECT_EQ(device.trim(), 0U);
  EXPECT_EQ(device.statistics().graph_bytes, 16_MiB);
  gate.open();
  stream.synchronize();
  EXPECT_TRUE(gives_all_back(device));
}

TEST_P(Graphs, BlocksThatCrossTheCapturesBoundaryStayWithTheGraph) {
  const Device device = open(64_MiB);
  const Stream stream = stream_of(device);
  Array<char> input{device, 8_MiB, stream};
  Array<char> declared{device, 8_MiB, stream};
  Array<char> output;
  Array<char> survivor;
  {
    const Graph graph{stream, [&] {
                        write(stream, input.data(), 8_MiB, 1);
                        input.reset();
                        declared.declare_use(stream);
                        output = {device, 8_MiB, stream};
                        survivor = {device, 8_MiB, stream};
                        write(stream, survivor.data(), 8_MiB, 2);
                      }};
    graph.launch(stream);
    declared.reset();
    output.reset();
    stream.synchronize();
    EXPECT_EQ(device.statistics().graph_bytes, 24_MiB);
  }
  EXPECT_TRUE(eventually([&] { return device.statistics().graph_bytes == 0; }));
  device.trim({.wait = true});
  EXPECT_TRUE(holds(stream, survivor.data(), 8_MiB, 2));
  survivor.reset();
  EXPECT_TRUE(gives_all_back(device));
}

TEST_P(Graphs, BranchesOfOneCaptureDoNotShareTemporaries) {
  const Device device = open(64_MiB);
  const Stream stream = stream_of(device);
  const Stream side = device.make_stream();
  {
    const Graph graph{stream, [&] {
                        side.wait_for(stream);
                        scribble(device, stream, 8_MiB);
                        scribble(device, side, 8_MiB);
                        stream.wait_for(side);
                      }};
    graph.launch(stream);
    stream.synchronize();
    EXPECT_EQ(device.statistics().graph_bytes, 16_MiB);
  }
  EXPECT_TRUE(gives_all_back(device));
}

TEST_P(Graphs, GraphsShareAPoolAndTheStreamsCache) {
  const Device device = open(32_MiB);
  const Stream stream = stream_of(device);
  scribble(device, stream, 32_MiB);
  const GraphPool pool;
  std::array<std::optional<Graph>, 2> graphs;
  for (auto& graph : graphs) {
    const auto attachment = pool.attach(stream);
    graph.emplace(stream, [&] { scribble(device, stream, 32_MiB); }).launch(stream);
  }
  stream.synchronize();
  graphs[0].reset();
  EXPECT_EQ(device.trim({.wait = true}), 0U);
  graphs[1].reset();
  EXPECT_TRUE(gives_all_back(device));
}

TEST_P(Graphs, APoolServesSideStreamsAndOnlyWhileAttached) {
  const Device device = open(64_MiB);
  const Stream stream = stream_of(device);
  const Stream side = device.make_stream();
  const auto on_side = [&] {
    side.wait_for(stream);
    scribble(device, side, 8_MiB);
    stream.wait_for(side);
  };
  const GraphPool pool;
  {
    std::array<std::optional<Graph>, 3> graphs;
    {
      const auto attachment = pool.attach(stream);
      graphs[0].emplace(stream, on_side);
      graphs[1].emplace(stream, on_side);
      EXPECT_EQ(device.statistics().graph_bytes, 8_MiB);
    }
    graphs[2].emplace(stream, on_side);
    EXPECT_EQ(device.statistics().graph_bytes, 16_MiB);
  }
  EXPECT_TRUE(gives_all_back(device));
}

TEST_P(Graphs, AFreeInALaterCaptureStillFollowsTheStreamsRealWork) {
  const Device device = open(64_MiB);
  const Stream stream = stream_of(device);
  const Array<char> known{device, 1, stream};
  const GraphPool pool;
  const auto attachment = pool.attach(stream);
  Array<char> block;
  std::optional<Graph> first{std::in_place, stream, [&] { block = {device, 8_MiB, stream}; }};
  Gate gate{stream};
  write(stream, block.data(), 8_MiB, 1);
  std::optional<Graph> second{std::in_place, stream, [&] { block.reset(); }};
  first.reset();
  second.reset();
  EXPECT_TRUE(eventually([&] { return device.statistics().graph_bytes == 0; }));
  EXPECT_EQ(device.trim(), 0U);
  gate.open();
  stream.synchronize();
  EXPECT_EQ(device.trim(), 8_MiB);
}

TEST_P(Graphs, OtherWorkOnTheHeapDoesNotRuinACapture) {
  const Device device = open(128_MiB);
  const Stream stream = stream_of(device);
  const Stream other = device.make_stream();
  scribble(device, stream, 32_MiB);
  {
    const Graph graph{stream, [&] {
                        scribble(device, stream, 1_MiB);
                        std::async(std::launch::async, [&] {
                          scribble(device, other, 48_MiB);
                          other.synchronize();
                          EXPECT_GT(device.statistics().held_bytes, 0U);
                          device.trim({.wait = true});
                        }).get();
                        EXPECT_THROW(std::ignore = device.allocate(1_GiB, stream), OutOfMemory);
                      }};
    EXPECT_TRUE(graph.is_valid());
  }
  EXPECT_TRUE(gives_all_back(device));
}

TEST_P(Graphs, ACapturedTaskRunsAtEveryLaunch) {
  const Stream stream = stream_of(open());
  std::atomic<int> runs{0};
  const Graph graph{stream, [&] { stream.enqueue([&] { ++runs; }); }};
  for (int round = 0; round < 3; ++round) graph.launch(stream);
  stream.synchronize();
  EXPECT_EQ(runs, 3);
}

TEST_P(Graphs, CaptureStagedCopiesAndFills) {
  const Device device = open();
  const Stream stream = stream_of(device);
  Array<int> block{device, 3_MiB, stream};
  std::vector<int> source(block.size());
  std::vector<int> result(block.size());
  const Graph graph{stream, [&] {
                      stream.copy(block.data(), source.data(), 12_MiB);
                      stream.fill(block.data() + 1, 0x01020304, 5000);
                      stream.copy(result.data(), block.data(), 12_MiB);
                    }};
  for (const int value : {1, 2}) {
    std::ranges::fill(source, value);
    stream.fill(block.data(), 0x05060708, 5000);  // It must not take the memory of the graph's own pattern.
    graph.launch(stream);
    stream.synchronize();
    EXPECT_THAT((std::array{result[0], result[1], result[5000], result.back()}),
                testing::ElementsAre(value, 0x01020304, 0x01020304, value));
  }
}

PLIMSOLL_RUN_ON(Graphs, std::vector<std::string>{"cuda", "cuda_raw"});

}  // namespace
}  // namespace plimsoll::test

// Plimsoll on the traces, through libplimsoll.so and with default settings. PLIMSOLL_DEVICE selects the
// device.

#include <plimsoll/cuda.hpp>

#include "cuda_streams.hpp"
#include "plimsoll_heap.hpp"

namespace {

namespace pl = plimsoll;

using bench::Heap;
using bench::OwnStreams;

class RawStreams : public Heap {
 public:
  explicit RawStreams(const bench::Setup& setup) : Heap{setup}, streams_{setup.stream_count} {}
  void* allocate(std::size_t bytes, std::size_t stream) {
    return allocate_on(bytes, pl::cuda::raw(device_, streams_[stream]));
  }
  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t stream) {
    device_.deallocate(pointer, pl::cuda::raw(device_, streams_[stream]));
  }

 private:
  bench::CudaStreams streams_;
};

class Labelled {
 public:
  explicit Labelled(const bench::Setup& setup) : heap_{setup} {}
  void* allocate(std::size_t bytes, std::size_t stream) {
    static constexpr std::array<std::string_view, 4> labels{"activations", "weights", "optimizer state",
                                                            "halo"};
    return heap_.allocate(bytes, stream, labels[count_++ % labels.size()]);
  }
  void deallocate(void* pointer, std::size_t bytes, std::size_t stream) {
    heap_.deallocate(pointer, bytes, stream);
  }
  [[nodiscard]] std::optional<std::size_t> peak_held_bytes() const { return heap_.peak_held_bytes(); }

 private:
  OwnStreams heap_;
  std::size_t count_ = 0;
};

/// Of each of eight passes, under 1.05 times the live bytes, or a little over the least budget if that is
/// more.
std::vector<std::uint64_t> mapping_calls_by_pass(const bench::Workload& workload, double least) {
  bench::Player<OwnStreams> player{workload, std::max(1.05, least + 0.03)};
  std::vector<std::uint64_t> calls(8);
  std::ranges::generate(calls, [&] {
    const std::uint64_t before = player.allocator().mapping_calls();
    player.must_pass();
    return player.allocator().mapping_calls() - before;
  });
  return calls;
}

bench::Json measure(const bench::Workload& workload) {
  bench::Json result = bench::measure_all<OwnStreams>(workload);
  result["mapping_calls"] = mapping_calls_by_pass(workload, result["least"]);
  result["labelled_warm_ns"] = bench::measure_warm<Labelled>(workload)["warm_ns"];
  if (pl::Device::open().info().name.starts_with("cuda")) {
    result["raw_warm_ns"] = bench::measure_warm<RawStreams>(workload)["warm_ns"];
  }
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  return bench::main(argc, argv,
                     [](std::span<char*> paths) { return bench::for_each_trace(paths, measure); });
}

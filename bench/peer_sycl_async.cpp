// Warm replay of traces on DPC++'s async_malloc, with an in-order queue of the default GPU for each stream.

#include <sycl/ext/oneapi/experimental/async_alloc/async_alloc.hpp>
#include <sycl/sycl.hpp>

#include "harness.hpp"

namespace {

namespace experimental = sycl::ext::oneapi::experimental;

class AsyncMalloc {
 public:
  explicit AsyncMalloc(const bench::Setup& setup) {
    while (queues_.size() < setup.stream_count) {
      queues_.emplace_back(sycl::gpu_selector_v, sycl::property::queue::in_order{});
    }
  }
  void* allocate(std::size_t bytes, std::size_t stream) {
    return experimental::async_malloc(queues_[stream], sycl::usm::alloc::device, bytes);
  }
  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t stream) {
    experimental::async_free(queues_[stream], pointer);
  }
  static std::optional<std::size_t> peak_held_bytes() { return std::nullopt; }

 private:
  std::vector<sycl::queue> queues_;
};

}  // namespace

int main(int argc, char** argv) {
  return bench::main(argc, argv, [](std::span<char*> paths) {
    // Each try takes seconds, which evens out other work on the machine.
    return bench::for_each_trace(
        paths, [](const bench::Workload& workload) { return bench::measure_warm<AsyncMalloc>(workload, 1); });
  });
}

// Warm replay of traces: Plimsoll against sycl::malloc_device on sycl:0, and against oneAPI UMF's disjoint
// pool on the host.

#include <umf/pools/pool_disjoint.h>
#include <umf/providers/provider_os_memory.h>

#include <plimsoll/sycl.hpp>

#include "harness.hpp"

namespace {

namespace pl = plimsoll;
using namespace pl::literals;

pl::Device sycl_device() { return pl::Device::open("sycl:0"); }
pl::Device host_device() { return pl::Device::open("host"); }

template <pl::Device (*Open)()>
class Heap {
 public:
  explicit Heap(const bench::Setup& setup) : streams_(setup.stream_count) {
    std::ranges::generate(streams_, [&] { return device_.make_stream(); });
    device_.reset_peaks();
  }
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap() { device_.trim({.wait = true}); }

  void* allocate(std::size_t bytes, std::size_t stream) { return device_.allocate(bytes, streams_[stream]); }
  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t stream) {
    device_.deallocate(pointer, streams_[stream]);
  }
  [[nodiscard]] std::optional<std::size_t> peak_held_bytes() const {
    return device_.statistics().peak_held_bytes;
  }

 private:
  pl::Device device_ = Open();
  std::vector<pl::Stream> streams_;
};

class MallocDevice {
 public:
  explicit MallocDevice(const bench::Setup& /*setup*/) {}
  void* allocate(std::size_t bytes, std::size_t /*stream*/) { return sycl::malloc_device(bytes, queue_); }
  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t /*stream*/) {
    sycl::free(pointer, queue_);
  }
  static std::optional<std::size_t> peak_held_bytes() { return std::nullopt; }

 private:
  sycl::queue queue_ = pl::queue_of(sycl_device().default_stream());
};

void check(umf_result_t result) {
  if (result != UMF_RESULT_SUCCESS) throw std::runtime_error{"UMF failed with " + std::to_string(result)};
}

/// Owns the handle that `create` puts into its last argument.
template <class Object, class Create, class... Args>
std::shared_ptr<Object> make_umf(umf_result_t (*destroy)(Object*), Create create, Args... args) {
  Object* object = nullptr;
  check(create(args..., &object));
  return {object, destroy};
}

class DisjointPool {
 public:
  explicit DisjointPool(const bench::Setup& /*setup*/) {
    const auto system = make_umf(umfOsMemoryProviderParamsDestroy, umfOsMemoryProviderParamsCreate);
    provider_ =
        make_umf(umfMemoryProviderDestroy, umfMemoryProviderCreate, umfOsMemoryProviderOps(), system.get());
    const auto tuning = make_umf(umfDisjointPoolParamsDestroy, umfDisjointPoolParamsCreate);
    check(umfDisjointPoolParamsSetMaxPoolableSize(tuning.get(), 2_GiB));
    check(umfDisjointPoolParamsSetCapacity(tuning.get(), 4096));
    pool_ = make_umf(umfPoolDestroy, umfPoolCreate, umfDisjointPoolOps(), provider_.get(), tuning.get(),
                     umf_pool_create_flags_t{});
  }
  void* allocate(std::size_t bytes, std::size_t /*stream*/) { return umfPoolMalloc(pool_.get(), bytes); }
  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t /*stream*/) {
    umfPoolFree(pool_.get(), pointer);
  }
  static std::optional<std::size_t> peak_held_bytes() { return std::nullopt; }

 private:
  std::shared_ptr<umf_memory_provider_t> provider_;
  std::shared_ptr<umf_memory_pool_t> pool_;
};

/// Halves all sizes until the trace needs at most half the device and respects its cap. Returns the divisor.
std::size_t shrink_to_fit(bench::Workload& workload, const pl::DeviceInfo& device) {
  std::size_t largest = 0;
  for (const auto& step : workload.steps) largest = std::max(largest, step.bytes);
  const std::size_t cap = device.largest_block_bytes != 0 ? device.largest_block_bytes : device.total_bytes;
  std::size_t divisor = 1;
  while (workload.peak_live_bytes / divisor > device.total_bytes / 2 || largest / divisor > cap) divisor *= 2;
  for (auto& step : workload.steps) step.bytes = (step.bytes + divisor - 1) / divisor;
  workload.peak_live_bytes /= divisor;
  return divisor;
}

template <pl::Device (*Open)(), class Peer>
bench::Json compare(bench::Workload workload) {
  const std::size_t divisor = shrink_to_fit(workload, Open().info());
  return {{"device", Open().info().product},
          {"divisor", divisor},
          {"plimsoll_ns", bench::measure_warm<Heap<Open>>(workload)["warm_ns"]},
          {"peer_ns", bench::measure_warm<Peer>(workload)["warm_ns"]}};
}

bench::Json measure(const bench::Workload& workload) {
  return {{"sycl", compare<sycl_device, MallocDevice>(workload)},
          {"host", compare<host_device, DisjointPool>(workload)}};
}

}  // namespace

int main(int argc, char** argv) {
  return bench::main(argc, argv,
                     [](std::span<char*> paths) { return bench::for_each_trace(paths, measure); });
}

// cudaMallocAsync, from a pool that never gives memory back.

#include <cstdint>
#include <limits>

#include "cuda_streams.hpp"
#include "harness.hpp"

namespace {

class DriverPool {
 public:
  explicit DriverPool(const bench::Setup& setup) : streams_{setup.stream_count} {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, 0};
    properties.maxSize = setup.budget_bytes.value_or(0);
    bench::check(cudaMemPoolCreate(&pool_, &properties));
    std::uint64_t threshold = std::numeric_limits<std::uint64_t>::max();
    bench::check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &threshold));
  }
  DriverPool(const DriverPool&) = delete;
  DriverPool& operator=(const DriverPool&) = delete;
  ~DriverPool() {
    cudaDeviceSynchronize();
    cudaMemPoolDestroy(pool_);
  }

  void* allocate(std::size_t bytes, std::size_t stream) {
    void* pointer = nullptr;
    return cudaMallocFromPoolAsync(&pointer, bytes, pool_, streams_[stream]) == cudaSuccess ? pointer
                                                                                            : nullptr;
  }
  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t stream) {
    bench::check(cudaFreeAsync(pointer, streams_[stream]));
  }

  std::optional<std::size_t> peak_held_bytes() {
    std::uint64_t bytes = 0;
    bench::check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemHigh, &bytes));
    return bytes;
  }

 private:
  bench::CudaStreams streams_;
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) { return bench::peer_main<DriverPool>(argc, argv); }

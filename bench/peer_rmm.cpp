// RMM's pool, taken whole at the start, which is when it is tightest and fastest.

#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>

#include "cuda_streams.hpp"
#include "harness.hpp"

namespace {

class RmmPool {
 public:
  explicit RmmPool(const bench::Setup& setup)
      : streams_{setup.stream_count},
        pool_bytes_{setup.budget_bytes.value_or(2 * setup.peak_live_bytes) / 256 * 256},
        pool_{&upstream_, pool_bytes_, pool_bytes_} {}

  void* allocate(std::size_t bytes, std::size_t stream) {
    try {
      return pool_.allocate(bytes, streams_[stream]);
    } catch (const rmm::bad_alloc&) {
      return nullptr;
    }
  }
  void deallocate(void* pointer, std::size_t bytes, std::size_t stream) {
    pool_.deallocate(pointer, bytes, streams_[stream]);
  }

  /// It holds what it was given, so the figure would say nothing.
  static std::optional<std::size_t> peak_held_bytes() { return std::nullopt; }

 private:
  bench::CudaStreams streams_;
  std::size_t pool_bytes_;
  rmm::mr::cuda_memory_resource upstream_;
  rmm::mr::pool_memory_resource<rmm::mr::cuda_memory_resource> pool_;
};

}  // namespace

int main(int argc, char** argv) { return bench::peer_main<RmmPool>(argc, argv); }

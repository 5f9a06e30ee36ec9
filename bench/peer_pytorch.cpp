// PyTorch's caching allocator, called from C++. PYTORCH_ALLOC_CONF selects expandable segments.

#include <c10/cuda/CUDACachingAllocator.h>

#include "cuda_streams.hpp"
#include "harness.hpp"

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

class PyTorch {
 public:
  explicit PyTorch(const bench::Setup& setup) : streams_{setup.stream_count}, allocator_{*caching::get()} {
    allocator_.init(1);
    std::size_t free = 0;
    std::size_t total = 0;
    bench::check(cudaMemGetInfo(&free, &total));
    allocator_.setMemoryFraction(
        static_cast<double>(setup.budget_bytes.value_or(total)) / static_cast<double>(total), 0);
    allocator_.resetPeakStats(0);
  }
  PyTorch(const PyTorch&) = delete;
  PyTorch& operator=(const PyTorch&) = delete;
  ~PyTorch() { caching::emptyCache(); }

  void* allocate(std::size_t bytes, std::size_t stream) {
    try {
      return allocator_.raw_alloc_with_stream(bytes, streams_[stream]);
    } catch (const c10::OutOfMemoryError&) {
      return nullptr;
    }
  }
  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t /*stream*/) {
    allocator_.raw_delete(pointer);
  }

  std::optional<std::size_t> peak_held_bytes() { return allocator_.getDeviceStats(0).reserved_bytes[0].peak; }

 private:
  bench::CudaStreams streams_;
  caching::CUDAAllocator& allocator_;
};

}  // namespace

int main(int argc, char** argv) { return bench::peer_main<PyTorch>(argc, argv); }

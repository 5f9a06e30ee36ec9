#include "library/math/cuda/kernel_tools.hpp"

namespace plimsoll::detail::kernels {
namespace {

/// A single block writes the scan result. Several add to one that has been cleared.
__global__ void check_scan_kernel(Check check, int lanes) {
  __shared__ ScanResult found;
  if (threadIdx.x == 0) found = {};
  __syncthreads();
  const ScanResult own = scan_share(check, {thread_number(), thread_count(), lanes, false});
  if (own.flaw != 0) atomicMax(&found.flaw, own.flaw);
  if (own.fingerprint != 0) atomicAdd(&found.fingerprint, own.fingerprint);
  __syncthreads();
  if (threadIdx.x != 0) return;
  if (gridDim.x == 1) {
    *check.scan_result = found;
  } else if (is_stopped(&found)) {
    atomicMax(&check.scan_result->flaw, found.flaw);
    atomicAdd(&check.scan_result->fingerprint, found.fingerprint);
  }
}

struct HostWords {
  __device__ static std::uint64_t load(const volatile std::uint64_t& word) {
    const std::uint64_t value = word;
    __threadfence_system();
    return value;
  }
  __device__ static void store(volatile std::uint64_t& word, std::uint64_t value) {
    __threadfence_system();
    word = value;
  }
};

__global__ void check_conclude_kernel(Check check) {
  conclude_share<HostWords>(check, {thread_number(), thread_count(), 1, false});
}

}  // namespace

void scan(cudaStream_t stream, const Check& check) {
  const int lanes = threads_for_rows(check.a.nonzeros / 8, check.a.rows, warp_threads);
  const unsigned blocks = std::min(blocks_for(check.work(), 4 * block_threads), 4096U);
  if (blocks != 1) cudaMemsetAsync(check.scan_result, 0, sizeof(ScanResult), stream);
  check_scan_kernel<<<blocks, block_threads, 0, stream>>>(check, lanes);
}

void conclude(cudaStream_t stream, const Check& check) {
  // It has work only after a flaw, so a small grid is best.
  const unsigned blocks = std::min(blocks_for(check.output.lines * check.output.line_words, 1 << 16), 128U);
  check_conclude_kernel<<<blocks, block_threads, 0, stream>>>(check);
}

}  // namespace plimsoll::detail::kernels

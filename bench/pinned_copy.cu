// Prints the best rates of a copy from pinned memory to the device and of one back, in bytes per second.

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {

constexpr std::size_t copy_bytes = std::size_t{256} << 20U;

double best_rate(void* to, const void* from) {
  double best = 0;
  for (int turn = 0; turn < 5; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    cudaMemcpy(to, from, copy_bytes, cudaMemcpyDefault);
    cudaDeviceSynchronize();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, copy_bytes / seconds.count());
  }
  return best;
}

}  // namespace

int main() {
  void* host = nullptr;
  void* device = nullptr;
  if (cudaMallocHost(&host, copy_bytes) == cudaSuccess && cudaMalloc(&device, copy_bytes) == cudaSuccess) {
    const double to_device = best_rate(device, host);
    std::printf("%.0f %.0f\n", to_device, best_rate(host, device));
  }
  if (cudaPeekAtLastError() == cudaSuccess) return 0;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(cudaGetLastError()));
  return 1;
}

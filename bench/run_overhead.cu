// Prints the nanoseconds that an empty launch takes in a loop that the host bounds. bench/run_overhead.py
// runs it with and without `plimsoll run`.

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

__global__ void empty_kernel() {}

int main() {
  constexpr int launches = 20'000;
  std::array<double, 11> rounds{};
  for (double& launch_ns : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (int count = 0; count < launches; ++count) empty_kernel<<<1, 1>>>();
    const cudaError_t error = cudaDeviceSynchronize();
    if (error != cudaSuccess || cudaPeekAtLastError() != cudaSuccess) {
      std::fprintf(stderr, "%s\n", cudaGetErrorString(cudaGetLastError()));
      return 1;
    }
    launch_ns =
        std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / launches;
  }
  std::sort(rounds.begin(), rounds.end());
  std::printf("%.1f\n", rounds[rounds.size() / 2]);
}

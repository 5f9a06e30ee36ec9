// Prints the nanoseconds of one round of a loop that allocates tens of megabytes around a short kernel.
// bench/run_budget.py runs it alone, under `plimsoll run --budget` and with `--heap`.

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

/// One word in each of the block's megabytes.
__global__ void touch(unsigned* block, unsigned round) { block[std::size_t{threadIdx.x} << 18U] = round; }

int main() {
  constexpr unsigned rounds = 400;
  std::array<double, 7> passes{};
  for (double& round_ns : passes) {
    const auto start = std::chrono::steady_clock::now();
    for (unsigned round = 0; round < rounds; ++round) {
      const unsigned mebibytes = 16 + (round * 7 % 65);
      unsigned* block = nullptr;
      if (cudaMalloc(&block, std::size_t{mebibytes} << 20U) != cudaSuccess) break;
      touch<<<1, mebibytes>>>(block, round);
      cudaFree(block);
    }
    if (cudaDeviceSynchronize() != cudaSuccess || cudaPeekAtLastError() != cudaSuccess) {
      std::fprintf(stderr, "%s\n", cudaGetErrorString(cudaGetLastError()));
      return 1;
    }
    round_ns =
        std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / rounds;
  }
  std::sort(passes.begin(), passes.end());
  std::printf("%.1f\n", passes[passes.size() / 2]);
}

// A program with the static runtime, which only a real driver can serve: run_cuda_runtime SCENARIO

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(1);
}

__global__ void idle() {}

__global__ void await_flag(const volatile int* flag) {
  while (*flag == 0) {
  }
}

/// As the driver's program does.
void totals() {
  void* small = nullptr;
  void* large = nullptr;
  void* later = nullptr;
  check(cudaMalloc(&small, 2 * mebibyte));
  check(cudaMalloc(&large, 6 * mebibyte));
  std::vector<unsigned char> values(mebibyte, 3);
  check(cudaMemcpy(small, values.data(), mebibyte, cudaMemcpyHostToDevice));
  check(cudaMemcpy(large, small, mebibyte / 2, cudaMemcpyDeviceToDevice));
  for (int count = 0; count < 10; ++count) idle<<<1, 1>>>();
  values.assign(mebibyte / 4, 0);
  check(cudaMemcpy(values.data(), large, values.size(), cudaMemcpyDefault));
  check(cudaFree(small));
  check(cudaMalloc(&later, 4 * mebibyte));
  check(cudaFree(later));
  check(cudaFree(large));
  std::printf("%d\n", std::accumulate(values.begin(), values.end(), 0));
}

void spinning() {
  int* flag = nullptr;
  check(cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocMapped));
  *flag = 0;
  idle<<<1, 1>>>();  // A first launch may load code, and wait for the device.
  await_flag<<<1, 1>>>(flag);
  for (int count = 0; count < 100; ++count) idle<<<1, 1>>>();
  *static_cast<volatile int*>(flag) = 1;
  check(cudaDeviceSynchronize());
}

void reset() {
  for (const int launches : {300, 310}) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream));
    for (int count = 0; count < launches; ++count) idle<<<1, 1, 0, stream>>>();
    check(cudaDeviceReset());
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view name = count == 2 ? arguments[1] : "";
  if (name == "totals") {
    totals();
  } else if (name == "spinning") {
    spinning();
  } else if (name == "reset") {
    reset();
  } else {
    return 2;
  }
  check(cudaGetLastError());
}

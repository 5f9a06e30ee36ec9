#include <thrust/device_vector.h>

#include "stream_kernel.hpp"

namespace bench {
namespace {

constexpr unsigned threads = 256;

__global__ void increment(uint4* words) {
  uint4& word = words[std::size_t{blockIdx.x} * threads + threadIdx.x];
  word = {word.x + 1, word.y + 1, word.z + 1, word.w + 1};
}

__global__ void nothing() {}

}  // namespace

cudaError_t increment_all(void* memory, std::size_t bytes, cudaStream_t stream) {
  increment<<<static_cast<unsigned>(bytes / sizeof(uint4) / threads), threads, 0, stream>>>(
      static_cast<uint4*>(memory));
  return cudaGetLastError();
}

cudaError_t launch_nothing(cudaStream_t stream) {
  nothing<<<1, 1, 0, stream>>>();
  return cudaGetLastError();
}

std::shared_ptr<void> make_device_vector(const std::vector<float>& values) {
  const auto vector = std::make_shared<thrust::device_vector<float>>(values);
  return {vector, vector->data().get()};
}

}  // namespace bench

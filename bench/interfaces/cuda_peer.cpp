#include <cuda_runtime_api.h>

#include <stdexcept>

#include "race.hpp"

BenchPeer bench::cuda_peer(const plimsoll::Stream& stream) {
  static cudaStream_t native = nullptr;
  static constexpr auto check = [](cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
  };
  native = static_cast<cudaStream_t>(stream.native());
  check(cudaSetDevice(std::stoi(stream.device().info().name.substr(sizeof "cuda"))));
  return {"cudaMallocAsync",
          [](std::size_t bytes) {
            void* pointer = nullptr;
            check(cudaMallocAsync(&pointer, bytes, native));
            return pointer;
          },
          [](void* pointer) { check(cudaFreeAsync(pointer, native)); },
          "cudaMemcpyAsync",
          [](void* to, const void* from, std::size_t bytes) {
            check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native));
            check(cudaStreamSynchronize(native));
          },
          "cudaMemsetAsync",
          [](void* to, std::size_t bytes) {
            check(cudaMemsetAsync(to, 1, bytes, native));
            check(cudaStreamSynchronize(native));
          }};
}

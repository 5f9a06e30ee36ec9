#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <vector>

namespace bench {

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error{cudaGetErrorString(result)};
}

class CudaStreams {
 public:
  explicit CudaStreams(std::size_t count) : streams_(count) {
    for (cudaStream_t& stream : streams_) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  }
  CudaStreams(const CudaStreams&) = delete;
  CudaStreams& operator=(const CudaStreams&) = delete;
  ~CudaStreams() {
    cudaDeviceSynchronize();
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
  }

  cudaStream_t operator[](std::size_t index) const noexcept { return streams_[index]; }

 private:
  std::vector<cudaStream_t> streams_;
};

}  // namespace bench

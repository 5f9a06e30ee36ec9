#pragma once

#include <driver_types.h>

#include <cstddef>
#include <memory>
#include <vector>

namespace bench {

/// Reads and writes each word once. `bytes` is a multiple of 4096.
cudaError_t increment_all(void* memory, std::size_t bytes, cudaStream_t stream);

cudaError_t launch_nothing(cudaStream_t stream);
/// Owns a thrust::device_vector, and points to its data.
std::shared_ptr<void> make_device_vector(const std::vector<float>& values);

}  // namespace bench

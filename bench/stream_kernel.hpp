#pragma once

#include <driver_types.h>

#include <cstddef>

namespace bench {

/// Reads and writes each word once. `bytes` is a multiple of 4096.
cudaError_t increment_all(void* memory, std::size_t bytes, cudaStream_t stream);

}  // namespace bench

#pragma once

#include <c10/cuda/CUDAFunctions.h>

// c10 exports it for ATen, which these tests do without, and no header has it.
namespace c10::cuda::_internal {
C10_CUDA_API void setHasPrimaryContext(bool (*query)(DeviceIndex));  // NOLINT(readability-identifier-naming)
}

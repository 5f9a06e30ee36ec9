#pragma once

#include "library/driver/cuda/cuda_api.hpp"

namespace plimsoll::detail {

/// Makes the table's events leave graph captures alone, as CUDA's do.
///
/// ROCm remembers on which stream an event was last recorded. In release 6.3, hipEventQuery and
/// hipEventSynchronize ruin a capture that this stream has begun since, and hipStreamWaitEvent fails. Any
/// thread may begin a capture at any time, so to ask the stream first would not be enough.
void adapt_hip_events(CudaFunctions& api);

}  // namespace plimsoll::detail

#pragma once

#include <driver_types.h>

#include <plimsoll/plimsoll.hpp>

// Stream 0 means the legacy or the per-thread stream, depending on how the caller was compiled. The
// namespace keeps both meanings apart in a program that mixes them.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define PLIMSOLL_CUDA_STREAM_MODE per_thread_mode
#define PLIMSOLL_CUDA_STREAM_ZERO cudaStreamPerThread
#else
#define PLIMSOLL_CUDA_STREAM_MODE legacy_mode
#define PLIMSOLL_CUDA_STREAM_ZERO cudaStreamLegacy
#endif

namespace plimsoll::cuda {

inline cudaStream_t native(const Stream& stream) noexcept {
  return static_cast<cudaStream_t>(stream.native());
}

inline namespace PLIMSOLL_CUDA_STREAM_MODE {

/// See Device::wrap_stream. `stream` must outlive every copy of the result.
inline Stream wrap(const Device& device, cudaStream_t stream) {
  return device.wrap_stream(stream != nullptr ? stream : PLIMSOLL_CUDA_STREAM_ZERO);
}

/// See Device::raw_stream. Cheap enough to call for every allocation.
inline Stream raw(const Device& device, cudaStream_t stream) {
  return device.raw_stream(stream != nullptr ? stream : PLIMSOLL_CUDA_STREAM_ZERO);
}

}  // namespace PLIMSOLL_CUDA_STREAM_MODE
}  // namespace plimsoll::cuda

#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <plimsoll/plimsoll.hpp>

// Stream 0 means the null or the per-thread stream, depending on how the caller was compiled. The namespace
// keeps both meanings apart in a program that mixes them.
#ifdef HIP_API_PER_THREAD_DEFAULT_STREAM
#define PLIMSOLL_HIP_STREAM_MODE per_thread_mode
#define PLIMSOLL_HIP_STREAM_ZERO hipStreamPerThread
#else
#define PLIMSOLL_HIP_STREAM_MODE legacy_mode
#define PLIMSOLL_HIP_STREAM_ZERO nullptr
#endif

namespace plimsoll::hip {

/// Use this, not a cast: Stream::native gives 1 for the null stream, which older releases of HIP do not know.
inline hipStream_t native(const Stream& stream) noexcept {
  return reinterpret_cast<std::uintptr_t>(stream.native()) == 1 ? nullptr
                                                                : static_cast<hipStream_t>(stream.native());
}

inline namespace PLIMSOLL_HIP_STREAM_MODE {

/// See Device::wrap_stream. `stream` must outlive every copy of the result.
inline Stream wrap(const Device& device, hipStream_t stream) {
  return device.wrap_stream(stream != nullptr ? stream : PLIMSOLL_HIP_STREAM_ZERO);
}

/// See Device::raw_stream. Releases without hipStreamGetId cannot tell a stream from a dead one with the same
/// handle, so there memory that is freed on it is reused only once its work has finished.
inline Stream raw(const Device& device, hipStream_t stream) {
  return device.raw_stream(stream != nullptr ? stream : PLIMSOLL_HIP_STREAM_ZERO);
}

}  // namespace PLIMSOLL_HIP_STREAM_MODE
}  // namespace plimsoll::hip

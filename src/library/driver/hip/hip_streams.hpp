#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "library/driver/hip/hip_library.hpp"

namespace plimsoll::detail {

/// What HIP's streams lack against CUDA's: an end that does not wait, and in older releases an id.
/// Thread-safe.
class HipStreams {
 public:
  static HipStreams& get();

  cu::Result create(cu::Handle* stream, unsigned flags);
  /// hipStreamDestroy may wait for queued work, so a busy stream is put aside until a later call.
  cu::Result destroy(cu::Handle stream);
  /// A stream keeps its id until each adoption has been released.
  void adopt(cu::Handle stream);
  void release(cu::Handle stream) noexcept;
  /// A default stream is that of the current device.
  cu::Result identify(cu::Handle stream, std::uint64_t* id);

 private:
  struct StreamRecord {
    std::uint64_t id = 0;
    std::size_t use_count = 0;
  };

  /// Needs the lock.
  void destroy_drained();

  const HipLibrary& hip_ = HipLibrary::get();
  std::mutex mutex_;
  std::map<cu::Handle, StreamRecord> known_;
  std::vector<cu::Handle> retired_;
};

}  // namespace plimsoll::detail

#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "library/device/queued_work.hpp"

namespace plimsoll::detail {

/// Bounds the unfinished submissions of one stream. A limit that the program has set is exact. The default
/// one gives way when the stream stands still, as its work may be waiting for the program. It is thread-safe.
class Backlog {
 public:
  void set_limit(std::size_t submissions);
  /// Waits until there is room for `submissions`, and counts them. The caller then makes them.
  void pace(DeviceCore& device, NativeStream stream, std::size_t submissions);

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Records a fence after each half of the limit and then waits for the one before, so the device has work
  /// left while the host sleeps.
  void keep_to(std::size_t limit, Driver& driver, NativeStream stream, std::size_t submissions, Lock& lock);
  void keep_to_default(DeviceCore& device, NativeStream stream, std::size_t submissions, Lock& lock);

  std::mutex mutex_;
  std::optional<std::size_t> limit_;
  /// It counts the submissions since the last fence.
  std::size_t count_ = 0;
  std::shared_ptr<const Fence> fence_;
  QueuedWork work_{QueuedWork::Order::one_stream};
};

}  // namespace plimsoll::detail

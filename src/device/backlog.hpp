#pragma once

#include <memory>
#include <mutex>

#include "driver/driver.hpp"

namespace plimsoll::detail {

/// Bounds the unfinished submissions of one stream. It records a fence after each half of the limit and then
/// waits for the one before, so the device has work left while the host sleeps. Thread-safe.
class Backlog {
 public:
  void set_limit(std::size_t submissions);
  /// Comes before the submissions that it counts.
  void pace(Driver& driver, NativeStream stream, std::size_t submissions);

 private:
  std::mutex mutex_;
  std::size_t limit_ = 2048;
  /// Since `fence_`.
  std::size_t count_ = 0;
  std::shared_ptr<const Fence> fence_;
};

}  // namespace plimsoll::detail

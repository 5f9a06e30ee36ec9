#pragma once

#include <mutex>
#include <set>
#include <utility>

namespace plimsoll::detail {

/// Holds the user events of OpenCL with which Plimsoll holds queues back while a task runs. A runtime may
/// wait for all its queues as it shuts down, so an exiting process makes those that are left fail. It is
/// thread-safe.
class PendingUserEvents {
 public:
  void add(void* event) {
    const std::lock_guard lock{mutex_};
    events_.insert(event);
  }

  /// Returns true if it is the caller's turn to set the event's status.
  bool remove(void* event) {
    const std::lock_guard lock{mutex_};
    return events_.erase(event) != 0;
  }

  std::set<void*> remove_all() {
    const std::lock_guard lock{mutex_};
    return std::exchange(events_, {});
  }

 private:
  std::mutex mutex_;
  std::set<void*> events_;
};

}  // namespace plimsoll::detail

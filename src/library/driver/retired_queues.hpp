#pragma once

#include <mutex>
#include <vector>

#include "library/driver/command_groups.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

/// Holds the ends of queues that were given up and may still be working. Some runtimes block on releasing
/// such a queue, so its last reference waits here too. It is thread-safe.
class RetiredQueues {
 public:
  void add(Driver& driver, NativeStream stream, std::shared_ptr<void> queue) noexcept {
    attempt([&] {
      const auto end = driver.make_fence();
      record_soon(driver, *end, stream);
      const std::lock_guard lock{mutex_};
      std::erase_if(queues_, [](const auto& entry) { return entry.first->is_done(); });
      queues_.emplace_back(end, std::move(queue));
    });
  }

  void wait() const {
    std::unique_lock lock{mutex_};
    const auto queues = queues_;
    lock.unlock();
    for (const auto& [end, queue] : queues) end->wait();
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::pair<std::shared_ptr<const Fence>, std::shared_ptr<void>>> queues_;
};

}  // namespace plimsoll::detail

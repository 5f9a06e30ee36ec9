#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace plimsoll::detail {

/// Runs tasks in order on a worker thread, which starts with the first task. The worker keeps the queue
/// alive, so closing never waits.
class HostQueue : public std::enable_shared_from_this<HostQueue> {
 public:
  void push(std::function<void()> task);
  /// The worker ends after the last task.
  void close() noexcept;

  /// How many tasks were ever pushed.
  [[nodiscard]] std::uint64_t end() const;
  [[nodiscard]] bool has_reached(std::uint64_t position) const;
  void wait_for(std::uint64_t position) const;

 private:
  void work();

  mutable std::mutex mutex_;
  std::condition_variable pushed_;
  mutable std::condition_variable progressed_;
  std::deque<std::function<void()>> tasks_;
  std::uint64_t end_ = 0;
  std::uint64_t reached_ = 0;
  bool has_worker_ = false;
  bool closed_ = false;
};

}  // namespace plimsoll::detail

#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace plimsoll::detail {

/// Runs tasks in order on a worker thread, which starts with the first task. The worker keeps the queue
/// alive, so closing never waits. It is thread-safe.
class HostTaskQueue : public std::enable_shared_from_this<HostTaskQueue> {
 public:
  /// If this throws, `task` is unchanged.
  void push(std::function<void()>&& task);
  /// If the queue is idle, this runs `task` on the calling thread, as one of the queue's own. Otherwise it
  /// returns false. The task must neither throw nor wait.
  bool run_if_idle(const std::function<void()>& task) noexcept;
  /// The worker ends after the last task.
  void close() noexcept;

  /// Returns how many tasks were ever pushed, which is the position after the last.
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
  /// A caller of run_if_idle is running the current task, so the worker must not begin the next.
  bool is_lent_ = false;
  bool closed_ = false;
};

/// Runs `task`, which may block, after the earlier tasks of the same owner and stream. Each stream has a
/// queue of its own for as long as it has tasks, so one stream's wait never holds up another's. A forked
/// child starts with no tasks.
void run_for_stream(const void* owner, std::uint64_t stream_id, std::function<void()> task);

/// Waits until no task of `run_for_stream` is left, and returns false if that takes longer than `limit`.
/// Those tasks call the drivers, so an exiting process does this before the drivers shut down. The SYCL
/// module has its own copy of these queues, and delays the exit for them by itself.
bool finish_stream_tasks(std::chrono::milliseconds limit);

}  // namespace plimsoll::detail

#include "library/driver/host_task_queue.hpp"

#include <map>
#include <thread>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail {
namespace {

thread_local const HostTaskQueue* running_queue = nullptr;

/// The queues of `run_for_stream` that have unfinished tasks.
struct StreamQueues {
  using Key = std::pair<const void*, std::uint64_t>;

  /// It comes before the mutex of a queue.
  std::mutex mutex;
  std::condition_variable emptied;
  std::map<Key, std::shared_ptr<HostTaskQueue>> by_stream;
  /// A forked child can neither use nor destroy its parent's queues. This keeps them reachable.
  const StreamQueues* parents = nullptr;

  /// Removes the stream's queue if no more than `running_count` of its tasks are unfinished.
  void remove_if_idle(const Key& key, std::uint64_t running_count) {
    const auto& queue = by_stream.at(key);
    if (!queue->has_reached(queue->end() - running_count)) return;
    queue->close();
    by_stream.erase(key);
    if (by_stream.empty()) emptied.notify_all();
  }
};

StreamQueues& stream_queues() {
  static StreamQueues* current = nullptr;
  [[maybe_unused]] static const bool is_started = [] {
    current = new StreamQueues;
    os::on_fork(nullptr, nullptr, [] { current = new StreamQueues{.parents = current}; });
    return true;
  }();
  return *current;
}

}  // namespace

void HostTaskQueue::push(std::function<void()>&& task) {
  const std::lock_guard lock{mutex_};
  if (!has_worker_) {
    std::thread{[self = shared_from_this()] { self->work(); }}.detach();
    has_worker_ = true;
  }
  tasks_.push_back(std::move(task));
  ++end_;
  pushed_.notify_one();
}

bool HostTaskQueue::run_if_idle(const std::function<void()>& task) noexcept {
  std::unique_lock lock{mutex_};
  if (reached_ != end_) return false;
  ++end_;
  is_lent_ = true;
  lock.unlock();
  task();
  lock.lock();
  is_lent_ = false;
  ++reached_;
  progressed_.notify_all();
  if (!tasks_.empty()) pushed_.notify_one();
  return true;
}

void HostTaskQueue::close() noexcept {
  const std::lock_guard lock{mutex_};
  closed_ = true;
  pushed_.notify_one();
}

std::uint64_t HostTaskQueue::end() const {
  const std::lock_guard lock{mutex_};
  return end_;
}

bool HostTaskQueue::has_reached(std::uint64_t position) const {
  const std::lock_guard lock{mutex_};
  return reached_ >= position;
}

void HostTaskQueue::wait_for(std::uint64_t position) const {
  std::unique_lock lock{mutex_};
  if (running_queue == this && reached_ < position) {
    fail(ErrorCode::invalid_argument, "a task cannot wait for the stream that is running it");
  }
  progressed_.wait(lock, [&] { return reached_ >= position; });
}

void HostTaskQueue::work() {
  running_queue = this;
  std::unique_lock lock{mutex_};
  while (true) {
    pushed_.wait(lock, [&] { return tasks_.empty() ? closed_ : !is_lent_; });
    if (tasks_.empty()) return;
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    task = nullptr;  // What it captured may close this queue.
    lock.lock();
    ++reached_;
    progressed_.notify_all();
  }
}

void run_for_stream(const void* owner, std::uint64_t stream_id, std::function<void()> task) {
  StreamQueues& queues = stream_queues();
  const StreamQueues::Key key{owner, stream_id};
  // What the task captured may push more as it is destroyed, so that must happen outside the lock.
  std::function<void()> run_and_remove = [&queues, key, task = std::move(task)]() mutable {
    task();
    task = nullptr;
    const std::lock_guard lock{queues.mutex};
    queues.remove_if_idle(key, 1);
  };
  const std::lock_guard lock{queues.mutex};
  if (!queues.by_stream.contains(key)) queues.by_stream.emplace(key, std::make_shared<HostTaskQueue>());
  ScopeExit on_failure{[&] { queues.remove_if_idle(key, 0); }};
  queues.by_stream.at(key)->push(std::move(run_and_remove));
  on_failure.dismiss();
}

bool finish_stream_tasks(std::chrono::milliseconds limit) {
  StreamQueues& queues = stream_queues();
  std::unique_lock lock{queues.mutex};
  return queues.emptied.wait_for(lock, limit, [&] { return queues.by_stream.empty(); });
}

}  // namespace plimsoll::detail

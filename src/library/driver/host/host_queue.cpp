#include "library/driver/host/host_queue.hpp"

#include <thread>

#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

thread_local const HostQueue* running_queue = nullptr;

}  // namespace

void HostQueue::push(std::function<void()> task) {
  const std::lock_guard lock{mutex_};
  if (!has_worker_) {
    std::thread{[self = shared_from_this()] { self->work(); }}.detach();
    has_worker_ = true;
  }
  tasks_.push_back(std::move(task));
  ++end_;
  pushed_.notify_one();
}

void HostQueue::close() noexcept {
  const std::lock_guard lock{mutex_};
  closed_ = true;
  pushed_.notify_one();
}

std::uint64_t HostQueue::end() const {
  const std::lock_guard lock{mutex_};
  return end_;
}

bool HostQueue::has_reached(std::uint64_t position) const {
  const std::lock_guard lock{mutex_};
  return reached_ >= position;
}

void HostQueue::wait_for(std::uint64_t position) const {
  std::unique_lock lock{mutex_};
  if (running_queue == this && reached_ < position) {
    fail(ErrorCode::invalid_argument, "a task cannot wait for the stream that is running it");
  }
  progressed_.wait(lock, [&] { return reached_ >= position; });
}

void HostQueue::work() {
  running_queue = this;
  std::unique_lock lock{mutex_};
  while (true) {
    pushed_.wait(lock, [&] { return closed_ || !tasks_.empty(); });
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

}  // namespace plimsoll::detail

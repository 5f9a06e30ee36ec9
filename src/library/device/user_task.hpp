#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "library/driver/host_task_queue.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

/// Wraps a user's task, and marks the thread that runs or destroys it, where a wait could deadlock.
class UserTask {
 public:
  explicit UserTask(std::function<void()> run) noexcept : run_{std::move(run)} { ++count; }
  UserTask(const UserTask&) = delete;
  UserTask& operator=(const UserTask&) = delete;
  ~UserTask() {
    ++depth;
    run_ = nullptr;
    --depth;
    --count;
  }

  void operator()() const noexcept {
    ++depth;
    run_();
    --depth;
  }

  static bool is_on_this_thread() noexcept { return depth != 0; }
  static bool is_any_unfinished() noexcept { return count != 0; }

 private:
  static inline std::atomic<std::size_t> count{0};
  static inline thread_local unsigned depth = 0;
  std::function<void()> run_;
};

/// Runs `step` now or, inside a task, on another thread. A task may neither wait nor, on some drivers, call
/// them.
template <class Step>
void run_outside_tasks(Step step) {
  if (UserTask::is_on_this_thread()) {
    // Each step has a queue of its own, because one may wait for work that needs another.
    static std::atomic<std::uint64_t> step_count{0};
    attempt([&] { run_for_stream(&step_count, ++step_count, step); });
  } else {
    step();
  }
}

/// Owns an object whose destructor waits for devices.
template <class T>
std::shared_ptr<T> share_outside_tasks(T* object) {
  return {object, [](T* owned) { run_outside_tasks([owned] { delete owned; }); }};
}

}  // namespace plimsoll::detail

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace plimsoll::detail {

/// The threads that sleep until memory of one budget is freed. It is thread-safe.
class Waiters {
 public:
  /// Every free calls this, so it costs one load while nobody waits.
  void wake() noexcept {
    if (count_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      notify();
    }
  }

  void enter() noexcept { ++count_; }
  void leave() noexcept { --count_; }
  [[nodiscard]] std::uint64_t wake_count() const noexcept { return wake_count_; }

  /// Returns at once if there has been a wake since `seen_wakes` was read from wake_count.
  void sleep_until(std::chrono::steady_clock::time_point time, std::uint64_t seen_wakes) {
    std::unique_lock lock{mutex_};
    woken_.wait_until(lock, time, [&] { return wake_count_ != seen_wakes; });
  }

 private:
  [[gnu::noinline]] void notify() noexcept {
    const std::lock_guard lock{mutex_};
    ++wake_count_;
    woken_.notify_all();
  }

  /// It has its own cache line, because every free reads it.
  alignas(64) std::atomic<unsigned> count_{0};
  alignas(64) std::mutex mutex_;
  std::condition_variable woken_;
  std::atomic<std::uint64_t> wake_count_{0};
};

}  // namespace plimsoll::detail

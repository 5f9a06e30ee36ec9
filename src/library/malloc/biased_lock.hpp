#pragma once

#include "support/base/spin_lock.hpp"
#include "support/os/thread.hpp"

namespace plimsoll::detail {

/// This lock costs its first thread no atomic operation, until a second one comes. That one has the kernel
/// run the memory barrier that the first leaves out, and from then on both use a spin lock.
class BiasedLock {
 public:
  /// Succeeds only for that first thread, and calls nothing. unlock_cheaply or unlock undoes it.
  bool try_lock_cheaply() noexcept {
    const void* const self = os::thread_id();
    if (first_thread_.load(std::memory_order_relaxed) != self) [[unlikely]] {
      return false;
    }
    is_first_thread_inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (first_thread_.load(std::memory_order_relaxed) == self) [[likely]] {
      return true;
    }
    unlock_cheaply();
    return false;
  }
  void unlock_cheaply() noexcept { is_first_thread_inside_.store(false, std::memory_order_release); }

  void lock() noexcept {
    if (!try_lock_cheaply()) lock_slowly();
  }

  void unlock() noexcept {
    if (!holds_spin_lock_) {
      unlock_cheaply();
      return;
    }
    holds_spin_lock_ = false;
    spin_lock_.unlock();
  }

 private:
  [[gnu::noinline]] void lock_slowly() noexcept {
    spin_lock_.lock();
    if (!was_used_) {
      was_used_ = true;
      if (os::prepare_barriers()) first_thread_ = os::thread_id();
    } else if (first_thread_.load(std::memory_order_relaxed) != nullptr) {
      first_thread_ = nullptr;
      // Should a filter on system calls have come since, stores still land long before this sleep ends.
      if (!os::run_barrier_on_all_threads()) std::this_thread::sleep_for(std::chrono::milliseconds{20});
      while (is_first_thread_inside_.load(std::memory_order_acquire)) std::this_thread::yield();
    }
    holds_spin_lock_ = true;
  }

  std::atomic<const void*> first_thread_{nullptr};
  std::atomic<bool> is_first_thread_inside_{false};
  SpinLock spin_lock_;
  // The lock itself guards these.
  bool holds_spin_lock_ = false;
  bool was_used_ = false;
};

}  // namespace plimsoll::detail

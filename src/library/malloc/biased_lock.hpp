#pragma once

#include "support/base/spin_lock.hpp"

#include "support/os/thread.hpp"

namespace plimsoll::detail {

/// A lock that costs its first thread no atomic operation, until a second one comes. That one has the kernel
/// run the memory barrier that the first leaves out, and from then on both use a spin lock.
class BiasedLock {
 public:
  /// Succeeds only for the favoured thread, and calls nothing. unlock_cheaply or unlock undoes it.
  bool try_lock_cheaply() noexcept {
    const void* const self = os::thread_id();
    if (favourite_.load(std::memory_order_relaxed) != self) [[unlikely]] {
      return false;
    }
    is_favourite_inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (favourite_.load(std::memory_order_relaxed) == self) [[likely]] {
      return true;
    }
    unlock_cheaply();
    return false;
  }
  void unlock_cheaply() noexcept { is_favourite_inside_.store(false, std::memory_order_release); }

  void lock() noexcept {
    if (!try_lock_cheaply()) lock_fairly();
  }

  void unlock() noexcept {
    if (!is_held_fairly_) {
      unlock_cheaply();
      return;
    }
    is_held_fairly_ = false;
    fair_.unlock();
  }

 private:
  [[gnu::noinline]] void lock_fairly() noexcept {
    fair_.lock();
    if (!was_used_) {
      was_used_ = true;
      if (os::prepare_barriers()) favourite_ = os::thread_id();
    } else if (favourite_.load(std::memory_order_relaxed) != nullptr) {
      favourite_ = nullptr;
      // Should a filter on system calls have come since, stores still land long before this sleep ends.
      if (!os::run_barrier_on_all_threads()) std::this_thread::sleep_for(std::chrono::milliseconds{20});
      while (is_favourite_inside_.load(std::memory_order_acquire)) std::this_thread::yield();
    }
    is_held_fairly_ = true;
  }

  std::atomic<const void*> favourite_{nullptr};
  std::atomic<bool> is_favourite_inside_{false};
  SpinLock fair_;
  // The lock itself guards these.
  bool is_held_fairly_ = false;
  bool was_used_ = false;
};

}  // namespace plimsoll::detail

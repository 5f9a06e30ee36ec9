#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace plimsoll::detail {

/// A lock for the fast path: one atomic exchange to take it and a plain store to release it, where a
/// mutex needs two atomic operations. Waiters back off to sleeping, as a holder may be mapping pages.
class SpinLock {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      lock_contended();
    }
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void lock_contended() noexcept {
    constexpr unsigned spins = 256;
    constexpr unsigned yields = 64;
    for (unsigned round = 0;
         held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire); ++round) {
      if (round >= spins + yields) {
        std::this_thread::sleep_for(std::chrono::microseconds{50});
      } else if (round >= spins) {
        std::this_thread::yield();
      }
    }
  }

  std::atomic<bool> held_{false};
};

}  // namespace plimsoll::detail

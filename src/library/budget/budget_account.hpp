#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "library/budget/reclaimer.hpp"

namespace plimsoll::detail {

class Heap;

/// The physical bytes held against a budget. Memory is charged before it is taken from the driver and
/// refunded after it has gone back, so the budget holds at every instant.
class BudgetAccount {
 public:
  struct Balance {
    std::size_t budget_bytes = 0;
    std::size_t held_bytes = 0;
    std::size_t peak_held_bytes = 0;
  };

  /// The heaps that draw on the budget. They take turns off their fast paths, so that what one has found room
  /// for is still there when it charges, and so that one can release the free pages of another.
  struct Tenants {
    std::mutex mutex;
    std::vector<Heap*> heaps;
  };

  explicit BudgetAccount(std::size_t budget_bytes) noexcept : balance_{.budget_bytes = budget_bytes} {}

  [[nodiscard]] Tenants& tenants() noexcept { return tenants_; }
  /// Null until a buffer comes. It is set once.
  [[nodiscard]] Spiller* spiller() const {
    const std::lock_guard lock{mutex_};
    return spiller_.get();
  }
  void set_spiller(std::unique_ptr<Spiller> spiller) {
    const std::lock_guard lock{mutex_};
    spiller_ = std::move(spiller);
  }
  /// The program has set the budget. One from the environment is only a default.
  [[nodiscard]] bool is_chosen() const noexcept { return is_chosen_; }
  void note_chosen() noexcept { is_chosen_ = true; }

  [[nodiscard]] Balance balance() const {
    const std::lock_guard lock{mutex_};
    return balance_;
  }

  [[nodiscard]] bool try_charge(std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    if (bytes > balance_.budget_bytes - balance_.held_bytes) return false;
    balance_.held_bytes += bytes;
    return true;
  }

  void refund(std::size_t bytes) noexcept {
    const std::lock_guard lock{mutex_};
    balance_.held_bytes -= bytes;
  }

  [[nodiscard]] bool try_set_budget(std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    if (bytes < balance_.held_bytes) return false;
    balance_.budget_bytes = bytes;
    return true;
  }

  /// Called once a request has succeeded: a charge that was rolled back leaves no trace.
  void note_peak() {
    const std::lock_guard lock{mutex_};
    balance_.peak_held_bytes = std::max(balance_.peak_held_bytes, balance_.held_bytes);
  }

  void reset_peak() {
    const std::lock_guard lock{mutex_};
    balance_.peak_held_bytes = balance_.held_bytes;
  }

 private:
  mutable std::mutex mutex_;
  Balance balance_;
  Tenants tenants_;
  std::unique_ptr<Spiller> spiller_;
  std::atomic<bool> is_chosen_{false};
};

}  // namespace plimsoll::detail

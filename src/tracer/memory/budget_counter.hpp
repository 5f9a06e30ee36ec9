#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tracer/memory/total_budget.hpp"

namespace plimsoll::tracer {

/// Repeats a request after memory has been freed, and returns true once it is no longer refused.
using TryAgain = std::function<bool()>;

/// Counts what the process holds of one card's budget through all APIs, or of the host limit. Thread-safe.
class BudgetCounter {
 public:
  struct Refund {
    std::size_t bytes;
    void operator()(BudgetCounter* counter) const noexcept {
      counter->taken_bytes_ -= bytes;
      if (counter->total_) counter->total_->refund(bytes);
    }
  };
  /// A charge holds its bytes for as long as it lives: from before the driver is asked until it has freed.
  using Charge = std::unique_ptr<BudgetCounter, Refund>;

  /// Frees memory that the process holds and does not use, until `try_again` is true or there is no more.
  /// `bytes` is the size of the request.
  class Reclaimer {
   public:
    virtual bool reclaim(std::size_t bytes, const TryAgain& try_again) = 0;

   protected:
    Reclaimer() = default;
    ~Reclaimer() = default;
  };

  /// `card` is as in support/abi/card.hpp. The first call for a card fixes its budget, from the driver's own
  /// figures. One that cannot say what is free passes the total.
  static BudgetCounter& of_device(std::uint64_t device, const std::string& card, std::size_t total_bytes,
                                  std::size_t free_bytes);
  /// This is for a card that the program may never use, so it gives null unless the run has a budget. Only a
  /// budget of "free" asks for the free bytes, and is not fixed while they are unknown.
  static const BudgetCounter* of_card(const std::string& card, std::size_t total_bytes,
                                      const std::function<std::optional<std::size_t>()>& measure_free_bytes);
  /// The budget that a device has, or else would have with these figures.
  static std::optional<std::size_t> budget_of_device(std::uint64_t device, std::size_t total_bytes,
                                                     std::size_t free_bytes) noexcept;
  /// The one limit on all memory that has overflowed. Without --overflow it grants nothing.
  static BudgetCounter& of_host() noexcept;

  explicit BudgetCounter(std::optional<std::size_t> limit_bytes) noexcept
      : limit_bytes_{limit_bytes}, overflow_limit_bytes_{limit_bytes.value_or(SIZE_MAX)} {}

  BudgetCounter(const std::string& card, std::size_t total_bytes, std::size_t free_bytes);

  /// It is null unless the run has a --total-budget.
  [[nodiscard]] TotalBudget* total() const noexcept { return total_.get(); }
  /// Returns the lower of the two budgets, or nothing if the run sets none.
  [[nodiscard]] std::optional<std::size_t> limit_bytes() const noexcept { return limit_bytes_; }
  [[nodiscard]] bool could_ever_fit(std::size_t bytes) const noexcept {
    return bytes <= limit_bytes_.value_or(SIZE_MAX);
  }
  [[nodiscard]] std::size_t free_bytes() const noexcept;
  /// Returns what is left of the budget and of the card, less the driver's room.
  [[nodiscard]] std::size_t spare_bytes() const noexcept;
  /// Lowers a driver's answers to what the budget allows. Either may be null.
  void correct(std::size_t* free_bytes, std::size_t* total_bytes) const noexcept;

  /// Returns null if the bytes do not fit.
  [[nodiscard]] Charge charge(std::size_t bytes) noexcept;

  /// A card has one at most. It is never destroyed.
  void set_reclaimer(Reclaimer& reclaimer) noexcept { reclaimer_ = &reclaimer; }
  bool reclaim(std::size_t bytes, const TryAgain& try_again);

 private:
  [[nodiscard]] std::size_t limit_here() const noexcept;
  /// Returns what is left of `limit_bytes` in this process, and of the total budget.
  [[nodiscard]] std::size_t left_of(std::size_t limit_bytes) const noexcept;

  std::unique_ptr<TotalBudget> total_;
  std::optional<std::size_t> limit_bytes_;
  /// The limit that leaves the driver its room. Under --overflow it holds within a LeaveRoomToDriver.
  std::atomic<std::size_t> overflow_limit_bytes_;
  std::atomic<std::size_t> taken_bytes_{0};
  std::atomic<Reclaimer*> reclaimer_{nullptr};
};

/// While this lives, the thread's charges leave the last of the card to the driver, whose kernels cannot
/// overflow. Only a request that can get host memory does so. Any other may take that room, as it could
/// without the run.
class LeaveRoomToDriver {
 public:
  LeaveRoomToDriver() noexcept;
  LeaveRoomToDriver(const LeaveRoomToDriver&) = delete;
  LeaveRoomToDriver& operator=(const LeaveRoomToDriver&) = delete;
  ~LeaveRoomToDriver();

 private:
  bool did_before_;
};

}  // namespace plimsoll::tracer

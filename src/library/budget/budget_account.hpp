#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "library/budget/reclaimer.hpp"
#include "library/budget/waiters.hpp"
#include "library/diagnostics/labels.hpp"

namespace plimsoll::detail {

/// Counts the bytes that are held against one budget. Only a BudgetCharge changes the count.
///
/// It is thread-safe, and its lock comes after every other.
class BudgetAccount {
 public:
  struct Balance {
    std::size_t budget_bytes = 0;
    std::size_t held_bytes = 0;
    std::size_t peak_held_bytes = 0;
    /// This part of what is held is not in the pages of the account's heaps.
    std::size_t reserved_bytes = 0;
  };

  explicit BudgetAccount(std::size_t budget_bytes) noexcept : balance_{.budget_bytes = budget_bytes} {}

  [[nodiscard]] Balance balance() const;
  /// Returns what Plimsoll itself has taken from the driver, which leaves external charges out.
  [[nodiscard]] std::size_t physical_bytes() const;
  [[nodiscard]] std::map<LabelId, std::size_t> external_charges() const;

  /// It fails if more than `bytes` are held.
  [[nodiscard]] bool try_set_budget(std::size_t bytes);
  /// Tells whether the program has set the budget. One from the environment is only a default.
  [[nodiscard]] bool is_chosen() const noexcept { return is_chosen_; }
  void note_chosen() noexcept { is_chosen_ = true; }

  /// A request calls this once it has succeeded, so that a charge that was rolled back leaves no trace.
  void note_peak();
  void reset_peak();

  /// The reclaimer stays for as long as the account does.
  void add_reclaimer(std::shared_ptr<Reclaimer> reclaimer);
  [[nodiscard]] std::vector<Reclaimer*> reclaimers() const;
  /// Calls that function of each reclaimer. The caller holds no lock of a heap.
  void free_spare_blocks() const;
  [[nodiscard]] Waiters& waiters() noexcept { return waiters_; }

 private:
  friend class BudgetCharge;

  Waiters waiters_;
  mutable std::mutex mutex_;
  Balance balance_;
  std::map<LabelId, std::size_t> external_charges_;
  std::vector<std::shared_ptr<Reclaimer>> reclaimers_;
  std::atomic<bool> is_chosen_{false};
};

/// Bytes that count against a budget until they are refunded or the charge ends. Memory is charged before it
/// is taken from the driver and refunded after it has gone back, so the budget holds at every instant.
class BudgetCharge {
 public:
  enum class Purpose : std::uint8_t {
    /// The bytes are a heap's pages.
    pages,
    /// Plimsoll holds the bytes outside the account's heaps, as for an arena.
    reservation,
    /// Somebody else holds the bytes, as a vendor's library does.
    external,
  };

  /// It starts with no bytes. An external charge with a label is listed among the holders.
  BudgetCharge(BudgetAccount& account, Purpose purpose, LabelId label = 0) noexcept
      : account_{account}, purpose_{purpose}, label_{label} {}
  BudgetCharge(const BudgetCharge&) = delete;
  BudgetCharge& operator=(const BudgetCharge&) = delete;
  ~BudgetCharge() { refund(bytes_); }

  /// It fails, and changes nothing, if the budget lacks the room.
  [[nodiscard]] bool try_add(std::size_t bytes);
  void refund(std::size_t bytes) noexcept;

 private:
  BudgetAccount& account_;
  Purpose purpose_;
  LabelId label_;
  std::size_t bytes_ = 0;
};

}  // namespace plimsoll::detail

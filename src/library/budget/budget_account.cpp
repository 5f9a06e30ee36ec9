#include "library/budget/budget_account.hpp"

#include <algorithm>

namespace plimsoll::detail {

BudgetAccount::Balance BudgetAccount::balance() const {
  const std::lock_guard lock{mutex_};
  return balance_;
}

std::size_t BudgetAccount::physical_bytes() const {
  const std::lock_guard lock{mutex_};
  std::size_t bytes = balance_.held_bytes;
  for (const auto& [label, charged_bytes] : external_charges_) bytes -= charged_bytes;
  return bytes;
}

std::map<LabelId, std::size_t> BudgetAccount::external_charges() const {
  const std::lock_guard lock{mutex_};
  return external_charges_;
}

bool BudgetAccount::try_set_budget(std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  if (bytes < balance_.held_bytes) return false;
  balance_.budget_bytes = bytes;
  return true;
}

void BudgetAccount::note_peak() {
  const std::lock_guard lock{mutex_};
  balance_.peak_held_bytes = std::max(balance_.peak_held_bytes, balance_.held_bytes);
}

void BudgetAccount::reset_peak() {
  const std::lock_guard lock{mutex_};
  balance_.peak_held_bytes = balance_.held_bytes;
}

void BudgetAccount::add_reclaimer(std::shared_ptr<Reclaimer> reclaimer) {
  const std::lock_guard lock{mutex_};
  reclaimers_.push_back(std::move(reclaimer));
}

std::vector<Reclaimer*> BudgetAccount::reclaimers() const {
  const std::lock_guard lock{mutex_};
  std::vector<Reclaimer*> all(reclaimers_.size());
  std::ranges::transform(reclaimers_, all.begin(), &std::shared_ptr<Reclaimer>::get);
  return all;
}

void BudgetAccount::free_spare_blocks() const {
  for (Reclaimer* reclaimer : reclaimers()) reclaimer->free_spare_blocks();
}

bool BudgetCharge::try_add(std::size_t bytes) {
  const std::lock_guard lock{account_.mutex_};
  BudgetAccount::Balance& balance = account_.balance_;
  if (bytes > balance.budget_bytes - balance.held_bytes) return false;
  if (purpose_ == Purpose::external && bytes != 0) account_.external_charges_[label_] += bytes;
  if (purpose_ != Purpose::pages) balance.reserved_bytes += bytes;
  balance.held_bytes += bytes;
  bytes_ += bytes;
  return true;
}

void BudgetCharge::refund(std::size_t bytes) noexcept {
  if (bytes == 0) return;
  {
    const std::lock_guard lock{account_.mutex_};
    bytes_ -= bytes;
    account_.balance_.held_bytes -= bytes;
    if (purpose_ == Purpose::pages) return;
    account_.balance_.reserved_bytes -= bytes;
    if (purpose_ == Purpose::external) {
      const auto entry = account_.external_charges_.find(label_);
      entry->second -= bytes;
      if (entry->second == 0) account_.external_charges_.erase(entry);
    }
  }
  account_.waiters_.wake();
}

}  // namespace plimsoll::detail

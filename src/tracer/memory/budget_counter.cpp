#include "tracer/memory/budget_counter.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "support/base/error.hpp"
#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local bool leaves_room_to_driver = false;

struct BudgetCounters {
  std::mutex mutex;
  std::map<std::string, BudgetCounter> by_card;
  std::map<std::uint64_t, BudgetCounter*> by_device;
};
constexpr auto* budget_counters = never_destroyed<BudgetCounters>;

std::optional<std::size_t> budget_of_run(std::size_t total_bytes, std::size_t free_bytes) {
  std::optional<std::size_t> bytes;
  detail::attempt([&] {
    for (const auto& budget : {run_settings().parsed_budget(), run_settings().parsed_total_budget()}) {
      if (budget) bytes = std::min(bytes.value_or(SIZE_MAX), budget->bytes(total_bytes, free_bytes));
    }
  });
  return bytes;
}

}  // namespace

BudgetCounter::BudgetCounter(const std::string& card, std::size_t total_bytes, std::size_t free_bytes) {
  detail::attempt([&] {
    if (const auto budget = run_settings().parsed_budget())
      limit_bytes_ = budget->bytes(total_bytes, free_bytes);
    if (const auto budget = run_settings().parsed_total_budget()) {
      total_ = std::make_unique<TotalBudget>(card, budget->bytes(total_bytes, free_bytes));
      limit_bytes_ = std::min(limit_bytes_.value_or(SIZE_MAX), total_->limit_bytes());
    }
  });
  overflow_limit_bytes_ = limit_bytes_.value_or(SIZE_MAX);
}

BudgetCounter& BudgetCounter::of_device(std::uint64_t device, const std::string& card,
                                        std::size_t total_bytes, std::size_t free_bytes) {
  const std::lock_guard lock{budget_counters().mutex};
  BudgetCounter*& known = budget_counters().by_device[device];
  if (known != nullptr) return *known;
  const std::string id = card.empty() ? std::to_string(device) : card;
  known = &budget_counters().by_card.try_emplace(id, id, total_bytes, free_bytes).first->second;
  if (known->total_) known->total_->join();
  const std::size_t driver_room_bytes = std::min(free_bytes / 16, 1_GiB);
  known->overflow_limit_bytes_ = std::min<std::size_t>(known->overflow_limit_bytes_,
                                                       known->taken_bytes_ + free_bytes - driver_room_bytes);
  if (known->limit_bytes_ || run_settings().overflows) {
    record_sample(Event::Gauge::budget, device, known->limit_bytes_.value_or(known->overflow_limit_bytes_));
  }
  return *known;
}

const BudgetCounter* BudgetCounter::of_card(
    const std::string& card, std::size_t total_bytes,
    const std::function<std::optional<std::size_t>()>& measure_free_bytes) {
  if (!run_settings().has_budget()) return nullptr;
  std::unique_lock lock{budget_counters().mutex};
  if (const auto known = budget_counters().by_card.find(card); known != budget_counters().by_card.end())
    return &known->second;
  lock.unlock();
  const auto is_free_now = [](const std::optional<Budget>& budget) {
    return budget && budget->is_free_now();
  };
  const bool needs_free_bytes =
      is_free_now(run_settings().parsed_budget()) || is_free_now(run_settings().parsed_total_budget());
  const auto free_bytes = needs_free_bytes ? measure_free_bytes() : total_bytes;
  if (!free_bytes) return nullptr;
  lock.lock();
  return &budget_counters().by_card.try_emplace(card, card, total_bytes, *free_bytes).first->second;
}

std::optional<std::size_t> BudgetCounter::budget_of_device(std::uint64_t device, std::size_t total_bytes,
                                                           std::size_t free_bytes) noexcept {
  const std::lock_guard lock{budget_counters().mutex};
  const auto known = budget_counters().by_device.find(device);
  if (known != budget_counters().by_device.end() && known->second != nullptr)
    return known->second->limit_bytes();
  const auto bytes = budget_of_run(total_bytes, free_bytes);
  if (bytes) record_sample(Event::Gauge::budget, device, *bytes);
  return bytes;
}

BudgetCounter& BudgetCounter::of_host() noexcept {
  static BudgetCounter counter{[] {
    std::size_t bytes = 0;
    if (run_settings().overflows) detail::attempt([&] { bytes = run_settings().host_limit_bytes(); });
    return bytes;
  }()};
  return counter;
}

std::size_t BudgetCounter::limit_here() const noexcept {
  return leaves_room_to_driver && run_settings().overflows ? overflow_limit_bytes_.load()
                                                           : limit_bytes_.value_or(SIZE_MAX);
}

std::size_t BudgetCounter::left_of(std::size_t limit_bytes) const noexcept {
  return std::min(detail::excess(limit_bytes, taken_bytes_), total_ ? total_->free_bytes() : SIZE_MAX);
}

std::size_t BudgetCounter::free_bytes() const noexcept { return left_of(limit_here()); }

std::size_t BudgetCounter::spare_bytes() const noexcept { return left_of(overflow_limit_bytes_); }

void BudgetCounter::correct(std::size_t* free_bytes, std::size_t* total_bytes) const noexcept {
  if (free_bytes != nullptr) *free_bytes = std::min(*free_bytes, this->free_bytes());
  if (total_bytes != nullptr) *total_bytes = std::min(*total_bytes, limit_bytes_.value_or(SIZE_MAX));
}

BudgetCounter::Charge BudgetCounter::charge(std::size_t bytes) noexcept {
  std::size_t before = taken_bytes_;
  while (bytes <= detail::excess(limit_here(), before)) {
    if (!taken_bytes_.compare_exchange_weak(before, before + bytes)) continue;
    if (!total_ || total_->charge(bytes)) return {this, Refund{bytes}};
    taken_bytes_ -= bytes;
    break;
  }
  return nullptr;
}

bool BudgetCounter::reclaim(std::size_t bytes, const TryAgain& try_again) {
  Reclaimer* reclaimer = reclaimer_;
  return reclaimer != nullptr && reclaimer->reclaim(bytes, try_again);
}

LeaveRoomToDriver::LeaveRoomToDriver() noexcept : did_before_{std::exchange(leaves_room_to_driver, true)} {}

LeaveRoomToDriver::~LeaveRoomToDriver() { leaves_room_to_driver = did_before_; }

}  // namespace plimsoll::tracer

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
    if (const auto budget = run_settings().parsed_budget()) bytes = budget->bytes(total_bytes, free_bytes);
  });
  return bytes;
}

}  // namespace

BudgetCounter& BudgetCounter::of_device(std::uint64_t device, const std::string& card,
                                        std::size_t total_bytes, std::size_t free_bytes) {
  const std::lock_guard lock{budget_counters().mutex};
  BudgetCounter*& known = budget_counters().by_device[device];
  if (known != nullptr) return *known;
  known =
      &budget_counters()
           .by_card
           .try_emplace(card.empty() ? std::to_string(device) : card, budget_of_run(total_bytes, free_bytes))
           .first->second;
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
  const auto budget = run_settings().parsed_budget();
  if (!budget) return nullptr;
  std::unique_lock lock{budget_counters().mutex};
  if (const auto known = budget_counters().by_card.find(card); known != budget_counters().by_card.end())
    return &known->second;
  lock.unlock();
  const auto free_bytes = budget->is_free_now() ? measure_free_bytes() : total_bytes;
  if (!free_bytes) return nullptr;
  lock.lock();
  return &budget_counters().by_card.try_emplace(card, budget->bytes(total_bytes, *free_bytes)).first->second;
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

std::size_t BudgetCounter::free_bytes() const noexcept {
  return detail::excess(limit_here(), taken_bytes_.load());
}

std::size_t BudgetCounter::spare_bytes() const noexcept {
  return detail::excess(overflow_limit_bytes_, taken_bytes_);
}

void BudgetCounter::correct(std::size_t* free_bytes, std::size_t* total_bytes) const noexcept {
  if (free_bytes != nullptr) *free_bytes = std::min(*free_bytes, this->free_bytes());
  if (total_bytes != nullptr) *total_bytes = std::min(*total_bytes, limit_bytes_.value_or(SIZE_MAX));
}

BudgetCounter::Charge BudgetCounter::charge(std::size_t bytes) noexcept {
  std::size_t before = taken_bytes_;
  while (bytes <= detail::excess(limit_here(), before)) {
    if (taken_bytes_.compare_exchange_weak(before, before + bytes)) return {this, Refund{bytes}};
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

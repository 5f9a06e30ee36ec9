#include "tracer/memory/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "support/base/error.hpp"
#include "tracer/tracer.hpp"

namespace plimsoll::inject {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local bool can_overflow = false;

struct Ledgers {
  std::mutex mutex;
  std::map<std::string, Ledger> by_card;
  std::map<std::uint64_t, Ledger*> by_device;
};

Ledgers& ledgers() {
  static auto* const all = new Ledgers;
  return *all;
}

std::optional<std::size_t> budget_of_run(std::size_t total_bytes, std::size_t free_bytes) {
  std::optional<std::size_t> bytes;
  detail::attempt([&] {
    if (const auto budget = run_settings().parsed_budget()) bytes = budget->bytes(total_bytes, free_bytes);
  });
  return bytes;
}

}  // namespace

Ledger& Ledger::of_device(std::uint64_t device, const std::string& card, std::size_t total_bytes,
                          std::size_t free_bytes) {
  const std::lock_guard lock{ledgers().mutex};
  Ledger*& known = ledgers().by_device[device];
  if (known != nullptr) return *known;
  known =
      &ledgers()
           .by_card
           .try_emplace(card.empty() ? std::to_string(device) : card, budget_of_run(total_bytes, free_bytes))
           .first->second;
  if (run_settings().overflows) {
    const std::size_t driver_room_bytes = std::min(free_bytes / 16, 1_GiB);
    known->overflow_limit_bytes_ = std::min<std::size_t>(
        known->overflow_limit_bytes_, known->taken_bytes_ + free_bytes - driver_room_bytes);
  }
  if (known->overflow_limit_bytes_ != SIZE_MAX) {
    record_sample(Event::Gauge::budget, device, known->limit_bytes_.value_or(known->overflow_limit_bytes_));
  }
  return *known;
}

const Ledger* Ledger::of_card(const std::string& card, std::size_t total_bytes,
                              const std::function<std::optional<std::size_t>()>& measure_free_bytes) {
  const auto budget = run_settings().parsed_budget();
  if (!budget) return nullptr;
  std::unique_lock lock{ledgers().mutex};
  if (const auto known = ledgers().by_card.find(card); known != ledgers().by_card.end())
    return &known->second;
  lock.unlock();
  const auto free_bytes = budget->is_free_now() ? measure_free_bytes() : total_bytes;
  if (!free_bytes) return nullptr;
  lock.lock();
  return &ledgers().by_card.try_emplace(card, budget->bytes(total_bytes, *free_bytes)).first->second;
}

std::optional<std::size_t> Ledger::budget_of_device(std::uint64_t device, std::size_t total_bytes,
                                                    std::size_t free_bytes) noexcept {
  const std::lock_guard lock{ledgers().mutex};
  const auto known = ledgers().by_device.find(device);
  if (known != ledgers().by_device.end() && known->second != nullptr) return known->second->limit_bytes();
  const auto bytes = budget_of_run(total_bytes, free_bytes);
  if (bytes) record_sample(Event::Gauge::budget, device, *bytes);
  return bytes;
}

Ledger& Ledger::of_host() noexcept {
  static Ledger ledger{[] {
    std::size_t bytes = 0;
    if (run_settings().overflows) detail::attempt([&] { bytes = run_settings().host_limit_bytes(); });
    return bytes;
  }()};
  return ledger;
}

std::size_t Ledger::limit_here() const noexcept {
  return can_overflow ? overflow_limit_bytes_.load() : limit_bytes_.value_or(SIZE_MAX);
}

std::size_t Ledger::free_bytes() const noexcept { return detail::excess(limit_here(), taken_bytes_.load()); }

void Ledger::correct(std::size_t* free_bytes, std::size_t* total_bytes) const noexcept {
  if (free_bytes != nullptr) *free_bytes = std::min(*free_bytes, this->free_bytes());
  if (total_bytes != nullptr) *total_bytes = std::min(*total_bytes, limit_bytes_.value_or(SIZE_MAX));
}

Ledger::Charge Ledger::charge(std::size_t bytes) noexcept {
  std::size_t before = taken_bytes_;
  while (bytes <= detail::excess(limit_here(), before)) {
    if (taken_bytes_.compare_exchange_weak(before, before + bytes)) return {this, GiveBack{bytes}};
  }
  return nullptr;
}

bool Ledger::make_room(const std::function<bool()>& try_again) {
  Cache* cache = cache_;
  return cache != nullptr && cache->give_way(try_again);
}

CanOverflow::CanOverflow(bool can) noexcept : could_before_{std::exchange(can_overflow, can)} {}

CanOverflow::~CanOverflow() { can_overflow = could_before_; }

void note_outside_budget(std::string_view what) noexcept {
  if (run_settings().budget.empty()) return;
  detail::attempt([&] {
    notify_once(Event::Notice::outside_budget, fmt::format("--budget does not cover {}", what), true);
  });
}

void note_overflow(std::size_t bytes) noexcept {
  detail::attempt([&] {
    notify_once(
        Event::Notice::overflow_began,
        fmt::format("a request for {} did not fit on the device. It and others that do not fit get host "
                    "memory, which is much slower",
                    format_size(bytes)),
        true);
  });
}

}  // namespace plimsoll::inject

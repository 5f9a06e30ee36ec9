#include "inject/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "inject/tracer.hpp"

namespace plimsoll::inject {
namespace {

std::optional<std::size_t> budget_of_run(std::size_t total_bytes, std::size_t free_bytes) {
  std::optional<std::size_t> bytes;
  detail::attempt([&] {
    if (const auto budget = run_settings().parsed_budget()) bytes = budget->bytes(total_bytes, free_bytes);
  });
  if (!run_settings().overflows) return bytes;
  // On a card that is quite full the driver could load no more kernels, and those cannot overflow.
  const std::size_t driver_room_bytes = std::min(free_bytes / 16, 1_GiB);
  return std::min(bytes.value_or(total_bytes), free_bytes - driver_room_bytes);
}

}  // namespace

Ledger& Ledger::of_device(std::uint64_t device, std::size_t total_bytes, std::size_t free_bytes) noexcept {
  static std::mutex mutex;
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): the tracer cannot start without it.
  static auto* const ledgers = new std::map<std::uint64_t, Ledger>;
  const std::lock_guard lock{mutex};
  if (const auto known = ledgers->find(device); known != ledgers->end()) return known->second;
  const auto budget_bytes = budget_of_run(total_bytes, free_bytes);
  if (budget_bytes) record_sample(Event::Gauge::budget, device, *budget_bytes);
  return ledgers->try_emplace(device, budget_bytes).first->second;
}

Ledger& Ledger::of_host() noexcept {
  static Ledger ledger{[] {
    std::size_t bytes = 0;
    if (run_settings().overflows) detail::attempt([&] { bytes = run_settings().host_limit_bytes(); });
    return bytes;
  }()};
  return ledger;
}

std::size_t Ledger::free_bytes() const noexcept { return limit_bytes_.value_or(SIZE_MAX) - taken_bytes_; }

Ledger::Charge Ledger::charge(std::size_t bytes) noexcept {
  std::size_t before = taken_bytes_;
  while (bytes <= limit_bytes_.value_or(SIZE_MAX) - before) {
    if (taken_bytes_.compare_exchange_weak(before, before + bytes)) return {this, GiveBack{bytes}};
  }
  return nullptr;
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

#include "tracer/memory/budget_policy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "support/base/error.hpp"

namespace plimsoll::tracer {
namespace {

/// The heap adds a little to each of its chunks to align it, which its own budget does not count either.
std::size_t charged_bytes_of(const TracedBlock& block) noexcept {
  constexpr std::size_t chunk_unit_bytes = 4096;
  return block.is_recorded ? block.bytes : detail::round_down(block.bytes, chunk_unit_bytes);
}

/// A heap's own pages never overflow: the request that they serve does.
bool host_has_room_for(const TracedBlock& block) noexcept {
  return run_settings().overflows && block.is_recorded && !block.is_on_host() &&
         block.bytes <= BudgetCounter::of_host().free_bytes();
}

/// This is the only way in which the tracer puts a program's data on the host.
bool take_from_host(TracedBlock& block, const Attempt& on_host) {
  BudgetCounter::Charge charge = BudgetCounter::of_host().charge(block.bytes);
  if (!charge || on_host() != Outcome::served) return false;
  block.charge = std::move(charge);
  block.has_overflowed = true;
  detail::attempt([&] {
    notify_once(Event::Notice::overflow_began,
                fmt::format("a request for {} did not fit on the device. It and others that do not fit get "
                            "host memory, which is much slower",
                            format_size(block.bytes)),
                true);
  });
  return true;
}

Outcome try_device(const Attempt& on_device, bool can_overflow) {
  if (!can_overflow) return on_device();
  const LeaveRoomToDriver room;
  return on_device();
}

}  // namespace

Outcome serve(BlockTable& table, TracedBlock& block, const Attempt& on_device, const Attempt& on_host,
              void (*take_sample)() noexcept) {
  const bool can_overflow = on_host && host_has_room_for(block);
  Outcome outcome = try_device(on_device, can_overflow);
  if (is_refusal(outcome) && on_host && host_has_room_for(block) && take_from_host(block, on_host))
    outcome = Outcome::served;
  if (is_refusal(outcome) && can_overflow) outcome = on_device();

  if (outcome == Outcome::served) {
    table.add(block);
  } else if (is_refusal(outcome) && block.is_recorded) {
    take_sample();
    Event failure = block.request_event(Event::Kind::failure);
    failure.count =
        number_of(outcome == Outcome::refused_by_budget ? Event::Refuser::budget : Event::Refuser::driver);
    record_here(std::move(failure));
  }
  return outcome;
}

Outcome take_from_driver(TracedBlock& block, const Attempt& call, const MoreRoom& more) {
  if (block.is_on_host()) return call();
  const std::size_t bytes = charged_bytes_of(block);
  Outcome outcome{};
  const auto try_on = [&](const BudgetedDevice& device) {
    BudgetCounter::Charge charge = device.budget->charge(bytes);
    outcome = charge ? call() : Outcome::refused_by_budget;
    if (outcome == Outcome::served) {
      block.device = device;
      block.charge = std::move(charge);
    }
    return !is_refusal(outcome);
  };
  if (try_on(block.device)) return outcome;

  // Where the driver has refused, the program would not have been made to wait without Plimsoll.
  const bool is_over_budget = outcome == Outcome::refused_by_budget;
  auto devices = is_over_budget && more.list_devices ? more.list_devices(block) : std::vector{block.device};
  std::erase_if(devices, [&](const BudgetedDevice& device) { return !device.budget->could_ever_fit(bytes); });
  const TryAgain try_on_any = [&] { return std::ranges::any_of(devices, try_on); };
  const auto reclaims = [&](const BudgetedDevice& device) {
    return device.budget->reclaim(bytes, try_on_any);
  };
  if (devices.empty() || (is_over_budget && try_on_any()) || std::ranges::any_of(devices, reclaims))
    return outcome;
  if (is_over_budget && more.wait_for_released) {
    more.wait_for_released(try_on_any);
    if (is_refusal(outcome)) try_on_any();
  }
  return outcome;
}

bool reserve(TracedBlock& block, bool can_overflow, const MoreRoom& more) {
  const auto charge = [&] { return take_from_driver(block, [] { return Outcome::served; }, more); };
  return try_device(charge, can_overflow && host_has_room_for(block)) == Outcome::served;
}

bool reserve_what_is_left(TracedBlock& block) noexcept {
  if (block.is_on_host()) return true;
  BudgetCounter& budget = *block.device.budget;
  while (!block.charge) block.charge = budget.charge(std::min(block.bytes, budget.free_bytes()));
  return block.charge.get_deleter().bytes == block.bytes;
}

void note_outside_budget(std::string_view what) noexcept {
  if (!run_settings().has_budget()) return;
  detail::attempt([&] {
    notify_once(Event::Notice::outside_budget, fmt::format("--budget does not cover {}", what), true);
  });
}

}  // namespace plimsoll::tracer

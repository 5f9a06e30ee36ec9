#pragma once

#include <functional>
#include <vector>

#include "tracer/memory/block_table.hpp"

/// How every API's requests are held to the budget. An API supplies only its driver's call, its way to get
/// host memory, and its error code for a refusal.
namespace plimsoll::tracer {

enum class Outcome : std::uint8_t {
  served,
  refused_by_budget,
  refused_by_driver,
  /// The driver's answer goes to the program and nothing is recorded, as after a mistake of the program's.
  passed_on,
};

constexpr bool is_refusal(Outcome outcome) noexcept {
  return outcome == Outcome::refused_by_budget || outcome == Outcome::refused_by_driver;
}

/// One way to get the memory. If it serves the request, it sets the block's address.
using Attempt = std::function<Outcome()>;

/// Serves a request, in these steps:
///
/// 1. It tries `on_device`, which usually is `take_from_driver`.
/// 2. After a refusal under --overflow, it charges the host limit and tries `on_host`, if there is one.
/// 3. If that fails too, it tries `on_device` again with the room that step 1 has left to the driver.
/// 4. It adds the block to `table`, or calls `take_sample` and records the refusal.
Outcome serve(BlockTable& table, TracedBlock& block, const Attempt& on_device, const Attempt& on_host = {},
              void (*take_sample)() noexcept = sample_now);

/// What else an API can do when the budget refuses a request. Either may be empty.
struct MoreRoom {
  /// Lists all devices on which the runtime may put a block.
  std::function<std::vector<BudgetedDevice>(const TracedBlock&)> list_devices{};
  /// Waits for released blocks that commands still hold, until its argument returns true.
  std::function<void(const TryAgain&)> wait_for_released{};
};

/// Charges the budget and makes the call. If either fails for want of memory, it has unused memory freed and
/// tries again.
Outcome take_from_driver(TracedBlock& block, const Attempt& call, const MoreRoom& more = {});

/// Charges the budget for a call that the hook cannot make itself, and says whether it fits. Afterwards,
/// give `serve` an `on_device` that only reports how the call went.
bool reserve(TracedBlock& block, bool can_overflow, const MoreRoom& more);
/// Charges for a request that cannot be refused. It takes what is left, and says whether that was enough.
bool reserve_what_is_left(TracedBlock& block) noexcept;

/// Call when the program takes memory that no budget limits. Under a budget, the first call tells the user.
void note_outside_budget(std::string_view what) noexcept;

}  // namespace plimsoll::tracer

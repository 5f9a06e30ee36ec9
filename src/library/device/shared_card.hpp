#pragma once

#include "library/device/device_core.hpp"

/// A card that the ranks of a job share. docs/ranks.md has the rules. Thread-safe.
namespace plimsoll::detail {

/// From two ranks on, or with PLIMSOLL_IDLE_MS, a thread gives the card's idle cache back. `core` is one that
/// the registry keeps, or is about to.
void note_ranks_on_card(DeviceCore& core, std::size_t ranks);
/// One, unless more were noted.
[[nodiscard]] std::size_t ranks_on_card(const DeviceCore& core);

/// If the card, and not the budget, has refused a request: gives other ranks the time to release their idle
/// cache. True if there is room now.
bool await_other_ranks(const DeviceCore& core, const Shortage& shortage);

/// The same in all processes of this machine that use the card, and different on other machines.
[[nodiscard]] std::uint64_t identity_of_card(const DeviceCore& core);

}  // namespace plimsoll::detail

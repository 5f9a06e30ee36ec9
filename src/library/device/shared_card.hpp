#pragma once

#include "library/device/device_core.hpp"

/// These thread-safe functions manage a card that the ranks of a job share. docs/ranks.md has the rules.
namespace plimsoll::detail {

/// From two ranks on, or with PLIMSOLL_IDLE_MS, a thread gives the card's idle cache back. `core` is one that
/// the registry keeps, or is about to.
void note_ranks_on_card(DeviceCore& core, std::size_t ranks);
/// Returns one, unless more were noted.
[[nodiscard]] std::size_t ranks_on_card(const DeviceCore& core);

/// Gives other ranks the time to release their idle cache, if it was the card and not the budget that refused
/// a request. It returns true if there is room now.
bool await_other_ranks(const DeviceCore& core, const Shortage& shortage);

/// Returns a number that all of this machine's processes on the card share, and no other machine does.
[[nodiscard]] std::uint64_t identity_of_card(const DeviceCore& core);

}  // namespace plimsoll::detail

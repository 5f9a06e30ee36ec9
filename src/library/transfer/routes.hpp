#pragma once

#include <plimsoll/transfer.hpp>
#include <span>

#include "library/transfer/locator.hpp"
#include "library/transfer/track.hpp"

namespace plimsoll::detail {

/// Queues copies whose ends are all in the same two places, in the order of `track`, and returns the way they
/// take.
Route carry(const Track& track, Place to, Place from, std::span<const Copy> copies);

}  // namespace plimsoll::detail

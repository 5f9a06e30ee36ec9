#pragma once

#include <plimsoll/transfer.hpp>
#include <span>

#include "library/transfer/device_stream.hpp"
#include "library/transfer/locator.hpp"

namespace plimsoll::detail {

/// Queues copies that all go between the same two places, in the order of `stream`, and returns the route.
Route copy_by_best_route(const DeviceStream& stream, Place to, Place from, std::span<const Copy> copies);

}  // namespace plimsoll::detail

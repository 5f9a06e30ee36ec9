#pragma once

#include <functional>
#include <memory>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Returns a device that has addresses but no memory behind them, and whose work is always finished. A heap
/// places blocks on it as on a real one with these bits of support/trace/device_traits.hpp.
///
/// It is for one thread. It calls `before_taking` for each page that it maps and each chunk, and that may
/// throw Error.
std::shared_ptr<Driver> open_dry_driver(std::uint64_t traits, std::function<void()> before_taking);

}  // namespace plimsoll::detail

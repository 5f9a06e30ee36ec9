#pragma once

#include <memory>
#include <plimsoll/device_info.hpp>
#include <string>
#include <string_view>

#include "library/driver/family.hpp"

namespace plimsoll::detail {

/// Lists every driver's devices, and why the others have none. It creates no context.
DeviceList list_devices();

/// Turns what a user may write ("auto", "host", "CUDA:1", "h100") into a name such as "cuda:1".
/// It starts no more drivers than it must.
std::string resolve_device(std::string_view name);

/// Returns how many of this machine's ranks use a device, as far as the launcher's variables tell. That is at
/// least 1.
std::size_t ranks_on_device(const std::string& name);

/// Returns what PLIMSOLL_MAP_PAGES says, or else the default of the device's driver.
bool wants_mapped_pages(const std::string& name);

/// `name` comes from resolve_device. Without `map_pages` the driver offers only plain allocations.
std::shared_ptr<Driver> open_driver(const std::string& name, bool map_pages);

/// Throws if that driver has no queues of its own kind.
QueueLocation locate_queue(std::string_view driver, void* queue);

}  // namespace plimsoll::detail

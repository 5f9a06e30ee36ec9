#pragma once

#include <memory>
#include <vector>

#include "driver/driver.hpp"

namespace plimsoll::detail {

/// Lists host:0. Any other index opens too, as a separate memory space.
std::vector<DeviceInfo> list_host_devices();
std::shared_ptr<Driver> open_host_device(unsigned index, bool map_pages);

/// Does a copy on the calling thread.
void copy_rows(const Copy& copy) noexcept;

}  // namespace plimsoll::detail

#pragma once

#include <memory>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

void list_hip_devices(DeviceList& list);
std::shared_ptr<Driver> open_hip_device(unsigned index, bool map_pages);

}  // namespace plimsoll::detail

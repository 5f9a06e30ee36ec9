#pragma once

#include <memory>
#include <vector>

#include "driver/driver.hpp"

namespace plimsoll::detail {

std::vector<DeviceInfo> list_cuda_devices();
std::shared_ptr<Driver> open_cuda_device(unsigned index, bool map_pages);

}  // namespace plimsoll::detail

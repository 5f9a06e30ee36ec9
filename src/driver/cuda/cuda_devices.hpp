#pragma once

#include <memory>
#include <vector>

#include "driver/driver.hpp"

namespace plimsoll::detail {

void list_cuda_devices(DeviceList& list);
std::shared_ptr<Driver> open_cuda_device(unsigned index, bool map_pages);

}  // namespace plimsoll::detail

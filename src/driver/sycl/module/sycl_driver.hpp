#pragma once

#include "driver/driver.hpp"
#include "driver/sycl/module/sycl_place.hpp"

namespace plimsoll::detail {

std::shared_ptr<Driver> make_sycl_driver(SharedPlace place, DeviceInfo info, Capabilities capabilities);

}  // namespace plimsoll::detail

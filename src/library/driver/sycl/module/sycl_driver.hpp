#pragma once

#include "library/driver/driver.hpp"
#include "library/driver/sycl/module/sycl_place.hpp"

namespace plimsoll::detail {

std::shared_ptr<Driver> make_sycl_driver(SharedPlace place, DeviceInfo info, Capabilities capabilities);

}  // namespace plimsoll::detail

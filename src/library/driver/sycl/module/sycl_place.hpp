#pragma once

#include <memory>
#include <sycl/context.hpp>
#include <sycl/device.hpp>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// A device or sub-device in one context.
struct SyclPlace {
  sycl::device device;
  sycl::context context;
};

using SharedPlace = std::shared_ptr<const SyclPlace>;

std::shared_ptr<Driver> make_sycl_driver(SharedPlace place, DeviceInfo info, Capabilities capabilities);

/// Call before a caller's queue is touched. If the process has loaded a second libsycl, the queue may be of
/// that one's layout, and this throws.
void refuse_second_libsycl();

}  // namespace plimsoll::detail

#pragma once

#include <memory>
#include <sycl/context.hpp>
#include <sycl/device.hpp>

namespace plimsoll::detail {

/// A device or sub-device in one context.
struct SyclPlace {
  sycl::device device;
  sycl::context context;
};

using SharedPlace = std::shared_ptr<const SyclPlace>;

}  // namespace plimsoll::detail

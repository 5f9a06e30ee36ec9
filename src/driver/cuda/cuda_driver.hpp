#pragma once

#include <memory>

#include "driver/cuda/cuda_api.hpp"
#include "driver/driver.hpp"

namespace plimsoll::detail {

struct CudaDevice {
  cu::Device handle = 0;
  /// The NUMA node nearest to the device.
  int host_node = 0;
  DeviceInfo info;
  Capabilities capabilities;
};

/// Works in the device's primary context.
std::shared_ptr<Driver> make_cuda_driver(const CudaApi& api, const CudaDevice& device);

}  // namespace plimsoll::detail

#pragma once

#include <memory>

#include "library/driver/cuda/cuda_api.hpp"
#include "library/driver/driver.hpp"

namespace plimsoll::detail {

struct CudaDevice {
  cu::Device handle = 0;
  int ordinal = 0;
  /// The NUMA node nearest to the device.
  int host_node = 0;
  std::size_t max_pitch_bytes = 0;
  /// Managed memory can be told where to live.
  bool places_managed_memory = false;
  /// A network card can be given access to mapped pages.
  bool has_rdma_pages = false;
  DeviceInfo info;
  Capabilities capabilities;
};

void list_devices_of(const CudaApi& api, DeviceList& list, bool map_pages);
std::shared_ptr<Driver> open_device_of(const CudaApi& api, unsigned index, bool map_pages);

}  // namespace plimsoll::detail

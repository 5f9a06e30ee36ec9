#include "driver/cuda/cuda_devices.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "driver/cuda/cuda_driver.hpp"

namespace plimsoll::detail {
namespace {

/// Zero where an older driver does not know the attribute.
int attribute(const CudaApi& api, cu::Device device, int which) {
  int value = 0;
  return api.device_attribute.call(&value, which, device) == cu::success ? value : 0;
}

CudaDevice describe(const CudaApi& api, int index, bool map_pages) {
  CudaDevice device;
  api.checked(api.device_get, &device.handle, index);
  std::array<char, 256> product{};
  api.checked(api.device_name, product.data(), static_cast<int>(product.size()) - 1, device.handle);
  const auto has = [&](int which) { return attribute(api, device.handle, which) != 0; };

  map_pages = map_pages && has(cu::attribute_virtual_memory);
  device.info = {.name = fmt::format("cuda:{}", index),
                 .vendor = "NVIDIA",
                 .product = product.data(),
                 .page_bytes = std::size_t{2} << 20U,
                 .maps_pages = map_pages,
                 .captures_graphs = true,
                 .is_gpu = true};
  api.checked(api.device_total, &device.info.total_bytes, device.handle);
  if (map_pages) {
    const cu::AllocationProperties properties{.location = {cu::location_device, device.handle}};
    api.checked(api.granularity, &device.info.page_bytes, &properties, cu::granularity_minimum);
    device.capabilities = {.aliases_pages = true,
                           .host_pages = has(cu::attribute_host_numa_virtual_memory),
                           .exports_pages = has(cu::attribute_descriptor_export)};
    device.host_node = std::max(0, attribute(api, device.handle, cu::attribute_host_numa_id));
  }
  return device;
}

}  // namespace

void list_cuda_devices(DeviceList& list) {
  const CudaApi& api = CudaApi::get();
  int count = 0;
  api.checked(api.device_count, &count);
  if (count == 0) fail(ErrorCode::no_device, "the NVIDIA driver shows no device");

  for (int index = 0; index < count; ++index) list.devices.push_back(describe(api, index, true).info);
}

std::shared_ptr<Driver> open_cuda_device(unsigned index, bool map_pages) {
  const CudaApi& api = CudaApi::get();
  return make_cuda_driver(api, describe(api, static_cast<int>(index), map_pages));
}

}  // namespace plimsoll::detail

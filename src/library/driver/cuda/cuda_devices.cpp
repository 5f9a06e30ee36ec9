#include "library/driver/cuda/cuda_devices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "library/driver/cuda/cuda_driver.hpp"
#include "library/driver/family.hpp"
#include "support/abi/card.hpp"
#include "support/abi/cuda_abi.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

/// Zero where an older driver does not know the attribute.
int attribute(const CudaApi& api, cu::Device device, int which) {
  int value = 0;
  return api.device_attribute.call(&value, which, device) == cu::success ? value : 0;
}

std::string card_of(const CudaApi& api, cu::Device device) {
  cu::Uuid uuid{};
  return api.device_uuid.call(&uuid, device) == cu::success ? card_with_uuid(uuid) : "";
}

CudaDevice describe(const CudaApi& api, int index, bool map_pages) {
  CudaDevice device{.ordinal = index};
  api.checked(api.device_get, &device.handle, index);
  std::array<char, 256> product{};
  api.checked(api.device_name, product.data(), static_cast<int>(product.size()) - 1, device.handle);
  const auto amount = [&](int which) { return std::max(0, attribute(api, device.handle, which)); };
  const auto has = [&](int which) { return amount(which) != 0; };

  map_pages = map_pages && has(cu::attribute_virtual_memory);
  device.info = {
      .name = fmt::format("{}:{}", api.dialect.family, index),
      .vendor = std::string{api.dialect.vendor},
      .product = product.data(),
      .page_bytes = cu::page_bytes,
      .maps_pages = map_pages,
      .captures_graphs = static_cast<bool>(api.graph_retain),
      .is_gpu = true,
      .shares_host_memory = has(cu::attribute_integrated),
      .uses_host_pointers = has(cu::attribute_pageable_access) && has(cu::attribute_host_page_tables),
      .memory_model = map_pages ? "virtual memory" : "plain allocations"};
  api.checked(api.device_total, &device.info.total_bytes, device.handle);
  if (has(cu::attribute_maps_host_memory)) device.info.kinds.push_back(MemoryKind::pinned);
  if (has(cu::attribute_managed_memory)) device.info.kinds.push_back(MemoryKind::managed);
  device.info.kinds.push_back(MemoryKind::shareable);
  device.max_pitch_bytes = static_cast<std::size_t>(amount(cu::attribute_max_pitch));
  device.places_managed_memory = has(cu::attribute_concurrent_managed_access);

  device.capabilities = {
      .aliases_pages = map_pages && api.dialect.aliases_pages,
      .host_pages = map_pages && has(cu::attribute_host_numa_virtual_memory),
      .exports_pages = map_pages && api.dialect.export_page && has(cu::attribute_descriptor_export),
      .addresses_hold_pages = map_pages && !api.dialect.releases_pages_at_once,
      .frees_wait = true,
      .has_legacy_stream = true,
      .orders_pageable_copies = false,
      .math_backend = api.dialect.runs_cuda_math ? MathBackend::cuda : MathBackend::none,
      .waits_side_by_side = static_cast<bool>(api.stream_wait_value),
      .allows_overlay = map_pages && api.dialect.allows_overlay,
      .chunk_alignment = 512,
      .card = card_of(api, device.handle)};
  if (map_pages) {
    const cu::AllocationProperties properties{.location = {cu::location_device, device.handle}};
    std::size_t granularity = 0;
    api.checked(api.granularity, &granularity, &properties, cu::granularity_minimum);
    // Each page costs driver calls, and HIP's may be as small as 4 KiB.
    device.info.page_bytes = std::max(device.info.page_bytes, granularity);
    device.has_rdma_pages = has(cu::attribute_rdma_pages);
    device.host_node = amount(cu::attribute_host_numa_id);
  }
  return device;
}

}  // namespace

void list_devices_of(const CudaApi& api, DeviceList& list, bool map_pages) {
  int count = 0;
  api.checked(api.device_count, &count);
  if (count == 0) fail(ErrorCode::no_device, "the {} driver shows no device", api.dialect.vendor);

  for (int index = 0; index < count; ++index) list.devices.push_back(describe(api, index, map_pages).info);
}

std::shared_ptr<Driver> open_device_of(const CudaApi& api, unsigned index, bool map_pages) {
  return std::make_shared<CudaDriver>(api, describe(api, static_cast<int>(index), map_pages));
}

void list_cuda_devices(DeviceList& list) { list_devices_of(CudaApi::get<load_cuda>(), list, true); }

std::shared_ptr<Driver> open_cuda_device(unsigned index, bool map_pages) {
  return open_device_of(CudaApi::get<load_cuda>(), index, map_pages);
}

}  // namespace plimsoll::detail

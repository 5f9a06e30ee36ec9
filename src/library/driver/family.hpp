#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Names the device and the context to which a queue of the caller's belongs.
struct QueueLocation {
  /// This is the index of its device, or of the one that its sub-device is part of.
  unsigned index = 0;
  /// It tells its context and sub-device from all others that have a driver. It is empty for those that
  /// Family::open uses.
  std::string context{};
  /// It is valid for as long as the queue.
  std::function<std::shared_ptr<Driver>(bool map_pages)> open{};
};

/// Stands for the devices behind one vendor's API.
struct Family {
  std::string_view name;
  /// Adds the devices, numbered from zero, and the platforms that cannot be used. It creates no context.
  /// Throws, with the reason, no_device if the API or its hardware is missing, and driver_failure if the
  /// driver of a GPU is there and does not work.
  void (*list)(DeviceList& list) = nullptr;
  /// Without `map_pages` the driver offers only plain allocations.
  std::shared_ptr<Driver> (*open)(unsigned index, bool map_pages) = nullptr;
  /// It is null where a device has one context for the whole process.
  QueueLocation (*locate)(void* queue) = nullptr;
  /// It is false where mapped pages would break programs that the vendor's own allocations serve.
  bool maps_pages_by_default = true;
};

// These are the functions of the families of GPUs, which catalog.cpp puts in its table.

void list_cuda_devices(DeviceList& list);
std::shared_ptr<Driver> open_cuda_device(unsigned index, bool map_pages);

void list_hip_devices(DeviceList& list);
std::shared_ptr<Driver> open_hip_device(unsigned index, bool map_pages);

void list_opencl_devices(DeviceList& list);
std::shared_ptr<Driver> open_opencl_device(unsigned index, bool map_pages);
/// Takes a cl_command_queue.
QueueLocation locate_opencl_queue(void* queue);

// Each loads the SYCL module on first use, or throws the reason why it cannot.
void list_sycl_devices(DeviceList& list);
std::shared_ptr<Driver> open_sycl_device(unsigned index, bool map_pages);
QueueLocation locate_sycl_queue(void* queue);

}  // namespace plimsoll::detail

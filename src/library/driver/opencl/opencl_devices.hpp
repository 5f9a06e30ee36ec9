#pragma once

#include <memory>

#include "library/driver/family.hpp"

namespace plimsoll::detail {

void list_opencl_devices(DeviceList& list);
std::shared_ptr<Driver> open_opencl_device(unsigned index, bool map_pages);
/// Takes a cl_command_queue.
QueueLocation locate_opencl_queue(void* queue);

}  // namespace plimsoll::detail

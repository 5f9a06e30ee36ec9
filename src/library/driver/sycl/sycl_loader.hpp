#pragma once

#include "library/driver/family.hpp"

namespace plimsoll::detail {

// Each loads the SYCL module on first use, or throws the reason why it cannot.
void list_sycl_devices(DeviceList& list);
std::shared_ptr<Driver> open_sycl_device(unsigned index, bool map_pages);
QueueLocation locate_sycl_queue(void* queue);

}  // namespace plimsoll::detail

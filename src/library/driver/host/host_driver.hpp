#pragma once

#include <memory>
#include <string_view>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Lists host:0. Any other index opens too, as a separate memory space.
void list_host_devices(DeviceList& list);
std::shared_ptr<Driver> open_host_device(unsigned index, bool map_pages);

/// Work on no more bytes than this takes less time than to hand it to a stream's thread.
constexpr std::size_t most_bytes_of_short_work = std::size_t{32} << 10U;
/// Does HostTaskQueue::run_if_idle for a stream of a host device. It returns false for any other driver.
bool run_if_idle(Driver& driver, NativeStream stream, const std::function<void()>& task) noexcept;

/// This host device stands for system memory as a whole.
constexpr std::string_view system_name = "system";
std::shared_ptr<Driver> open_system_device();
/// Opens the same device with pages that a forked child inherits, as it does those of malloc.
std::shared_ptr<Driver> open_private_system_device();

}  // namespace plimsoll::detail

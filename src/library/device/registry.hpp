#pragma once

#include <memory>
#include <plimsoll/options.hpp>
#include <string_view>
#include <vector>

#include "library/device/device_core.hpp"

namespace plimsoll::detail {

/// Returns the process's one core for a device. Cores are never destroyed, so handles stay safe during exit.
std::shared_ptr<DeviceCore> open_device(std::string_view name, const DeviceOptions& options);

/// Does the same, in the context of the caller's queue.
std::shared_ptr<DeviceCore> open_device_of_queue(std::string_view driver, void* queue,
                                                 const DeviceOptions& options);
std::shared_ptr<DeviceCore> system_device();
/// Returns a second context of "system", on its budget, whose blocks a forked child inherits.
std::shared_ptr<DeviceCore> private_system_device();

/// Returns the devices that this process has opened and, with `inherited`, those from before a fork.
std::vector<DeviceCore*> open_devices(bool inherited = false);

// Runtimes shut down, and the program's globals die, without regard to queued work. So the process first
// waits for that work as it exits.

/// The registry calls this each time that it opens a device. Exit handlers run newest first, so the wait for
/// a new device then comes before the end of its runtime.
void finish_work_at_exit(bool is_new_device);

/// Tells whether the process exits with work that did not finish. What that work may touch must not be freed,
/// even though fences now count as done.
[[nodiscard]] bool has_exit_left_work() noexcept;

/// Lets a CUDA device and every other in the process use each other's mapped pages. An unchanged program
/// enables peers through CUDA, which covers only the driver's own allocations.
void share_pages_with_all_gpus(DeviceCore& device);

}  // namespace plimsoll::detail

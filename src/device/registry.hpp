#pragma once

#include <memory>
#include <plimsoll/options.hpp>
#include <string_view>
#include <vector>

#include "device/device_core.hpp"

namespace plimsoll::detail {

/// The process's one core for a device. Cores are never destroyed, so handles stay safe during exit.
std::shared_ptr<DeviceCore> open_device(std::string_view name, const DeviceOptions& options);

/// The devices that this process has opened. Those of a parent before fork come only with `inherited`.
std::vector<DeviceCore*> open_devices(bool inherited = false);

}  // namespace plimsoll::detail

#pragma once

#include <plimsoll/memory.hpp>

#include "library/device/device_core.hpp"

namespace plimsoll::detail {

/// Names the rest of the block from `address` on.
ExportedBlock export_block(DeviceCore& device, Address address);
ImportedBlock import_block(DeviceCore& device, const ExportedBlock& exported);

}  // namespace plimsoll::detail

#pragma once

#include <optional>

#include "library/device/device_core.hpp"

// These functions tell what a device knows of an address.

namespace plimsoll::detail {

struct FoundBlock : Heap::LiveBlock {
  MemoryKind kind = MemoryKind::device;
  bool has_overflowed = false;
};

/// Returns the live block that holds an address.
[[nodiscard]] std::optional<FoundBlock> find_block(DeviceCore& device, Address address);
/// Returns the bytes at an address as users see them: as a pointer, or as a buffer and an offset.
[[nodiscard]] Block describe_block(const DeviceCore& device, Address address, std::size_t bytes);
/// Says why an address cannot be freed.
[[nodiscard]] Error describe_misuse(DeviceCore& device, Address address);

}  // namespace plimsoll::detail

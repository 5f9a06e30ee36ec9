#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

/// How drivers arrive at the same Capabilities::card for the same memory.
namespace plimsoll::detail {

using CardUuid = std::array<unsigned char, 16>;

inline std::string card_with_uuid(const CardUuid& uuid) { return fmt::format("{:02x}", fmt::join(uuid, "")); }

constexpr unsigned amd_vendor_id = 0x1002;

/// All of AMD's cards that have no serial number have the same UUID. So for that vendor a PCI address, such
/// as "0000:c1:00.0", takes its place.
inline CardUuid uuid_from_pci_address(std::string_view address) {
  CardUuid uuid{};
  std::ranges::copy(address.substr(0, uuid.size()), uuid.begin());
  return uuid;
}

/// A tile has memory of its own, and so it is a card of its own even where it gives the whole card's UUID.
inline std::string card_of_tile(const std::string& own, const std::string& whole, std::size_t handle) {
  return !own.empty() && own != whole ? own : fmt::format("{} tile {:x}", whole, handle);
}

}  // namespace plimsoll::detail

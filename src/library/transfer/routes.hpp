#pragma once

#include <array>
#include <memory>
#include <plimsoll/transfer.hpp>
#include <span>
#include <vector>

#include "library/device/device_core.hpp"
#include "library/transfer/device_stream.hpp"

namespace plimsoll::detail {

/// Describes the sort of memory at one end of a transfer.
struct Place {
  /// This device's driver knows the memory. It is null for ordinary host memory.
  DeviceCore* device = nullptr;
  bool is_pinned = false;

  [[nodiscard]] bool is_on_device() const noexcept { return device != nullptr && !is_pinned; }
  [[nodiscard]] bool host_reaches() const noexcept {
    return !is_on_device() || device->driver().info().host_accessible;
  }
  friend bool operator==(const Place&, const Place&) = default;
};

/// Tells where addresses are, as a stream of `own_device` sees them, for the length of one call.
class Locator {
 public:
  explicit Locator(DeviceCore& own_device) noexcept : own_device_{own_device} {}

  /// Another device's own pages of a shared range are out of reach: `address` is then changed to where
  /// the host's pages are. Throws if the bytes run past the allocation that they start in.
  Place locate(Address& address, std::size_t bytes);

 private:
  struct Known {
    Range range;
    Place place;
    Address shift = 0;
  };

  [[nodiscard]] std::optional<Known> find_ours(Address address);
  [[nodiscard]] Place classify_foreign(Address address);
  const std::vector<std::shared_ptr<DeviceCore>>& devices();

  DeviceCore& own_device_;
  std::vector<std::shared_ptr<DeviceCore>> devices_;
  /// The pieces of a list mostly lie in a few allocations.
  std::array<Known, 4> recent_{};
  std::size_t next_ = 0;
};

/// Queues copies that all go between the same two places, in the order of `stream`, and returns the route.
Route copy_by_best_route(const DeviceStream& stream, Place to, Place from, std::span<const Copy> copies);

}  // namespace plimsoll::detail

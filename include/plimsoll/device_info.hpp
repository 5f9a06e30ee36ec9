#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace plimsoll {

/// What a device is and can do.
struct DeviceInfo {
  /// What Device::open takes, such as "cuda:0".
  std::string name;
  std::string vendor;
  std::string product;
  std::size_t total_bytes = 0;
  /// The smallest amount of physical memory that Plimsoll takes or gives back.
  std::size_t page_bytes = 0;
  /// Free pages can be moved, so fragmentation cannot make a request fail.
  bool maps_pages = false;
  /// Blocks have addresses. Where they do not, use Device::allocate_block.
  bool has_pointers = true;
  /// The host can read and write blocks directly.
  bool host_accessible = false;
  /// Streams can capture their work into graphs.
  bool captures_graphs = false;
};

/// A driver that gave no device, and why.
struct UnavailableDriver {
  std::string name;
  std::string reason;
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::vector<UnavailableDriver> unavailable;
};

}  // namespace plimsoll

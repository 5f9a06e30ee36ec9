#pragma once

#include <algorithm>
#include <cstddef>
#include <plimsoll/memory.hpp>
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
  /// False for a processor that poses as a device. "auto" chooses only among GPUs.
  bool is_gpu = false;
  /// Its memory is the host's, as on an integrated GPU.
  bool shares_host_memory = false;
  /// Its kernels can use any host pointer, so ordinary host data needs no copy.
  bool uses_host_pointers = false;
  /// The driver's cap on one allocation, or zero for none.
  std::size_t largest_block_bytes = 0;
  /// What Plimsoll builds on, for people to read, such as "coarse SVM".
  std::string memory_model{};
  /// What Device::allocate can give.
  std::vector<MemoryKind> kinds{MemoryKind::device};

  [[nodiscard]] bool has(MemoryKind kind) const noexcept {
    // NOLINTNEXTLINE(modernize-use-ranges): this header is C++17.
    return std::find(kinds.begin(), kinds.end(), kind) != kinds.end();
  }
};

/// A driver, platform or device that cannot be used, and why.
struct UnavailableDriver {
  std::string name;
  std::string reason;
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::vector<UnavailableDriver> unavailable;
};

}  // namespace plimsoll

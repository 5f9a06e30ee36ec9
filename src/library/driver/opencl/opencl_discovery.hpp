#pragma once

#include <string>
#include <vector>

#include "library/driver/opencl/opencl_api.hpp"

namespace plimsoll::detail::ocl {

/// What a device says of itself, less what the loader is too old to reach.
struct Facts {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  std::string platform_name{};
  std::string vendor{};
  std::string product{};
  /// For Capabilities::card. Empty unless it is a GPU that tells.
  std::string card{};
  bool is_gpu = false;
  bool shares_host_memory = false;
  std::size_t total_bytes = 0;
  /// The cap on one allocation.
  std::size_t most_bytes = 0;
  std::size_t sub_buffer_alignment = 1;
  cl_bitfield svm = 0;
  bool has_device_usm = false;
  bool has_host_usm = false;
  bool has_shared_usm = false;
  bool has_buffer_addresses = false;
};

struct Discovery {
  /// In an order that does not depend on the loader's.
  std::vector<Facts> devices;
  /// Why runtimes, platforms and devices were left out.
  std::vector<std::string> problems;
  /// The same, where a GPU may have been lost to a fault.
  std::vector<std::string> gpu_faults;
};

/// The devices are looked for once, as the loader too looks only once. So a forked child can list devices,
/// though not open them.
const Discovery& discovery();

/// The facts of the memory that a sub-device of `whole` uses: those of its tile, or else of `whole`.
Facts facts_of_memory(const Facts& whole, cl_device_id device);

}  // namespace plimsoll::detail::ocl

#pragma once

#include <string>
#include <vector>

namespace plimsoll::detail::ocl {

struct BrokenRuntime {
  std::string reason;
  /// The library is there, and is that of a GPU.
  bool is_gpu_fault = false;
};

/// Why runtimes that .icd files name do not load. The loader skips them without a word. Call it after the
/// loader has started, so that it has chosen the order in which libraries load.
std::vector<BrokenRuntime> broken_runtimes();

}  // namespace plimsoll::detail::ocl

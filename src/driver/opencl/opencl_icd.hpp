#pragma once

#include <string>
#include <vector>

namespace plimsoll::detail::ocl {

/// Why runtimes that .icd files name do not load. The loader skips them without a word. Call it after the
/// loader has started, so that it has chosen the order in which libraries load.
std::vector<std::string> broken_runtimes();

}  // namespace plimsoll::detail::ocl

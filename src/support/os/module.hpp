#pragma once

#include <plimsoll/error.hpp>
#include <string>
#include <string_view>

namespace plimsoll::detail {

/// A part of Plimsoll that needs a vendor's headers or compiler, and is loaded when it is first asked for. It
/// shares C++ classes with the core, so both must be of one release. Exceptions cross over because libstdc++
/// matches types by name.
struct Module {
  /// It is a name such as "libplimsoll_sycl.so".
  std::string_view file;
  /// These advise a user whose module was not built, and one whose module does not load.
  std::string_view how_to_build;
  std::string_view what_it_needs;
  ErrorCode failure;
};

/// Returns the module's path, wherever the prefix is. Throws Error.
std::string find_module(const Module& module);

/// Loads the module for good, and returns one of its functions.
void* load_module(const Module& module, const char* function);

}  // namespace plimsoll::detail

/// Every module exports this. Its signature never changes.
extern "C" PLIMSOLL_API const char* plimsoll_module_version() noexcept;

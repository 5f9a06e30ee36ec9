#pragma once

#include "driver/family.hpp"

// All that libplimsoll_sycl.so exports. It shares C++ classes with the core, so both must be of one release.
// Exceptions cross over because libstdc++, which DPC++ needs too, matches types by name.

extern "C" {

/// This one's signature never changes.
[[gnu::visibility("default")]] const char* plimsoll_sycl_version() noexcept;

/// Call it once, with a function that says whether the process has been forked since. The members of the
/// result need the process's mutex.
[[gnu::visibility("default")]] const plimsoll::detail::Family* plimsoll_sycl_start(bool (*is_inherited)());
}

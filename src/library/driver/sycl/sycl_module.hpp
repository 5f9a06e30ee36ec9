#pragma once

#include "library/driver/family.hpp"
#include "support/os/module.hpp"

/// What libplimsoll_sycl.so exports. Call it once, with a function that says whether the process has been
/// forked since. The members of the result need the process's mutex.
extern "C" PLIMSOLL_API const plimsoll::detail::Family* plimsoll_sycl_start(bool (*is_inherited)());

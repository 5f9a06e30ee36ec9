#pragma once

#include "library/driver/family.hpp"
#include "support/os/module.hpp"

namespace plimsoll::detail {

/// Returns the number of the libsycl that the driver uses, which is part of the names of its modules.
unsigned sycl_abi_in_use();

}  // namespace plimsoll::detail

/// What each module of the driver exports. Call it once, with a function that says whether the process has
/// been forked since. The members of the result need the process's mutex.
extern "C" PLIMSOLL_API const plimsoll::detail::Family* plimsoll_sycl_start(bool (*is_inherited)());

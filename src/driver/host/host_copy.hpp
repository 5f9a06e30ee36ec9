#pragma once

#include <span>

#include "driver/driver.hpp"

namespace plimsoll::detail {

/// Copies host memory and returns when it is done. One core cannot fill the memory bus or a GPU's link, so
/// large jobs are shared with helper threads.
void copy_on_host(std::span<const Copy> copies) noexcept;

}  // namespace plimsoll::detail

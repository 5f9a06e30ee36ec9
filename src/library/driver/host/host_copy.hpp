#pragma once

#include <span>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Whether the target of a large copy is to stay in the processor's cache, as a slab that a device reads
/// next.
enum class Cache : std::uint8_t { bypass, keep };

/// Copies host memory and returns when it is done. One core cannot fill the memory bus or a GPU's link, so
/// large jobs are shared with helper threads.
void copy_on_host(std::span<const Copy> copies, Cache cache = Cache::bypass) noexcept;

/// Says that queued copies may outlive their memory. From now on, copies skip what is no longer mapped.
void expect_unmapped_memory() noexcept;

}  // namespace plimsoll::detail

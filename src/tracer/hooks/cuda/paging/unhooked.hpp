#pragma once

#include <string_view>

/// The driver's functions that submit work and have no hook, as they are newer than this release. The gate
/// cannot hold them back. All of it is thread-safe.
namespace plimsoll::tracer::cuda {

/// Whether the driver exports such a function by that name. It may take the loader's lock.
[[nodiscard]] bool is_unhooked_submission(const char* symbol) noexcept;

/// Stops paging for good, and returns once no page is moving.
void stop_paging_for(std::string_view name) noexcept;

/// Returns what the program gets in place of such a function: a stub that stops paging, and then jumps to it.
/// CUDA's runtime looks up all functions, so only a call may count.
[[nodiscard]] void* stub_for_unhooked(std::string_view name, void* function) noexcept;

}  // namespace plimsoll::tracer::cuda

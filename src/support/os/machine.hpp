#pragma once

#include <cstddef>
#include <string>

namespace plimsoll::detail::os {

/// The size of the processor's smallest page.
std::size_t page_bytes() noexcept;

std::size_t total_memory_bytes() noexcept;
/// The memory that nothing uses, not even a cache of files.
std::size_t free_memory_bytes() noexcept;
/// The memory that programs could take without swapping. Throws Error if the system does not tell.
std::size_t available_memory_bytes();

std::string host_name();
/// All processes that share a kernel get the same text, even in containers with host names of their own.
std::string machine_id();

/// These two are for people to read.
std::string describe_system();
std::string describe_processor();

}  // namespace plimsoll::detail::os

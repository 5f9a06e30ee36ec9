#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "support/base/range.hpp"

namespace plimsoll::detail::os {

/// Starts a detached thread that takes none of the program's signals. The name has at most 15 letters.
void start_background_thread(const char* name, std::function<void()> work);

/// No two living threads have the same id. It is an address, so it differs from that of any other object.
inline const void* thread_id() noexcept { return __builtin_thread_pointer(); }
bool is_main_thread() noexcept;
/// The calling thread's stack, or an empty range if that is unknown.
Range stack_range() noexcept;

/// How many processors the calling thread may run on, and how many the main thread may. Both are at least 1.
std::size_t thread_processor_count() noexcept;
std::size_t process_processor_count() noexcept;

/// Once `prepare_barriers` has succeeded, `run_barrier_on_all_threads` has each running thread of the process
/// execute a memory barrier. Both return false where the system refuses.
bool prepare_barriers() noexcept;
bool run_barrier_on_all_threads() noexcept;

}  // namespace plimsoll::detail::os

#pragma once

#include <cstddef>

// The process has one pool of helper threads, for copies and math on the host.

namespace plimsoll::detail {

constexpr std::size_t most_pool_threads = 64;

/// Returns how many threads one job may have, its caller among them: PLIMSOLL_THREADS, or the processors that
/// the process may use. It never changes.
[[nodiscard]] std::size_t pool_threads();

using ParallelTask = void (*)(const void* context, std::size_t part, std::size_t worker) noexcept;
void parallel_for(std::size_t parts, std::size_t threads, ParallelTask task, const void* context) noexcept;

/// Calls `task(part, worker)` for each part and waits. The caller works too, and finishes alone if the
/// helpers are busy or were lost in a fork. Calls that overlap have different worker numbers, all below
/// `threads`.
template <class Task>
void parallel_for(std::size_t parts, std::size_t threads, const Task& task) noexcept {
  parallel_for(
      parts, threads,
      [](const void* context, std::size_t part, std::size_t worker) noexcept {
        (*static_cast<const Task*>(context))(part, worker);
      },
      &task);
}

}  // namespace plimsoll::detail

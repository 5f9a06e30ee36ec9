#pragma once

#include <cstddef>

// The process's helper threads, for copies and math on the host.

namespace plimsoll::detail {

constexpr std::size_t most_crew_threads = 64;

/// The threads that one job may have, its caller among them: PLIMSOLL_THREADS, or the processors that the
/// process may use. It never changes.
[[nodiscard]] std::size_t crew_threads();

using CrewTask = void (*)(const void* context, std::size_t part, std::size_t seat) noexcept;
void share_out(std::size_t parts, std::size_t threads, CrewTask task, const void* context) noexcept;

/// Calls `task(part, seat)` for each part and waits. The caller works too, and finishes alone if the helpers
/// are busy or were lost in a fork. Calls that overlap have different seats, all below `threads`.
template <class Task>
void share_out(std::size_t parts, std::size_t threads, const Task& task) noexcept {
  share_out(
      parts, threads,
      [](const void* context, std::size_t part, std::size_t seat) noexcept {
        (*static_cast<const Task*>(context))(part, seat);
      },
      &task);
}

}  // namespace plimsoll::detail

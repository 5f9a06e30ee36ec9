#pragma once

// Runtimes shut down, and the program's globals die, without regard to queued work. So the process first
// waits for that work as it exits.

namespace plimsoll::detail {

/// The registry calls this each time that it opens a device. Exit handlers run newest first, so the wait for
/// a new device then comes before the end of its runtime.
void finish_work_at_exit(bool is_new_device);

/// Tells whether the process exits with work that did not finish. What that work may touch must not be freed,
/// even though fences now count as done.
[[nodiscard]] bool has_exit_left_work() noexcept;

}  // namespace plimsoll::detail

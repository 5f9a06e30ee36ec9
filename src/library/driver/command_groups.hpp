#pragma once

#include "library/driver/driver.hpp"
#include "library/driver/runtime_task.hpp"

namespace plimsoll::detail {

/// A driver has this interface if a program describes commands in functions that the runtime calls, as SYCL's
/// command groups are. The runtime lets no such function queue anything else. Driver's rules apply.
class CommandGroups {
 public:
  CommandGroups() = default;
  CommandGroups(const CommandGroups&) = delete;
  CommandGroups& operator=(const CommandGroups&) = delete;
  virtual ~CommandGroups() = default;

  /// While it is set, the calling thread may be inside such a function. What it gives to any driver of the
  /// family is then queued all the same, ahead of the group's command.
  virtual void expect_group(bool is_expected) noexcept = 0;
  /// Throws if the calling thread is inside such a function, and that was not expected.
  virtual void refuse_unexpected_group() = 0;
  /// Names the event of the command that this thread has just queued. Until nulls are given, the thread's
  /// fences on that stream may use it, and so need no command of their own.
  virtual void offer_end(void* stream, void* event) noexcept = 0;
  /// The runtime's scheduler may hold a submission up until a task of the program's has ended. This records a
  /// fence of the same driver without waiting for that, so the fence may come after work that is queued
  /// later.
  /// For a task it does not wait at all, and for any other caller only briefly.
  virtual void record_soon(Fence& fence, void* stream, bool is_for_task) = 0;
};

/// Records a fence for a caller who may be inside a task of the runtime's, or holds a lock that one may need.
inline void record_soon(Driver& driver, Fence& fence, NativeStream stream) {
  if (CommandGroups* groups = driver.command_groups()) {
    groups->record_soon(fence, stream, is_in_runtime_task());
  } else {
    fence.record(stream);
  }
}

}  // namespace plimsoll::detail

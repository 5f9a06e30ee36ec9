#pragma once

#include <functional>
#include <mutex>

#include "library/driver/driver.hpp"
#include "library/driver/opencl/opencl_api.hpp"

namespace plimsoll::detail::ocl {

bool is_unordered(cl_command_queue queue);

/// Submits the commands that `queue_commands` queues. In a queue that is out of order they come after all
/// earlier work and before all later work, though in no order among themselves.
template <class QueueCommands>
void in_stream_order(cl_command_queue queue, const QueueCommands& queue_commands) {
  const bool needs_barriers = is_unordered(queue);
  if (needs_barriers) submit(api().clEnqueueBarrierWithWaitList, queue);
  queue_commands();
  if (needs_barriers) submit(api().clEnqueueBarrierWithWaitList, queue);
  checked(api().clFlush, queue);
}

/// An event that completes with all the work now in the queue, which it flushes.
Owned<cl_event> end_of(cl_command_queue queue);

/// Throws if the event's command failed. This, not clFinish, is how to wait for a queue: Rusticl's does not
/// wait for what was flushed before, and locks other threads out of the queue.
void await(const Owned<cl_event>& event);

/// An event that has failed counts as done, since its work is over.
class EventFence final : public Fence {
 public:
  explicit EventFence(Owned<cl_event> event = nullptr) noexcept : event_{std::move(event)} {}

  void record(NativeStream stream) override;
  [[nodiscard]] bool is_done() const override;
  void wait() const override;
  /// Null before the first record.
  [[nodiscard]] Owned<cl_event> event() const;

 private:
  mutable std::mutex mutex_;
  Owned<cl_event> event_;
};

/// Runs the host's tasks in the queues of one context. The runtime's callbacks cannot serve, as they
/// must not block. Thread-safe.
class HostTasks {
 public:
  HostTasks(cl_context context, std::string_view platform);

  void enqueue(cl_command_queue queue, std::function<void()> task);
  void order_after(cl_command_queue queue, const std::shared_ptr<const Fence>& fence);

 private:
  /// Holds the queue's later work back until `task` has run.
  void hold_during(cl_command_queue queue, std::function<void()> task);

  cl_context context_;
  bool fails_events_at_exit_;
};

}  // namespace plimsoll::detail::ocl

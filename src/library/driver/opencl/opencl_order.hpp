#pragma once

#include <functional>
#include <mutex>

#include "library/driver/driver.hpp"
#include "library/driver/errands.hpp"
#include "library/driver/opencl/opencl_api.hpp"

namespace plimsoll::detail::ocl {

bool is_unordered(Handle queue);

/// Submits the commands that `queue_commands` queues. In a queue that is out of order they come after all
/// earlier work and before all later work, though in no order among themselves.
template <class QueueCommands>
void in_stream_order(Handle queue, const QueueCommands& queue_commands) {
  const bool needs_barriers = is_unordered(queue);
  if (needs_barriers) submit(api().barrier, queue);
  queue_commands();
  if (needs_barriers) submit(api().barrier, queue);
  checked(api().flush, queue);
}

/// An event that completes with all the work now in the queue, which it flushes.
Owned end_of(Handle queue);

/// Throws if the event's command failed. This, not clFinish, is how to wait for a queue: Rusticl's does not
/// wait for what was flushed before, and locks other threads out of the queue.
void await(const Owned& event);

/// An event that has failed counts as done, since its work is over.
class EventFence final : public Fence {
 public:
  explicit EventFence(Owned event = nullptr) noexcept : event_{std::move(event)} {}

  void record(NativeStream stream) override;
  [[nodiscard]] bool is_done() const override;
  void wait() const override;
  /// Null before the first record.
  [[nodiscard]] Owned event() const;

 private:
  mutable std::mutex mutex_;
  Owned event_;
};

/// Lets the host take a turn in the queues of one context. The runtime's callbacks cannot serve, as they
/// must not block. Thread-safe.
class Turns {
 public:
  Turns(Handle context, std::string_view platform);

  void enqueue(Handle queue, std::function<void()> task);
  void order_after(Handle queue, const std::shared_ptr<const Fence>& fence);

 private:
  /// Holds the queue's later work back until `errand` has run.
  void hold_during(Handle queue, std::function<void()> errand);

  Handle context_;
  bool fails_gates_at_exit_;
  std::shared_ptr<Errands> errands_ = std::make_shared<Errands>();
};

}  // namespace plimsoll::detail::ocl

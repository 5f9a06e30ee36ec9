#include "library/driver/opencl/opencl_order.hpp"

#include "library/driver/host_task_queue.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail::ocl {
namespace {

void hold_until(cl_command_queue queue, cl_event event) {
  // A barrier that is given events waits for those alone, so it needs the others around it too.
  in_stream_order(queue, [&] { checked(api().clEnqueueBarrierWithWaitList, queue, 1U, &event, nullptr); });
}

}  // namespace

bool is_unordered(cl_command_queue queue) {
  return (ask<cl_bitfield>(api().clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) &
          CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0;
}

Owned<cl_event> end_of(cl_command_queue queue) {
  cl_event event = nullptr;
  checked(is_unordered(queue) ? api().clEnqueueBarrierWithWaitList : api().clEnqueueMarkerWithWaitList, queue,
          0U, nullptr, &event);
  Owned<cl_event> end = own(event, api().clReleaseEvent);
  checked(api().clFlush, queue);
  return end;
}

void await(const Owned<cl_event>& event) {
  cl_event handle = event.get();
  checked(api().clWaitForEvents, 1U, &handle);
}

void EventFence::record(NativeStream stream) {
  Owned<cl_event> end = end_of(as_queue(stream));
  const std::lock_guard lock{mutex_};
  event_.swap(end);
}

Owned<cl_event> EventFence::event() const {
  const std::lock_guard lock{mutex_};
  return event_;
}

bool EventFence::is_done() const {
  if (is_gone()) return true;
  const Owned<cl_event> point = event();
  return !point ||
         ask<cl_int>(api().clGetEventInfo, point.get(), CL_EVENT_COMMAND_EXECUTION_STATUS) <= CL_COMPLETE;
}

void EventFence::wait() const {
  if (is_gone()) return;
  const Owned<cl_event> point = event();
  cl_event handle = point.get();
  const cl_int status = point ? call(api().clWaitForEvents, 1U, &handle) : CL_SUCCESS;
  if (status != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) check(status, api().clWaitForEvents.name);
}

// PoCL ends without waiting for its queues, and release 3.1 aborts when a user event fails.
HostTasks::HostTasks(cl_context context, std::string_view platform)
    : context_{context}, fails_events_at_exit_{platform != "Portable Computing Language"} {}

void HostTasks::enqueue(cl_command_queue queue, std::function<void()> task) {
  hold_during(queue, [earlier = end_of(queue), task = std::move(task)] {
    // Whoever waits for the task must not wait forever because the work before it failed.
    attempt([&] { await(earlier); });
    if (!is_gone()) task();
  });
}

void HostTasks::order_after(cl_command_queue queue, const std::shared_ptr<const Fence>& fence) {
  const auto* ours = dynamic_cast<const EventFence*>(fence.get());
  const Owned<cl_event> event = ours != nullptr ? ours->event() : nullptr;
  const auto point = ours != nullptr ? std::make_shared<const EventFence>(event) : fence;
  if (point->is_done()) return;
  if (event && ask<cl_context>(api().clGetEventInfo, event.get(), CL_EVENT_CONTEXT) == context_) {
    hold_until(queue, event.get());
  } else {
    // If the other device has failed, its work is over too.
    hold_during(queue, [point] { attempt([&] { point->wait(); }); });
  }
}

void HostTasks::hold_during(cl_command_queue queue, std::function<void()> task) {
  const auto blocker = own(create(api().clCreateUserEvent, context_), api().clReleaseEvent);
  if (fails_events_at_exit_) pending_user_events().add(blocker.get());
  const auto complete_event = [blocker, is_listed = fails_events_at_exit_] {
    const CallInProgress in_progress;
    if (!is_gone() && (!is_listed || pending_user_events().remove(blocker.get())))
      api().clSetUserEventStatus.call(blocker.get(), CL_COMPLETE);
  };
  ScopeExit on_failure{complete_event};
  hold_until(queue, blocker.get());
  // A queue lives until its work is done, so its handle is not issued again while tasks are pending.
  run_for_stream(this, address_of(queue), [task = std::move(task), complete_event] {
    task();
    complete_event();
  });
  on_failure.dismiss();
}

}  // namespace plimsoll::detail::ocl

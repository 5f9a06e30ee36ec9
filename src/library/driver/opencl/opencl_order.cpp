#include "library/driver/opencl/opencl_order.hpp"

#include "support/base/scope_exit.hpp"

namespace plimsoll::detail::ocl {
namespace {

void hold_until(Handle queue, Handle event) {
  // A barrier that is given events waits for those alone, so it needs the others around it too.
  in_stream_order(queue, [&] { checked(api().barrier, queue, 1U, &event, nullptr); });
}

}  // namespace

bool is_unordered(Handle queue) {
  return (ask<Bits>(api().queue_info, queue, queue_properties) & out_of_order) != 0;
}

Owned end_of(Handle queue) {
  Handle event = nullptr;
  checked(is_unordered(queue) ? api().barrier : api().marker, queue, 0U, nullptr, &event);
  Owned end = own(event, api().event_release);
  checked(api().flush, queue);
  return end;
}

void await(const Owned& event) {
  Handle handle = event.get();
  checked(api().event_wait, 1U, &handle);
}

void EventFence::record(NativeStream stream) {
  Owned end = end_of(stream);
  const std::lock_guard lock{mutex_};
  event_.swap(end);
}

Owned EventFence::event() const {
  const std::lock_guard lock{mutex_};
  return event_;
}

bool EventFence::is_done() const {
  if (is_gone()) return true;
  const Owned point = event();
  return !point || ask<Int>(api().event_info, point.get(), event_status) <= complete;
}

void EventFence::wait() const {
  if (is_gone()) return;
  const Owned point = event();
  Handle handle = point.get();
  const Int status = point ? call(api().event_wait, 1U, &handle) : success;
  if (status != event_failed) check(status, api().event_wait.name);
}

// PoCL ends without waiting for its queues, and release 3.1 aborts when a user event fails.
Turns::Turns(Handle context, std::string_view platform)
    : context_{context}, fails_gates_at_exit_{platform != "Portable Computing Language"} {}

void Turns::enqueue(Handle queue, std::function<void()> task) {
  hold_during(queue, [earlier = end_of(queue), task = std::move(task)] {
    // Whoever waits for the task must not wait forever because the work before it failed.
    attempt([&] { await(earlier); });
    if (!is_gone()) task();
  });
}

void Turns::order_after(Handle queue, const std::shared_ptr<const Fence>& fence) {
  const auto* ours = dynamic_cast<const EventFence*>(fence.get());
  const Owned event = ours != nullptr ? ours->event() : nullptr;
  const auto point = ours != nullptr ? std::make_shared<const EventFence>(event) : fence;
  if (point->is_done()) return;
  if (event && ask<Handle>(api().event_info, event.get(), event_context) == context_) {
    hold_until(queue, event.get());
  } else {
    // If the other device has failed, its work is over too.
    hold_during(queue, [point] { attempt([&] { point->wait(); }); });
  }
}

void Turns::hold_during(Handle queue, std::function<void()> errand) {
  const Owned gate = own(create(api().event_create, context_), api().event_release);
  if (fails_gates_at_exit_) closed_gates().add(gate.get());
  const auto open_gate = [gate, is_listed = fails_gates_at_exit_] {
    const CallInProgress in_progress;
    if (!is_gone() && (!is_listed || closed_gates().remove(gate.get())))
      api().event_set.call(gate.get(), complete);
  };
  ScopeExit on_failure{open_gate};
  hold_until(queue, gate.get());
  // A queue lives until its work is done, so its handle is not issued again while errands are pending.
  errands_->push(address_of(queue), [errand = std::move(errand), open_gate] {
    errand();
    open_gate();
  });
  on_failure.dismiss();
}

}  // namespace plimsoll::detail::ocl

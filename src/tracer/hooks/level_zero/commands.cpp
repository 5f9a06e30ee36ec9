// Level Zero's launches, copies and fills, the execution of lists, and waits.

#include <algorithm>

#include "tracer/hooks/level_zero/objects.hpp"
#include "tracer/work/copy_end.hpp"

namespace plimsoll::tracer::level_zero {
namespace {

/// Returns false if the driver cannot tell. Only a thread that the program has called with the queue knows
/// that its handle is alive.
bool poll_queue(TracedQueue& queue, Handle handle) {
  const std::uint64_t submitted = queue.polled = queue.work.submitted();
  const Status status = queue.wait(handle, 0);
  if (status == success) queue.work.finish(submitted);
  return status == success || status == not_ready;
}

/// Makes a call that gives commands to a queue. `commands` passes each to its argument.
template <class Commands>
Status submit_commands(const Next& next, Handle handle, const std::shared_ptr<TracedQueue>& queue,
                       Commands commands) {
  constexpr std::uint64_t commands_between_polls = 16;
  WorkCount& work = queue->work;
  if (work.submitted() >= std::max(queue->polled.load(), work.finished()) + commands_between_polls)
    poll_queue(*queue, handle);
  queue->throttle.admit(work, [&] { return poll_queue(*queue, handle); });
  const std::uint64_t start_ns = now_ns();
  if (next() != success) return next.result();
  const std::uint64_t duration_ns = now_ns() - start_ns;
  commands([&](const ListedCommand& command) {
    const std::uint64_t number = command.event ? work.submit(*command.event) : work.submitted();
    if (command.signal != nullptr) note_signal(command.signal, {queue, number});
  });
  if (queue->is_synchronous) work.wait(work.submitted(), duration_ns);
  return success;
}

/// `describe` is given the list's context, and returns the command's event.
template <class Describe>
Status append(const Next& next, Handle handle, Handle signal, Describe describe) {
  const auto list = find_object(handle);
  if (list && list->queue)
    return submit_commands(next, handle, list->queue,
                           [&](const auto& add) { add({describe(list->context), signal}); });
  if (next() == success && list && list->commands)
    list->commands->push_back({describe(list->context), signal});
  return next.result();
}

Status append_barrier(const Next& next, Handle list, Handle signal) {
  return append(next, list, signal, [](Handle /*context*/) { return std::nullopt; });
}

Status execute_lists(const Next& next, Handle handle, Uint count, const Handle* lists, Handle signal) {
  const auto object = find_object(handle);
  if (!object || !object->queue) return next();
  return submit_commands(next, handle, object->queue, [&](const auto& add) {
    for (Handle each : std::span{lists, count}) {
      if (const auto list = find_object(each); list && list->commands) {
        std::ranges::for_each(*list->commands, add);
      } else {
        add({Event{.kind = Event::Kind::submit, .label = label_number(next.name())}});
      }
    }
    add({.signal = signal});
  });
}

CopyEnd end_in_context(Handle context, const void* pointer) {
  BlockProperties block;
  Handle device = nullptr;
  const bool is_on_device = real::block_properties(context, pointer, &block, &device) == success &&
                            (block.kind == block_on_device || block.kind == block_shared);
  const BudgetedDevice* const found = is_on_device ? find_device(device) : nullptr;
  return {detail::address_of(pointer), found != nullptr ? found->ordinal : CopyEnd::host};
}

/// The source lies in the list's context unless another is named.
Status append_copy(const Next& next, Handle list, Handle signal, void* to, const void* from, Size bytes,
                   Handle source_context = nullptr) {
  return append(next, list, signal, [&](Handle context) {
    return copy_event(end_in_context(context, to),
                      end_in_context(source_context != nullptr ? source_context : context, from), bytes);
  });
}

/// The forms of a command differ in the parameters that come just before its events.
template <class... Rest>
struct Append {
  static Status launch(const Next& next, Handle list, Handle kernel, Rest... /*rest*/, Handle signal,
                       Uint /*count*/, Handle* /*awaited*/) {
    return append(next, list, signal, [&](Handle /*context*/) {
      const auto known = find_object(kernel);
      return Event{.kind = Event::Kind::submit, .label = known ? known->label : label_number(next.name())};
    });
  }
  static Status copy(const Next& next, Handle list, void* to, const void* from, Size bytes, Rest... /*rest*/,
                     Handle signal, Uint /*count*/, Handle* /*awaited*/) {
    return append_copy(next, list, signal, to, from, bytes);
  }
  static Status fill(const Next& next, Handle list, void* /*to*/, const void* /*pattern*/,
                     Size /*pattern_bytes*/, Size /*bytes*/, Rest... /*rest*/, Handle signal, Uint /*count*/,
                     Handle* /*awaited*/) {
    return append(next, list, signal, [&](Handle /*context*/) {
      return Event{.kind = Event::Kind::submit, .label = label_number(next.name())};
    });
  }
  static Status lists(const Next& next, Handle list, Uint list_count, Handle* others, Rest... /*rest*/,
                      Handle signal, Uint /*count*/, Handle* /*awaited*/) {
    return execute_lists(next, list, list_count, others, signal);
  }
};

Status append_region(const Next& next, Handle list, void* to, const Region* region, Uint /*to_pitch*/,
                     Uint /*to_slice*/, const void* from, const Region* /*from_region*/, Uint /*from_pitch*/,
                     Uint /*from_slice*/, Handle signal, Uint /*count*/, Handle* /*awaited*/) {
  if (region == nullptr) return next();
  return append_copy(next, list, signal, to, from,
                     Size{region->width_bytes} * region->height * std::max(region->depth, 1U));
}

/// Makes a call that succeeds only if those points have been reached.
Status wait_for_points(const Next& next, std::span<const QueuePoint> points) {
  const std::uint64_t start_ns = now_ns();
  if (next() != success) return next.result();
  std::uint64_t duration_ns = now_ns() - start_ns;
  for (const auto& [queue, commands] : points) {
    if (queue) queue->work.wait(commands, std::exchange(duration_ns, 0));
  }
  return success;
}

template <class... Timeout>
Status wait_for_signal(const Next& next, Handle signal, Timeout... /*timeout*/) {
  return wait_for_points(next, std::array{point_of(signal)});
}

Status wait_for_queue(const Next& next, Handle handle, std::uint64_t /*timeout*/) {
  const auto object = find_object(handle);
  if (!object || !object->queue) return next();
  return wait_for_points(next, std::array{QueuePoint{object->queue, object->queue->work.submitted()}});
}

Status wait_for_device(const Next& next, Handle device) {
  std::vector<QueuePoint> points;
  if (const BudgetedDevice* const found = device != nullptr ? find_device(device) : nullptr) {
    for (const auto& queue : queues_on(found->number)) points.push_back({queue, queue->work.submitted()});
  }
  return wait_for_points(next, points);
}

/// A program that resets an event knows that it has been signalled, perhaps from another queue's progress.
Status reset_event(const Next& next, Handle event) {
  if (const auto [queue, commands] = point_of(event); queue) queue->work.finish(commands);
  return next();
}

Status reset_list(const Next& next, Handle handle) {
  const auto list = find_object(handle);
  if (next() == success && list && list->commands) list->commands->clear();
  return next.result();
}

using Groups = std::array<Uint, 3>;

}  // namespace

PLIMSOLL_ZE_HOOK(zeCommandListAppendLaunchKernel, Append<const Groups*>::launch);
PLIMSOLL_ZE_HOOK(zeCommandListAppendLaunchCooperativeKernel, Append<const Groups*>::launch);
PLIMSOLL_ZE_HOOK(zeCommandListAppendLaunchKernelIndirect, Append<const Groups*>::launch);
PLIMSOLL_ZE_HOOK(zeCommandListAppendLaunchKernelWithParameters, Append<const Groups*, const void*>::launch);
PLIMSOLL_ZE_HOOK(zeCommandListAppendLaunchKernelWithArguments,
                 Append<Groups, Groups, void**, const void*>::launch);
PLIMSOLL_ZE_HOOK(zeCommandListAppendMemoryCopy, Append<>::copy);
PLIMSOLL_ZE_HOOK(zeCommandListAppendMemoryCopyWithParameters, Append<const void*>::copy);
PLIMSOLL_ZE_HOOK(zeCommandListAppendMemoryCopyRegion, append_region);
PLIMSOLL_ZE_HOOK(zeCommandListAppendMemoryCopyFromContext,
                 [](const Next& next, Handle list, void* to, Handle context, const void* from, Size bytes,
                    Handle signal, Uint,
                    Handle*) { return append_copy(next, list, signal, to, from, bytes, context); });
PLIMSOLL_ZE_HOOK(zeCommandListAppendMemoryFill, Append<>::fill);
PLIMSOLL_ZE_HOOK(zeCommandListAppendMemoryFillWithParameters, Append<const void*>::fill);
PLIMSOLL_ZE_HOOK(zeCommandListAppendSignalEvent, append_barrier);
PLIMSOLL_ZE_HOOK(zeCommandListAppendBarrier, [](const Next& next, Handle list, Handle signal, Uint, Handle*) {
  return append_barrier(next, list, signal);
});
PLIMSOLL_ZE_HOOK(zeCommandListReset, reset_list);

PLIMSOLL_ZE_HOOK(zeCommandQueueExecuteCommandLists, execute_lists);
PLIMSOLL_ZE_HOOK(zeCommandListImmediateAppendCommandListsExp, Append<>::lists);
PLIMSOLL_ZE_HOOK(zeCommandListImmediateAppendCommandListsWithParameters, Append<const void*>::lists);

PLIMSOLL_ZE_HOOK(zeCommandQueueSynchronize, wait_for_queue);
PLIMSOLL_ZE_HOOK(zeCommandListHostSynchronize, wait_for_queue);
PLIMSOLL_ZE_HOOK(zeDeviceSynchronize, wait_for_device);
PLIMSOLL_ZE_HOOK(zeEventHostSynchronize, wait_for_signal<std::uint64_t>);
PLIMSOLL_ZE_HOOK(zeEventQueryStatus, wait_for_signal<>);
PLIMSOLL_ZE_HOOK(zeEventHostReset, reset_event);
PLIMSOLL_ZE_HOOK(zeFenceHostSynchronize, wait_for_signal<std::uint64_t>);
PLIMSOLL_ZE_HOOK(zeFenceQueryStatus, wait_for_signal<>);

}  // namespace plimsoll::tracer::level_zero

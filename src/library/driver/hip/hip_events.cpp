#include "library/driver/hip/hip_events.hpp"

#include "library/driver/hip/hip_library.hpp"
#include "library/driver/polling.hpp"

namespace plimsoll::detail {
namespace {

/// The time from an event to itself is known once it has happened, and this call looks at no stream.
cu::Result query_event(cu::Handle event) {
  const HipLibrary& library = HipLibrary::get();
  float milliseconds = 0;
  const cu::Result result = library.call(library.event_elapsed, &milliseconds, event, event);
  return result == rocm::never_recorded ? cu::success : result;
}

cu::Result poll_event(cu::Handle event) {
  cu::Result result = cu::success;
  poll_until([&] { return (result = query_event(event)) != cu::not_ready; });
  return result;
}

cu::Result order_after_event(cu::Handle stream, cu::Handle event, unsigned flags) {
  const HipLibrary& library = HipLibrary::get();
  const cu::Result result = library.call(library.alike.stream_wait, HipLibrary::native(stream), event, flags);
  // This refusal does the capture no harm. The event's work was queued before it began, so the host can wait.
  return result == rocm::capture_isolation ? poll_event(event) : result;
}

}  // namespace

void adapt_hip_events(CudaFunctions& api) {
  const HipLibrary& library = HipLibrary::get();
  if (!library.event_elapsed) return;
  api.event_create.call = [](cu::Handle* event, unsigned flags) {
    const HipLibrary& loaded = HipLibrary::get();
    return loaded.call(loaded.alike.event_create, event, flags & ~cu::event_disable_timing);
  };
  api.event_query = {query_event, library.event_elapsed.name};
  api.event_synchronize = {poll_event, library.event_elapsed.name};
  api.stream_wait.call = order_after_event;
}

}  // namespace plimsoll::detail

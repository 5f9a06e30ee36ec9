// Events. As in ROCm 6.3, each remembers the stream of its last record, and goes by what that stream does
// now.

#include <thread>

#include "stand_in/hip/runtime.hpp"

using namespace plimsoll::test;

namespace {

struct EventNotes {
  bool is_timed = false;
  /// Null before the first record.
  Stream* stream = nullptr;
  unsigned polls = 0;
};

/// Needs the state's lock.
std::map<hipEvent_t, EventNotes>& event_notes() {
  static auto* const notes = new std::map<hipEvent_t, EventNotes>;
  return *notes;
}

/// Needs the state's lock.
Capture* capture_on_stream_of(hipEvent_t event) {
  const Stream* stream = event_notes().at(event).stream;
  return stream != nullptr ? stream->capture() : nullptr;
}

hipError_t ruin_capture_on_stream_of(hipEvent_t event) {
  return noted(entry([&] {
    if (Capture* capture = capture_on_stream_of(event)) ruin(*capture, captured_event);
  }));
}

}  // namespace

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  const hipError_t error = as_cuda_into(event, cuEventCreate, flags);
  const StateLock lock{state().mutex};
  if (error == hipSuccess) event_notes()[*event] = {.is_timed = (flags & hipEventDisableTiming) == 0};
  return error;
}

hipError_t hipEventDestroy(hipEvent_t event) {
  entry([&] { event_notes().erase(event); });
  return as_cuda(cuEventDestroy_v2, event);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  const hipError_t error = as_cuda(cuEventRecord, event, twin_of(stream));
  if (error != hipSuccess) return error;
  return noted(entry([&] {
    EventNotes& notes = event_notes().at(event);
    notes = {notes.is_timed, &stream_of(twin_of(stream))};
  }));
}

hipError_t hipEventQuery(hipEvent_t event) {
  const hipError_t error = ruin_capture_on_stream_of(event);
  return error != hipSuccess ? error : as_cuda(cuEventQuery, event);
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  const hipError_t error = ruin_capture_on_stream_of(event);
  return error != hipSuccess ? error : as_cuda(cuEventSynchronize, event);
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  const hipError_t error = noted(entry([&] {
    if (capture_on_stream_of(event) != nullptr && !event_of(event).capture) throw Failure{capture_isolation};
  }));
  return error != hipSuccess ? error : as_cuda(cuStreamWaitEvent, twin_of(stream), event, flags);
}

/// Only from an event to itself.
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  return noted(entry([&] {
    require(start == stop);
    *milliseconds = 0;
    EventNotes& notes = event_notes().at(start);
    if (notes.stream == nullptr || !notes.is_timed) throw Failure{invalid_handle};
    const Event& event = event_of(start);
    SimulatedGpu& gpu = event.context->gpu;
    if (gpu.has_reached(event.point)) return;
    // To keep polling is to wait, and the device then gets there by itself.
    constexpr unsigned polls_of_a_wait = 8;
    if (++notes.polls == polls_of_a_wait)
      std::thread{[&gpu, point = event.point] { gpu.run_to(point); }}.detach();
    throw Failure{cu::not_ready};
  }));
}

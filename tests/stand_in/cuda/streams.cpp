#include <atomic>

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

/// For the calls that a capturing stream forbids in any mode.
Stream& uncaptured_stream(cu::Handle handle) {
  Stream& stream = stream_of(handle);
  if (Capture* capture = stream.capture()) ruin(*capture, capture_unsupported);
  return stream;
}

Event& uncaptured_event(cu::Handle handle) {
  Event& event = event_of(handle);
  if (event.capture) {
    event.context->gpu.violate("a captured event was queried");
    ruin(*event.capture, captured_event);
  }
  note_unsafe_call();
  return event;
}

void block_on(SimulatedGpu& gpu, const SimulatedGpu::Point& point, StateLock& lock) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the lock goes.
  const SimulatedGpu::Point copy = point;
  lock.unlock();
  gpu.run_to(copy);
}

}  // namespace

cu::Result cuStreamCreate(cu::Handle* handle, unsigned /*flags*/) {
  return entry([&] {
    Context& context = current_context();
    auto& destroyed = state().destroyed_streams;
    if (destroyed.empty()) destroyed.push_back(&state().streams.emplace_back());
    *destroyed.back() = {&context, context.gpu.create_stream(), context.id};
    *handle = destroyed.back();
    destroyed.pop_back();
  });
}

cu::Result cuStreamDestroy_v2(cu::Handle handle) {
  return entry([&] {
    Stream& stream = stream_of(handle);
    if (Capture* capture = stream.capture()) {
      capture->has_ended = true;
      state().captures.erase(capture);
    }
    stream.queue = nullptr;
    state().destroyed_streams.push_back(&stream);
  });
}

cu::Result cuStreamGetId(cu::Handle handle, std::uint64_t* id) {
  return entry([&] { *id = SimulatedGpu::id_of(*uncaptured_stream(handle).queue); });
}

cu::Result cuStreamGetCtx(cu::Handle handle, cu::Handle* context) {
  return entry([&] {
    Stream& stream = uncaptured_stream(handle);
    *context = stream.is_green ? cu::Handle{&stream} : stream.context;
  });
}

cu::Result cuStreamGetCtx_v2(cu::Handle handle, cu::Handle* context, cu::Handle* green) {
  return entry([&] {
    Stream& stream = uncaptured_stream(handle);
    *context = stream.context;
    *green = stream.is_green ? &stream : nullptr;
  });
}

cu::Result cuStandInGreenStream(cu::Handle* handle) {
  const cu::Result result = cuStreamCreate(handle, cu::stream_non_blocking);
  return result != cu::success ? result : entry([&] { stream_of(*handle).is_green = true; });
}

cu::Result cuStreamQuery(cu::Handle handle) {
  return entry([&] {
    const Stream& stream = uncaptured_stream(handle);
    note_unsafe_call();
    SimulatedGpu& gpu = stream.context->gpu;
    if (!gpu.has_reached(gpu.end_of(stream.queue))) throw Failure{cu::not_ready};
  });
}

cu::Result cuStreamWaitValue32_v2(cu::Handle stream, cu::Pointer address, std::uint32_t value,
                                  unsigned flags) {
  return entry([&] {
    const Region* region = region_at(address);
    require(region != nullptr && region->is_on_host() && address % 4 == 0 &&
            flags == cu::wait_until_at_least);
    submit(stream_of(stream), {[=] {
             const std::atomic_ref word{*static_cast<std::uint32_t*>(detail::pointer_to(address))};
             while (static_cast<std::int32_t>(word.load() - value) < 0)
               std::this_thread::sleep_for(std::chrono::microseconds{50});
           }});
  });
}

cu::Result cuStreamSynchronize(cu::Handle handle) {
  return entry([&](StateLock& lock) {
    const Stream& stream = uncaptured_stream(handle);
    note_unsafe_call();
    block_on(stream.context->gpu, stream.context->gpu.end_of(stream.queue), lock);
  });
}

cu::Result cuStreamWaitEvent(cu::Handle stream_handle, cu::Handle event_handle, unsigned /*flags*/) {
  return entry([&] {
    Stream& stream = stream_of(stream_handle);
    const Event& event = event_of(event_handle);
    SimulatedGpu& gpu = stream.context->gpu;
    gpu.admit(Call::wait);
    if (stream.capture() != nullptr && stream.joined != event.capture)
      ruin(*stream.joined, capture_isolation);
    if (event.capture) {
      stream.joined = event.capture;
    } else if (event.context == stream.context) {
      gpu.order_after(*stream.queue, event.point);
    } else {
      gpu.enqueue(*stream.queue,
                  [other = &event.context->gpu, point = event.point] { other->run_to(point); });
    }
  });
}

cu::Result cuEventCreate(cu::Handle* handle, unsigned flags) {
  return entry([&] {
    Context& context = current_context();
    context.gpu.admit(Call::make_event);
    auto event = std::make_unique<Event>(Event{&context, context.id});
    event->keeps_time = (flags & cu::event_disable_timing) == 0;
    *handle = event.get();
    state().events[*handle] = std::move(event);
  });
}

cu::Result cuEventDestroy_v2(cu::Handle handle) {
  return entry([&] { state().events.erase(&event_of(handle)); });
}

cu::Result cuEventRecord(cu::Handle event_handle, cu::Handle stream_handle) {
  return entry([&] {
    Event& event = event_of(event_handle);
    const Stream& stream = stream_of(stream_handle);
    if (event.context != stream.context) throw Failure{invalid_handle};
    stream.context->gpu.admit(Call::record);
    event.capture = stream.capture() != nullptr ? stream.joined : nullptr;
    event.point = stream.context->gpu.end_of(stream.queue);
    event.first_query.reset();
  });
}

cu::Result cuEventQuery(cu::Handle handle) {
  return entry([&] {
    Event& event = uncaptured_event(handle);
    SimulatedGpu& gpu = event.context->gpu;
    if (gpu.has_reached(event.point)) return;
    // To keep polling is to wait, and the device then gets there by itself.
    const auto now = std::chrono::steady_clock::now();
    if (!event.first_query) event.first_query = now;
    if (now > *event.first_query && now - *event.first_query > std::chrono::milliseconds{5}) {
      event.first_query = std::chrono::steady_clock::time_point::max();
      std::thread{[&gpu, point = event.point] { gpu.run_to(point); }}.detach();
    }
    throw Failure{cu::not_ready};
  });
}

/// Each command takes a millisecond.
cu::Result cuEventElapsedTime(float* milliseconds, cu::Handle start_handle, cu::Handle end_handle) {
  return entry([&] {
    const Event& start = uncaptured_event(start_handle);
    const Event& end = uncaptured_event(end_handle);
    if (!start.keeps_time || !end.keeps_time || !start.point.stream || start.point.stream != end.point.stream)
      throw Failure{invalid_handle};
    if (!end.context->gpu.has_reached(end.point)) throw Failure{cu::not_ready};
    *milliseconds = static_cast<float>(end.point.position - start.point.position);
  });
}

cu::Result cuEventSynchronize(cu::Handle handle) {
  return entry([&](StateLock& lock) {
    const Event& event = uncaptured_event(handle);
    block_on(event.context->gpu, event.point, lock);
  });
}

cu::Result cuLaunchHostFunc(cu::Handle stream, cu::HostFunction function, void* data) {
  return entry([&] {
    submit(stream_of(stream), {[=] { run_as_callback(function, data); }});
    ++state().counts.host_functions;
  });
}

}  // namespace plimsoll::test

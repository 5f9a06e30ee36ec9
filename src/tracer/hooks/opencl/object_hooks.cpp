// Contexts, queues, programs, kernels, samplers and events, and the waits.

#include "support/base/error.hpp"
#include "tracer/hooks/opencl/layer.hpp"

namespace plimsoll::inject::opencl {
namespace {

template <auto Member, Event::Object Kind>
void hook_creation() {
  install(next.*Member, [](auto first, auto... rest) -> Handle {
    Handle made = (next.*Member)(first, rest...);
    if (const Call call; call && !is_heap_calling()) {
      Handle maker = nullptr;
      if constexpr (std::is_same_v<decltype(first), Handle>) maker = first;
      detail::attempt([&] { state().create(Kind, made, maker); });
    }
    return made;
  });
}

template <auto Retain, auto Release>
void hook_references() {
  install(next.*Retain, [](Handle handle) {
    if (is_traced()) state().retain(handle);
    return (next.*Retain)(handle);
  });
  install(next.*Release, [](Handle handle) {
    if (is_traced()) state().release(handle);
    return (next.*Release)(handle);
  });
}

Int create_kernels(Handle program, Uint room, Handle* kernels, Uint* count) {
  Uint own_count = 0;
  if (count == nullptr) count = &own_count;
  const Int status = next.kernels_create(program, room, kernels, count);
  if (const Call call; call && status == ocl::success && kernels != nullptr) {
    detail::attempt([&] {
      for (Handle kernel : std::span{kernels, std::min(room, *count)}) {
        state().create(Event::Object::kernel, kernel, program);
      }
    });
  }
  return status;
}

// A wait holds no Call while it lasts, as runtimes run the program's callbacks in it.
Int finish_queue(Handle queue) {
  mirror::Mirror::Finish finish;
  if (const Call call; call) detail::attempt([&] { finish = state().begin_finish(queue); });
  const Int status = next.finish(queue);
  if (!finish.queue) return status;
  const Call call;
  if (status == ocl::success) detail::attempt([&] { mirror::Mirror::end_finish(finish); });
  if (is_out_of_memory(status)) mirror::Mirror::fail(*finish.queue, label_number(next.finish.name));
  return status;
}

Int wait_for_events(Uint count, const Handle* events) {
  const std::uint64_t start_ns = now_ns();
  const Int status = next.event_wait(count, events);
  if (const Call call; call && status == ocl::success) {
    detail::attempt([&] { state().waited_for({events, count}, start_ns); });
  }
  return status;
}

Int hide_own_reference(Handle event, Uint what, Size room, void* answer, Size* answer_bytes) {
  const Int status = next.event_info(event, what, room, answer, answer_bytes);
  if (what != ocl::event_references || status != ocl::success || answer == nullptr || !is_traced())
    return status;
  detail::attempt([&] {
    Uint& references = *static_cast<Uint*>(answer);
    if (references > 1 && state().holds(event)) --references;
  });
  return status;
}

struct EventCallback {
  void (*function)(Handle, Int, void*);
  void* data;
};

/// The runtime calls it once.
void run_event_callback(Handle event, Int status, void* data) {
  const std::unique_ptr<EventCallback> callback{static_cast<EventCallback*>(data)};
  const bool was_in_callback = std::exchange(mirror::is_in_event_callback, true);
  callback->function(event, status, callback->data);
  mirror::is_in_event_callback = was_in_callback;
}

Int set_event_callback(Handle event, Int when, ocl::Callback function, void* data) {
  if (function == nullptr) return next.event_on_status(event, when, function, data);
  auto* const callback =
      new (std::nothrow) EventCallback{reinterpret_cast<decltype(EventCallback::function)>(function), data};
  if (callback == nullptr) return ocl::out_of_host_memory;
  const Int status =
      next.event_on_status(event, when, reinterpret_cast<ocl::Callback>(run_event_callback), callback);
  if (status != ocl::success) delete callback;
  return status;
}

}  // namespace

void hook_objects() {
  using enum Event::Object;
  hook_creation<&Next::context_create, context>();
  hook_creation<&Next::context_create_by_type, context>();
  hook_references<&Next::context_retain, &Next::context_release>();
  hook_creation<&Next::queue_create, stream>();
  hook_creation<&Next::queue_create_with, stream>();
  hook_references<&Next::queue_retain, &Next::queue_release>();
  hook_creation<&Next::program_create, program>();
  hook_creation<&Next::program_load, program>();
  hook_creation<&Next::program_translate, program>();
  hook_creation<&Next::program_built_in, program>();
  hook_creation<&Next::program_link, program>();
  hook_references<&Next::program_retain, &Next::program_release>();
  hook_creation<&Next::kernel_create, kernel>();
  hook_creation<&Next::kernel_clone, kernel>();
  install(next.kernels_create, create_kernels);
  hook_references<&Next::kernel_retain, &Next::kernel_release>();
  hook_creation<&Next::sampler_create, other>();
  hook_creation<&Next::sampler_create_with, other>();
  hook_references<&Next::sampler_retain, &Next::sampler_release>();
  hook_creation<&Next::event_create, event>();
  hook_references<&Next::event_retain, &Next::event_release>();
  install(next.event_info, hide_own_reference);
  install(next.finish, finish_queue);
  install(next.event_wait, wait_for_events);
  if (run_settings().max_in_flight != 0) install(next.event_on_status, set_event_callback);
}

}  // namespace plimsoll::inject::opencl

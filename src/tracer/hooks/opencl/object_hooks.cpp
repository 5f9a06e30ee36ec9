// Contexts, queues, programs, kernels, samplers and events, and the waits.

#include "support/base/error.hpp"
#include "tracer/hooks/opencl/layer.hpp"

namespace plimsoll::tracer::opencl {
namespace {

template <auto Member, Event::Object Kind>
void hook_creation() {
  install(next.*Member, [](auto first, auto... rest) {
    auto* const made = (next.*Member)(first, rest...);
    if (const Call call; call && !is_heap_calling()) {
      Handle maker = nullptr;
      // A context is made from a list of properties, and every other object from a handle.
      if constexpr (Kind != Event::Object::context) maker = first;
      detail::attempt([&] { state().create(Kind, made, maker); });
    }
    return made;
  });
}

template <auto Retain, auto Release>
void hook_references() {
  install(next.*Retain, [](auto* handle) {
    if (is_traced()) state().retain(handle);
    return (next.*Retain)(handle);
  });
  install(next.*Release, [](auto* handle) {
    if (is_traced()) state().release(handle);
    return (next.*Release)(handle);
  });
}

cl_int create_kernels(cl_program program, cl_uint room, cl_kernel* kernels, cl_uint* count) {
  cl_uint own_count = 0;
  if (count == nullptr) count = &own_count;
  const cl_int status = next.clCreateKernelsInProgram(program, room, kernels, count);
  if (const Call call; call && status == CL_SUCCESS && kernels != nullptr) {
    detail::attempt([&] {
      for (cl_kernel kernel : std::span{kernels, std::min(room, *count)}) {
        state().create(Event::Object::kernel, kernel, program);
      }
    });
  }
  return status;
}

// A wait holds no Call while it lasts, as runtimes run the program's callbacks in it.
cl_int finish_queue(cl_command_queue queue) {
  queues::RuntimeState::Finish finish;
  if (const Call call; call) detail::attempt([&] { finish = state().begin_finish(queue); });
  const cl_int status = next.clFinish(queue);
  if (!finish.queue) return status;
  const Call call;
  if (status == CL_SUCCESS) detail::attempt([&] { queues::RuntimeState::end_finish(finish); });
  if (is_out_of_memory(status)) queues::RuntimeState::fail(*finish.queue, label_number(next.clFinish.name));
  return status;
}

cl_int wait_for_events(cl_uint count, const cl_event* events) {
  const std::uint64_t start_ns = now_ns();
  const cl_int status = next.clWaitForEvents(count, events);
  if (const Call call; call && status == CL_SUCCESS) {
    detail::attempt([&] { state().waited_for({reinterpret_cast<const Handle*>(events), count}, start_ns); });
  }
  return status;
}

cl_int hide_own_reference(cl_event event, cl_uint what, std::size_t room, void* answer,
                          std::size_t* answer_bytes) {
  const cl_int status = next.clGetEventInfo(event, what, room, answer, answer_bytes);
  if (what != CL_EVENT_REFERENCE_COUNT || status != CL_SUCCESS || answer == nullptr || !is_traced())
    return status;
  detail::attempt([&] {
    cl_uint& references = *static_cast<cl_uint*>(answer);
    if (references > 1 && state().holds(event)) --references;
  });
  return status;
}

struct EventCallback {
  void (*function)(cl_event, cl_int, void*);
  void* data;
};

/// The runtime calls it once.
void run_event_callback(cl_event event, cl_int status, void* data) {
  const std::unique_ptr<EventCallback> callback{static_cast<EventCallback*>(data)};
  const bool was_in_callback = std::exchange(queues::is_in_event_callback, true);
  callback->function(event, status, callback->data);
  queues::is_in_event_callback = was_in_callback;
}

cl_int set_event_callback(cl_event event, cl_int when, void (*function)(cl_event, cl_int, void*),
                          void* data) {
  if (function == nullptr) return next.clSetEventCallback(event, when, function, data);
  auto* const callback = new (std::nothrow) EventCallback{function, data};
  if (callback == nullptr) return CL_OUT_OF_HOST_MEMORY;
  const cl_int status = next.clSetEventCallback(event, when, run_event_callback, callback);
  if (status != CL_SUCCESS) delete callback;
  return status;
}

}  // namespace

void hook_objects() {
  using enum Event::Object;
  hook_creation<&NextLayer::clCreateContext, context>();
  hook_creation<&NextLayer::clCreateContextFromType, context>();
  hook_references<&NextLayer::clRetainContext, &NextLayer::clReleaseContext>();
  hook_creation<&NextLayer::clCreateCommandQueue, stream>();
  hook_creation<&NextLayer::clCreateCommandQueueWithProperties, stream>();
  hook_references<&NextLayer::clRetainCommandQueue, &NextLayer::clReleaseCommandQueue>();
  hook_creation<&NextLayer::clCreateProgramWithSource, program>();
  hook_creation<&NextLayer::clCreateProgramWithBinary, program>();
  hook_creation<&NextLayer::clCreateProgramWithIL, program>();
  hook_creation<&NextLayer::clCreateProgramWithBuiltInKernels, program>();
  hook_creation<&NextLayer::clLinkProgram, program>();
  hook_references<&NextLayer::clRetainProgram, &NextLayer::clReleaseProgram>();
  hook_creation<&NextLayer::clCreateKernel, kernel>();
  hook_creation<&NextLayer::clCloneKernel, kernel>();
  install(next.clCreateKernelsInProgram, create_kernels);
  hook_references<&NextLayer::clRetainKernel, &NextLayer::clReleaseKernel>();
  hook_creation<&NextLayer::clCreateSampler, other>();
  hook_creation<&NextLayer::clCreateSamplerWithProperties, other>();
  hook_references<&NextLayer::clRetainSampler, &NextLayer::clReleaseSampler>();
  hook_creation<&NextLayer::clCreateUserEvent, event>();
  hook_references<&NextLayer::clRetainEvent, &NextLayer::clReleaseEvent>();
  install(next.clGetEventInfo, hide_own_reference);
  install(next.clFinish, finish_queue);
  install(next.clWaitForEvents, wait_for_events);
  if (run_settings().max_in_flight != 0) install(next.clSetEventCallback, set_event_callback);
}

}  // namespace plimsoll::tracer::opencl

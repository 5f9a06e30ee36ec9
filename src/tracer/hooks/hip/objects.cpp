// HIP's devices, and the objects on them.

#include <string>

#include "tracer/hooks/hip/hooks.hpp"

namespace plimsoll::tracer::hip {
namespace {

cu::Handle context_of_thread() {
  int ordinal = 0;
  return real::get_device(&ordinal) == cu::success ? detail::pointer_to(static_cast<unsigned>(ordinal) + 1)
                                                   : nullptr;
}

void record_runtime_version() {
  int version = 0;
  if (real::runtime_version(&version) != cu::success) return;
  const int major = version / rocm::version_of(1, 0);
  const int minor = version % rocm::version_of(1, 0) / rocm::version_of(0, 1);
  record_fact("HIP runtime", std::to_string(major) + "." + std::to_string(minor));
}

constexpr StreamApi amd{.family = "hip",
                        .device_traits = detail::device_traits::of_hip,
                        .current_context = context_of_thread,
                        .record_versions = record_runtime_version,
                        .card_of = card_of,
                        .legacy_stream = 0,
                        .current_ordinal = real::get_device,
                        .device_name = real::device_name,
                        .device_total = real::device_total,
                        .memory_info = real::memory_info,
                        .event_create = real::event_create,
                        .event_destroy = real::event_destroy,
                        .event_record = real::event_record,
                        .event_query = real::event_query,
                        .is_capturing = real::is_capturing,
                        .exchange_capture_mode = real::exchange_capture_mode,
                        .peek_error = &real::peek_error,
                        .take_error = &real::take_error,
                        .on_first_request = start_sampling,
                        .event_elapsed = &real::event_elapsed};

template <class... Rest>
Status create_blocking_stream(const Next& next, cu::Handle* made, Rest... /*rest*/) {
  return tracker().create_stream(next, made, 0);
}

using Object = Event::Object;

}  // namespace

Tracker& tracker() {
  // All look-ups come before the tracer's first lock, and no thread waits for another to make them.
  if (static std::atomic<bool> has_found_all{false}; !has_found_all) [[unlikely]] {
    PLIMSOLL_HIP_TRACER_FUNCTIONS(PLIMSOLL_FIND_NOW)
    has_found_all = true;
  }
  static auto* const instance = new Tracker{amd};
  return *instance;
}

PLIMSOLL_HIP_HOOK(hipDeviceReset, [](const Next& next) {
  cu::Handle context = context_of_thread();
  return tracker().end_context(next, context, [&] {
    blocks().remove_all(context);
    return true;
  });
});

PLIMSOLL_HIP_HOOK(hipStreamCreate, create_blocking_stream<>);
PLIMSOLL_HIP_HOOK(hipExtStreamCreateWithCUMask, create_blocking_stream<std::uint32_t, const std::uint32_t*>);
PLIMSOLL_HIP_HOOK(hipStreamCreateWithFlags, On::create_stream<>);
PLIMSOLL_HIP_HOOK(hipStreamCreateWithPriority, On::create_stream<int>);
PLIMSOLL_HIP_HOOK(hipStreamDestroy, On::destroy<Object::stream>);

PLIMSOLL_HIP_HOOK(hipEventCreate, On::create<Object::event>);
PLIMSOLL_HIP_HOOK(hipEventCreateWithFlags, On::create<Object::event, unsigned>);
PLIMSOLL_HIP_HOOK(hipEventDestroy, On::destroy<Object::event>);

PLIMSOLL_HIP_HOOK(hipModuleLoad, On::create<Object::program, const char*>);
PLIMSOLL_HIP_HOOK(hipModuleLoadData, On::create<Object::program, const void*>);
PLIMSOLL_HIP_HOOK(hipModuleLoadDataEx, On::create<Object::program, const void*, unsigned, int*, void**>);
PLIMSOLL_HIP_HOOK(hipModuleUnload, On::destroy<Object::program>);

PLIMSOLL_HIP_HOOK(hipGraphCreate, On::create_without_context<Object::graph, unsigned>);
PLIMSOLL_HIP_HOOK(hipGraphClone, On::create_without_context<Object::graph, cu::Handle>);
PLIMSOLL_HIP_HOOK(hipGraphDestroy, On::destroy<Object::graph>);
PLIMSOLL_HIP_HOOK(hipGraphInstantiate,
                  On::create<Object::graph, cu::Handle, cu::Handle*, char*, std::size_t>);
PLIMSOLL_HIP_HOOK(hipGraphInstantiateWithFlags, On::create<Object::graph, cu::Handle, std::uint64_t>);
PLIMSOLL_HIP_HOOK(hipGraphExecDestroy, On::destroy<Object::graph>);

}  // namespace plimsoll::tracer::hip

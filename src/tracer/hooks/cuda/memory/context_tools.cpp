#include "tracer/hooks/cuda/memory/context_tools.hpp"

namespace plimsoll::tracer::cuda {

OwnedEvent make_event() {
  cu::Handle event = nullptr;
  real::event_create(&event, cu::event_disable_timing);
  return OwnedEvent{event};
}

cu::Handle active_primary_context(cu::Device device) {
  unsigned flags = 0;
  int is_active = 0;
  cu::Handle context = nullptr;
  if (real::primary_state(device, &flags, &is_active) != cu::success || is_active == 0 ||
      real::context_retain(&context, device) != cu::success) {
    return nullptr;
  }
  real::context_release(device);
  return context;
}

cu::Handle owning_context() {
  cu::Handle current = tracker().api.current_context();
  cu::Device device = 0;
  if (current == nullptr || tracker().knows_context(current) || real::context_device(&device) != cu::success)
    return current;
  cu::Handle primary = active_primary_context(device);
  return primary != nullptr ? primary : current;
}

OwnedEvent mark_context(cu::Handle context) {
  const HiddenCalls hidden{tracker().api};
  const InContext inside{context};
  OwnedEvent event = make_event();
  if (!event) return event;
  const auto status =
      tracker().unless_capturing(context, [&] { return real::context_record(context, event.get()); });
  if (status != cu::success) event.reset();
  return event;
}

std::optional<Status> wait_for_context(cu::Handle context) {
  const HiddenCalls hidden{tracker().api};
  const InContext inside{context};
  if (const OwnedEvent event = mark_context(context)) return real::event_synchronize(event.get());
  if (!tracker().unless_capturing(context, [] { return cu::success; })) return std::nullopt;
  return real::context_synchronize();
}

}  // namespace plimsoll::tracer::cuda

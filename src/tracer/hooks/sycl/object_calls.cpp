// Contexts, queues, programs, kernels and events, and the waits.

#include <algorithm>
#include <array>

#include "tracer/hooks/sycl/subscriber.hpp"

namespace plimsoll::tracer::ur {
namespace {

struct Creation {
  std::string_view name;
  Event::Object object;
  std::size_t made_at;
};

/// The first argument of each, but for a context, is what it is made from.
constexpr std::array creations{
    Creation{"urContextCreate", Event::Object::context, 3},
    Creation{"urContextCreateWithNativeHandle", Event::Object::context, 5},
    Creation{"urQueueCreate", Event::Object::stream, 3},
    Creation{"urQueueCreateWithNativeHandle", Event::Object::stream, 4},
    Creation{"urProgramCreateWithIL", Event::Object::program, 4},
    Creation{"urProgramCreateWithBinary", Event::Object::program, 6},
    Creation{"urProgramLink", Event::Object::program, 4},
    Creation{"urKernelCreate", Event::Object::kernel, 2},
    Creation{"urCommandBufferCreateExp", Event::Object::graph, 3},
};

/// `verb` is "Retain" or "Release".
bool counts_references(std::string_view name, const std::string& verb) {
  constexpr std::array kinds{"urContext", "urQueue", "urProgram", "urKernel", "urEvent"};
  return name == "urCommandBuffer" + verb + "Exp" ||
         std::ranges::any_of(kinds, [&](const char* kind) { return name == kind + verb; });
}

Handlers handlers_for_creation(const Creation& creation) {
  return {.end = [&creation](Invocation& call) {
    if (!call.has_succeeded() || is_heap_calling()) return;
    Handle maker = creation.object == Event::Object::context ? nullptr : call.at<Handle>(0);
    state().create(creation.object, *call.at<Handle*>(creation.made_at), maker);
  }};
}

/// Not every back end lets an event outlive its context.
void begin_context_release(Invocation& call) {
  if (state().release(call.at<Handle>(0))) state().drop_events_of(call.at<Handle>(0));
}

void end_queue_finish(Invocation& call) {
  if (call.has_succeeded()) {
    queues::RuntimeState::end_finish(call.finish);
  } else if (call.finish.queue && is_out_of_memory(*call.result)) {
    queues::RuntimeState::fail(*call.finish.queue, label_number("urQueueFinish"));
  }
}

void end_event_wait(Invocation& call) {
  if (call.has_succeeded()) state().waited_for({call.at<const Handle*>(1), call.at<Uint>(0)}, call.start_ns);
}

void end_device_listing(Invocation& call) {
  const Handle* const devices = call.at<Handle*>(3);
  const Uint* const found = call.at<Uint*>(4);
  if (!call.has_succeeded() || devices == nullptr) return;
  note_devices({devices, std::min(call.at<Uint>(2), found != nullptr ? *found : UINT32_MAX)});
}

}  // namespace

std::optional<Handlers> handlers_for_objects(std::string_view name) {
  if (const auto* creation = std::ranges::find(creations, name, &Creation::name);
      creation != creations.end()) {
    return handlers_for_creation(*creation);
  }
  if (name == "urContextRelease") return Handlers{begin_context_release};
  if (counts_references(name, "Retain"))
    return Handlers{[](Invocation& call) { state().retain(call.at<Handle>(0)); }};
  if (counts_references(name, "Release"))
    return Handlers{[](Invocation& call) { state().release(call.at<Handle>(0)); }};
  if (name == "urQueueFinish") {
    return Handlers{[](Invocation& call) { call.finish = state().begin_finish(call.at<Handle>(0)); },
                    end_queue_finish};
  }
  if (name == "urEventWait")
    return Handlers{[](Invocation& call) { call.start_ns = now_ns(); }, end_event_wait};
  if (name == "urDeviceGet") return Handlers{.end = end_device_listing};
  return std::nullopt;
}

}  // namespace plimsoll::tracer::ur

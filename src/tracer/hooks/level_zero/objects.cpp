// Level Zero's queues, lists, modules, kernels, events and fences.

#include "tracer/hooks/level_zero/objects.hpp"

#include <mutex>
#include <unordered_map>

#include "support/base/error.hpp"

namespace plimsoll::tracer::level_zero {
namespace {

struct ObjectTable {
  std::mutex mutex;
  std::unordered_map<Handle, TracedObject> objects;
  std::unordered_map<Handle, QueuePoint> signals;
};
constexpr auto* object_table = never_destroyed<ObjectTable>;

Event object_event(Event::Kind kind, Handle handle, const TracedObject& object) noexcept {
  return {.kind = kind,
          .device = object.device.value_or(0),
          .stream = object.queue ? object.queue->work.stream() : 0,
          .address = detail::address_of(handle),
          .label = object.label,
          .memory = number_of(object.kind)};
}

void add_object(Handle handle, const TracedObject& object) {
  if (object.device) record_here(object_event(Event::Kind::create, handle, object));
  const std::lock_guard lock{object_table().mutex};
  object_table().objects.insert_or_assign(handle, object);
}

/// Makes the call, which leaves a handle at `made`. `describe` gets the number of the device.
template <class Describe>
Status create_object(const Next& next, Handle device, const Handle* made, Describe describe) {
  const BudgetedDevice* const found = next() == success ? find_device(device) : nullptr;
  if (found != nullptr) add_object(*made, describe(found->number));
  return next.result();
}

/// oneMKL builds modules for SYCL through Level Zero. Such objects alone must not list the card a second
/// time.
Status create_plain(const Next& next, Handle device, const Handle* made, Event::Object kind) {
  if (!has_used_a_device()) return next();
  return create_object(next, device, made, [&](std::uint64_t number) { return TracedObject{kind, number}; });
}

template <const auto& Wait>
Status create_queue(const Next& next, Handle context, Handle device, const QueueRequest* request,
                    Handle* made) {
  return create_object(next, device, made, [&](std::uint64_t number) {
    return TracedObject{Event::Object::stream, number, context, 0,
                        std::make_shared<TracedQueue>(number, Wait, request->mode == mode_synchronous)};
  });
}

Status create_list(const Next& next, Handle context, Handle device, const void* /*request*/, Handle* made) {
  return create_object(next, device, made, [&](std::uint64_t number) {
    return TracedObject{
        .device = number, .context = context, .commands = std::make_shared<std::vector<ListedCommand>>()};
  });
}

Status create_kernel(const Next& next, Handle module, const KernelRequest* request, Handle* made) {
  if (next() != success) return next.result();
  add_object(*made, {.kind = Event::Object::kernel,
                     .device = find_object(module).value_or(TracedObject{}).device,
                     .label = label_number(request->name)});
  return success;
}

template <Event::Object Kind>
Status create_signal(const Next& next, Handle /*owner*/, const void* /*request*/, Handle* made) {
  return create_plain(next, nullptr, made, Kind);
}

/// The object is forgotten first, as another thread may get its handle before the call has returned.
Status destroy_object(Status (*target)(Handle), Handle handle) {
  if (!is_traced()) return target(handle);
  detail::attempt([&] {
    std::unique_lock lock{object_table().mutex};
    object_table().signals.erase(handle);
    const auto node = object_table().objects.extract(handle);
    lock.unlock();
    if (node.empty() || !node.mapped().device) return;
    // A queue may be destroyed only when it is idle.
    if (const auto& queue = node.mapped().queue) queue->work.finish(queue->work.submitted());
    record(object_event(Event::Kind::destroy, handle, node.mapped()));
  });
  return target(handle);
}

}  // namespace

std::optional<TracedObject> find_object(Handle handle) {
  const std::lock_guard lock{object_table().mutex};
  const auto found = object_table().objects.find(handle);
  return found == object_table().objects.end() ? std::nullopt : std::optional{found->second};
}

std::vector<std::shared_ptr<TracedQueue>> queues_on(std::uint64_t device) {
  std::vector<std::shared_ptr<TracedQueue>> queues;
  const std::lock_guard lock{object_table().mutex};
  for (const auto& [handle, object] : object_table().objects) {
    if (object.queue && object.device == device) queues.push_back(object.queue);
  }
  return queues;
}

void note_signal(Handle signal, QueuePoint point) {
  const std::lock_guard lock{object_table().mutex};
  object_table().signals.insert_or_assign(signal, std::move(point));
}

QueuePoint point_of(Handle signal) {
  const std::lock_guard lock{object_table().mutex};
  const auto found = object_table().signals.find(signal);
  return found == object_table().signals.end() ? QueuePoint{} : found->second;
}

PLIMSOLL_ZE_HOOK(zeCommandQueueCreate, create_queue<real::wait_for_queue>);
PLIMSOLL_ZE_HOOK(zeCommandListCreateImmediate, create_queue<real::wait_for_list>);
PLIMSOLL_ZE_HOOK(zeCommandListCreate, create_list);
PLIMSOLL_ZE_HOOK(zeModuleCreate,
                 [](const Next& next, Handle, Handle device, const void*, Handle* made, Handle*) {
                   return create_plain(next, device, made, Event::Object::program);
                 });
PLIMSOLL_ZE_HOOK(zeKernelCreate, create_kernel);
PLIMSOLL_ZE_HOOK(zeEventCreate, create_signal<Event::Object::event>);
PLIMSOLL_ZE_HOOK(zeEventCounterBasedCreate,
                 [](const Next& next, Handle, Handle device, const void*, Handle* made) {
                   return create_plain(next, device, made, Event::Object::event);
                 });
PLIMSOLL_ZE_HOOK(zeFenceCreate, create_signal<Event::Object::other>);

PLIMSOLL_ZE_HOOK(zeCommandQueueDestroy, destroy_object);
PLIMSOLL_ZE_HOOK(zeCommandListDestroy, destroy_object);
PLIMSOLL_ZE_HOOK(zeModuleDestroy, destroy_object);
PLIMSOLL_ZE_HOOK(zeKernelDestroy, destroy_object);
PLIMSOLL_ZE_HOOK(zeEventDestroy, destroy_object);
PLIMSOLL_ZE_HOOK(zeFenceDestroy, destroy_object);

}  // namespace plimsoll::tracer::level_zero

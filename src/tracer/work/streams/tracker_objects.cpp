// The tracker's devices, contexts and other objects.

#include <string>

#include "tracer/work/streams/tracker.hpp"

namespace plimsoll::tracer {

std::optional<TracedDevice> Tracker::current_device() {
  int ordinal = 0;
  if (api.current_ordinal(&ordinal) != cu::success) return std::nullopt;
  return device(ordinal);
}

TracedDevice Tracker::device(int ordinal) {
  {
    const std::lock_guard lock{mutex_};
    if (const auto known = device_numbers_.find(ordinal); known != device_numbers_.end()) {
      return {ordinal, known->second};
    }
  }
  std::array<char, 256> product{};
  std::size_t total_bytes = 0;
  api.device_name(product.data(), static_cast<int>(product.size()) - 1, ordinal);
  api.device_total(&total_bytes, ordinal);
  const std::uint64_t number = device_number(std::string{api.family} + ":" + std::to_string(ordinal),
                                             product.data(), total_bytes, api.device_traits);
  bool is_first = false;
  {
    const std::lock_guard lock{mutex_};
    is_first = device_numbers_.empty();
    device_numbers_[ordinal] = number;
  }
  if (is_first) api.record_versions();
  return {ordinal, number};
}

BudgetedDevice Tracker::with_budget(TracedDevice device) {
  std::unique_lock lock{mutex_};
  if (const auto known = budgets_.find(device.ordinal); known != budgets_.end())
    return {device.number, device.ordinal, known->second};
  lock.unlock();
  // The driver says what is free only for the thread's device.
  const auto current = current_device();
  auto figures = current && current->ordinal == device.ordinal ? read_memory() : std::nullopt;
  if (!figures) {
    api.device_total(&figures.emplace().total_bytes, device.ordinal);
    figures->free_bytes = figures->total_bytes;
  }
  BudgetCounter* budget = &BudgetCounter::of_device(device.number, api.card_of(device.ordinal),
                                                    figures->total_bytes, figures->free_bytes);
  lock.lock();
  const bool is_first = budgets_.emplace(device.ordinal, budget).second;
  lock.unlock();
  if (is_first && api.on_first_request != nullptr) api.on_first_request(device);
  return {device.number, device.ordinal, budget};
}

std::optional<MemoryFigures> Tracker::read_memory() const {
  const HiddenCalls hidden{api};
  MemoryFigures figures;
  if (api.memory_info(&figures.free_bytes, &figures.total_bytes) != cu::success) return std::nullopt;
  return figures;
}

void Tracker::record_object(Event::Kind what, const ObjectKey& key, const Object& object,
                            bool goes_with_context) {
  if (!object.is_recorded) return;
  Event event{.kind = what,
              .device = object.device.number,
              .address = detail::address_of(key.second),
              .memory = number_of(key.first),
              .count = goes_with_context ? 1U : 0U};
  if (what == Event::Kind::create) {
    record_here(std::move(event));
  } else {
    record(std::move(event));
  }
}

void Tracker::add_object(const Next& next, Event::Object kind, cu::Handle handle, Object object) {
  object.is_recorded = !next.is_from_plimsoll();
  {
    const std::lock_guard lock{mutex_};
    if (!objects_.try_emplace({kind, handle}, object).second) return;
  }
  record_object(Event::Kind::create, {kind, handle}, object);
}

Status Tracker::call_or_trim_heaps(const Next& next) const {
  const Status status = next();
  return status == cu::out_of_memory && api.trim_heaps != nullptr && api.trim_heaps() ? next() : status;
}

Status Tracker::create(const Next& next, Event::Object kind, const cu::Handle* made, Owner owner) {
  const Status status = call_or_trim_heaps(next);
  if (status != cu::success || made == nullptr || *made == nullptr) return status;
  add_object(next, kind, *made,
             {.context = owner == Owner::context ? api.current_context() : nullptr,
              .device = current_device().value_or(TracedDevice{})});
  return status;
}

Status Tracker::create_stream(const Next& next, const cu::Handle* made, unsigned flags) {
  const Status status = call_or_trim_heaps(next);
  if (status != cu::success) return status;
  add_object(next, Event::Object::stream, *made,
             {.context = api.current_context(),
              .device = current_device().value_or(TracedDevice{}),
              .is_blocking = (flags & cu::stream_non_blocking) == 0});
  return status;
}

Status Tracker::create_context(const Next& next, const cu::Handle* made, int ordinal) {
  const Status status = call_or_trim_heaps(next);
  if (status == cu::success) {
    add_object(next, Event::Object::context, *made, {.context = *made, .device = device(ordinal)});
  }
  return status;
}

Status Tracker::destroy(const Next& next, Event::Object kind, cu::Handle handle) {
  // First, as another thread may be given the same handle as soon as the driver has it back.
  if (kind == Event::Object::stream) close_stream(handle);
  std::unique_lock lock{mutex_};
  const auto entry = objects_.extract({kind, handle});
  if (kind == Event::Object::program) labels_.clear();
  lock.unlock();
  if (entry) record_object(Event::Kind::destroy, entry.key(), entry.mapped());
  return next();
}

std::vector<cu::Handle> Tracker::contexts() {
  std::vector<cu::Handle> handles;
  const std::lock_guard lock{mutex_};
  for (auto each = objects_.lower_bound({Event::Object::context, nullptr});
       each != objects_.end() && each->first.first == Event::Object::context; ++each) {
    handles.push_back(each->first.second);
  }
  return handles;
}

bool Tracker::knows_context(cu::Handle context) {
  const std::lock_guard lock{mutex_};
  return objects_.contains({Event::Object::context, context});
}

Status Tracker::end_context(const Next& next, cu::Handle context, const std::function<bool()>& has_ended) {
  if (context == nullptr) return next();
  std::vector<std::shared_ptr<Stream>> streams;
  {
    const std::lock_guard polling{polling_mutex_};
    std::unique_lock lock{mutex_};
    for_each_stream([&](const auto& traced) {
      if (traced->context() == context) streams.push_back(traced);
    });
    lock.unlock();
    for (const auto& traced : streams) traced->drop_markers();
  }
  const Point point = context_point(context);
  const std::uint64_t start_ns = now_ns();
  const Status status = next();
  if (status != cu::success || !has_ended()) return status;
  note_wait(point, start_ns);
  {
    const std::lock_guard polling{polling_mutex_};
    std::erase_if(captures_, [&](const auto& each) { return each.second == context; });
  }

  std::vector<std::pair<ObjectKey, Object>> ended;
  std::unique_lock lock{mutex_};
  for (const auto& traced : streams) traced->after.clear();
  std::erase_if(streams_, [&](const auto& entry) { return entry.second->context() == context; });
  std::erase_if(objects_, [&](const auto& entry) {
    if (entry.second.context != context) return false;
    ended.emplace_back(entry);
    return true;
  });
  labels_.clear();
  lock.unlock();
  for (const auto& [key, object] : ended)
    record_object(Event::Kind::destroy, key, object, key.first != Event::Object::context);
  return status;
}

}  // namespace plimsoll::tracer

// The tracker's streams: their commands, their order and the waits for them.

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "tracer/work/streams/tracker.hpp"

namespace plimsoll::tracer {
namespace {

constexpr std::size_t most_retired_streams = 1024;
constexpr std::size_t most_kernel_labels = 1U << 16U;
constexpr std::size_t longest_kernel_name = 240;

/// It also leaves out what has been waited for, which keeps points short.
void extend(Tracker::Point& point, const std::shared_ptr<Tracker::Stream>& traced, std::uint64_t commands) {
  std::erase_if(point, [](const auto& part) { return part.second <= part.first->work.waited(); });
  if (commands <= traced->work.waited()) return;
  const auto known = std::ranges::find(point, traced, &Tracker::Point::value_type::first);
  if (known == point.end()) {
    if (point.size() == most_retired_streams) point.erase(point.begin());
    point.emplace_back(traced, commands);
  } else {
    known->second = std::max(known->second, commands);
  }
}

std::string readable_kernel_name(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> demangled{
      std::string_view{name}.starts_with("_Z") ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr)
                                               : nullptr,
      std::free};
  const std::string_view text = demangled ? demangled.get() : name;
  return text.size() <= longest_kernel_name ? std::string{text}
                                            : std::string{text.substr(0, longest_kernel_name)} + "...";
}

}  // namespace

/// Its address names a thread's per-thread streams, which end with it.
class Tracker::ThreadStreams {
 public:
  ThreadStreams() = default;
  ThreadStreams(const ThreadStreams&) = delete;
  ThreadStreams& operator=(const ThreadStreams&) = delete;
  ~ThreadStreams() {
    const Call call;
    for (Tracker* user : users_) {
      if (!call || user == nullptr) continue;
      const std::lock_guard lock{user->mutex_};
      user->retire_streams([&](const StreamKey& key) { return key.second == this; });
    }
  }

  static const void* name_for(Tracker& user) {
    thread_local ThreadStreams streams;
    streams.users_.at(streams.users_[0] == nullptr || streams.users_[0] == &user ? 0 : 1) = &user;
    return &streams;
  }

 private:
  std::array<Tracker*, 2> users_{};
};

bool Tracker::is_capturing(cu::Handle stream) const {
  int status = cu::capture_status_none;
  return api.is_capturing(stream, &status) != cu::success || status != cu::capture_status_none;
}

std::uint64_t Tracker::stream_number(cu::Handle stream) {
  const auto traced = traced_stream_of(stream);
  return traced ? traced->work.stream() : 0;
}

std::shared_ptr<Tracker::Stream> Tracker::active_stream(cu::Handle stream) {
  return is_capturing(stream) ? nullptr : traced_stream_of(stream);
}

std::shared_ptr<Tracker::Stream> Tracker::traced_stream_of(cu::Handle stream) {
  const bool is_legacy = detail::address_of(stream) <= cu::legacy_stream;
  const bool is_per_thread = detail::address_of(stream) == cu::per_thread_stream;
  StreamKey key{nullptr, stream};
  if (is_legacy) key = {api.current_context(), nullptr};
  if (is_per_thread) key = {api.current_context(), ThreadStreams::name_for(*this)};

  Object origin{.is_blocking = is_per_thread};
  {
    const std::lock_guard lock{mutex_};
    if (const auto known = streams_.find(key); known != streams_.end()) return known->second;
    if (const auto made = objects_.find({Event::Object::stream, stream}); made != objects_.end()) {
      origin = made->second;
    }
  }
  if (origin.context == nullptr) {
    const auto current = current_device();
    if (!current) return nullptr;
    origin.context = api.current_context();
    origin.device = *current;
  }
  std::call_once(has_probe_, [&] { add_probe([this] { poll_streams(); }); });

  const auto entry = [&](const StreamKey& its_key, cu::Handle handle) {
    if (const auto known = streams_.find(its_key); known != streams_.end()) return known->second;
    auto traced = std::make_shared<Stream>(api, origin.context, handle, origin.device.number);
    traced->is_legacy = its_key.second == nullptr;
    return streams_[its_key] = std::move(traced);
  };
  const std::lock_guard lock{mutex_};
  auto traced = entry(key, stream);
  if (origin.is_blocking && !traced->legacy) {
    traced->legacy = entry({origin.context, nullptr}, detail::pointer_to(api.legacy_stream));
  }
  return traced;
}

void Tracker::retire_streams(const std::function<bool(const StreamKey&)>& is_over) {
  std::erase_if(streams_, [&](const auto& entry) {
    if (!is_over(entry.first)) return false;
    retired_.push_back(entry.second);
    return true;
  });
}

void Tracker::close_stream(cu::Handle stream) {
  {
    const std::lock_guard polling{polling_mutex_};
    captures_.erase(stream);
  }
  std::shared_ptr<Stream> traced;
  {
    const std::lock_guard lock{mutex_};
    const auto entry = streams_.extract({nullptr, stream});
    if (!entry) return;
    traced = entry.mapped();
    if (traced->work.waited() != traced->work.submitted()) {
      retired_.push_back(traced);
    } else {
      traced->after.clear();  // Streams that have waited for each other would keep each other alive.
    }
  }
  if (traced->work.finished() == traced->work.submitted()) {
    traced->drop_markers();
  } else if (!is_capturing(stream)) {
    traced->mark();
  }
}

void Tracker::poll_streams() {
  const std::lock_guard polling{polling_mutex_};
  if (!captures_.empty()) return;
  std::vector<std::shared_ptr<Stream>> busy;
  std::vector<std::shared_ptr<Stream>> done;
  {
    const std::lock_guard lock{mutex_};
    std::size_t remaining = retired_.size();
    std::erase_if(retired_, [&](const auto& traced) {
      if (remaining-- <= most_retired_streams && traced->work.waited() != traced->work.submitted())
        return false;
      traced->after.clear();  // Streams that wait for each other would never be freed.
      done.push_back(traced);
      return true;
    });
    for_each_stream([&](const auto& traced) {
      if (traced->work.finished() != traced->work.submitted()) busy.push_back(traced);
    });
  }
  for (const auto& traced : busy) traced->poll();
  for (const auto& traced : done) traced->drop_markers();
}

std::uint64_t Tracker::finished_commands() {
  std::uint64_t commands = 0;
  const std::lock_guard lock{mutex_};
  for_each_stream([&](const auto& traced) { commands += traced->work.finished(); });
  return commands;
}

Tracker::Point Tracker::point_of(const std::shared_ptr<Stream>& traced) const {
  Point point;
  const auto add = [&](const std::shared_ptr<Stream>& part) {
    extend(point, part, part->work.submitted());
    for (const auto& [earlier, commands] : part->after) extend(point, earlier, commands);
  };
  add(traced);
  if (traced->legacy) extend(point, traced->legacy, traced->after_legacy.load(std::memory_order_relaxed));
  if (traced->is_legacy) {
    for_each_stream([&](const auto& other) {
      if (other->legacy == traced) add(other);
    });
  }
  return point;
}

Tracker::Point Tracker::context_point(cu::Handle context) {
  if (context == nullptr) context = api.current_context();
  Point point;
  const std::lock_guard lock{mutex_};
  for_each_stream([&](const auto& traced) {
    const std::uint64_t commands = traced->work.submitted();
    if (traced->context() == context && commands > traced->work.waited())
      point.emplace_back(traced, commands);
  });
  return point;
}

void Tracker::note_wait(const Point& point, std::uint64_t start_ns) {
  if (point.empty()) return;
  // The time is told once, so that waits add up.
  std::uint64_t duration_ns = now_ns() - start_ns;
  for (const auto& [traced, commands] : point) {
    if (commands > traced->work.waited()) traced->work.wait(commands, std::exchange(duration_ns, 0));
  }
}

Status Tracker::submit_erased(const Next& next, cu::Handle stream, const std::function<Event()>& describe,
                              Waits waits) {
  const auto traced = is_captured(next, stream) ? nullptr : traced_stream_of(stream);
  if (!traced) return next();
  traced->admit();
  if (traced->legacy) traced->after_legacy.store(traced->legacy->work.submitted(), std::memory_order_relaxed);
  if (waits == Waits::no) {
    const Status status = call_or_trim_heaps(next);
    if (status == cu::success) traced->count(describe());
    return status;
  }
  Point point;
  {
    const std::lock_guard lock{mutex_};
    point = point_of(traced);
  }
  const std::uint64_t start_ns = now_ns();
  const Status status = next();
  if (status != cu::success) return status;
  const Event command = describe();
  if (command.memory == number_of(Event::Direction::within_device) ||
      command.memory == number_of(Event::Direction::between_devices)) {
    traced->count(command);
    return status;
  }
  point.emplace(point.begin(), traced, traced->work.submit(command));
  note_wait(point, start_ns);
  return status;
}

void Tracker::count_also(const Next& next, cu::Handle handle, const Event& command) {
  if (const auto traced = traced_stream_of(stream_of(next, handle))) traced->count(command);
}

std::uint64_t Tracker::kernel_label(const void* kernel, const char* (*name_of)(const void*)) {
  {
    const std::lock_guard lock{mutex_};
    if (const auto known = labels_.find(kernel); known != labels_.end()) return known->second;
  }
  const char* name = nullptr;
  {
    const HiddenCalls hidden{api};
    name = name_of(kernel);
  }
  const std::uint64_t label = label_number(name != nullptr ? readable_kernel_name(name) : "kernel");
  const std::lock_guard lock{mutex_};
  if (labels_.size() == most_kernel_labels) labels_.clear();
  return labels_[kernel] = label;
}

Status Tracker::launch(const Next& next, cu::Handle handle, const void* kernel,
                       const char* (*name_of)(const void*)) {
  return submit(next, handle,
                [&] { return Event{.kind = Event::Kind::submit, .label = kernel_label(kernel, name_of)}; });
}

Status Tracker::submit_named(const Next& next, cu::Handle handle) {
  return launch(next, handle, next.name(), [](const void* name) { return static_cast<const char*>(name); });
}

namespace {

Status wait_for_point(const Next& next, const Tracker::Point& point) {
  const std::uint64_t start_ns = point.empty() ? 0 : now_ns();
  const Status status = next();
  if (status == cu::success) Tracker::note_wait(point, start_ns);
  return status;
}

}  // namespace

Status Tracker::wait_for_stream(const Next& next, cu::Handle handle) {
  Point point;
  if (const auto traced = active_stream(stream_of(next, handle))) {
    const std::lock_guard lock{mutex_};
    point = point_of(traced);
  }
  return wait_for_point(next, point);
}

Status Tracker::wait_for_event(const Next& next, cu::Handle event) {
  Point point;
  {
    const std::lock_guard lock{mutex_};
    if (const auto known = objects_.find({Event::Object::event, event}); known != objects_.end()) {
      point = known->second.point;
    }
  }
  return wait_for_point(next, point);
}

Status Tracker::wait_for_context(const Next& next, cu::Handle context) {
  return wait_for_point(next, context_point(context));
}

Status Tracker::record_event(const Next& next, cu::Handle event, cu::Handle handle) {
  Point point;
  if (const auto traced = active_stream(stream_of(next, handle))) {
    if (traced->legacy)
      traced->after_legacy.store(traced->legacy->work.submitted(), std::memory_order_relaxed);
    const std::lock_guard lock{mutex_};
    point = point_of(traced);
  }
  const Status status = next();
  if (status != cu::success) return status;
  const std::lock_guard lock{mutex_};
  if (const auto known = objects_.find({Event::Object::event, event}); known != objects_.end()) {
    known->second.point = std::move(point);
  }
  return status;
}

Status Tracker::order_after(const Next& next, cu::Handle handle, cu::Handle event) {
  const Status status = next();
  const auto traced = status == cu::success ? active_stream(stream_of(next, handle)) : nullptr;
  if (!traced) return status;
  const std::lock_guard lock{mutex_};
  if (const auto known = objects_.find({Event::Object::event, event}); known != objects_.end()) {
    for (const auto& [earlier, commands] : known->second.point) {
      if (earlier != traced) extend(traced->after, earlier, commands);
    }
  }
  return status;
}

bool Tracker::has_capture() {
  const std::lock_guard polling{polling_mutex_};
  return !captures_.empty();
}

std::optional<Status> Tracker::unless_capturing(cu::Handle context, const std::function<Status()>& call) {
  const std::lock_guard polling{polling_mutex_};
  // A capture in a green context is one in its primary context too.
  const bool is_capturing = std::ranges::any_of(
      captures_, [&](const auto& each) { return each.second == context || !knows_context(each.second); });
  return is_capturing ? std::nullopt : std::optional{call()};
}

Status Tracker::begin_capture(const Next& next, cu::Handle handle) {
  cu::Handle stream = stream_of(next, handle);
  const auto traced = next.is_nested() ? nullptr : traced_stream_of(stream);
  const std::lock_guard polling{polling_mutex_};
  const Status status = next();
  if (status == cu::success) captures_.emplace(stream, traced ? traced->context() : nullptr);
  return status;
}

Status Tracker::end_capture(const Next& next, cu::Handle handle, const cu::Handle* graph) {
  // A ruined capture ends with an error, and a call on the wrong thread or stream does not end one.
  cu::Handle stream = stream_of(next, handle);
  const bool was_capturing = is_capturing(stream);
  const Status status = next.is_nested() ? next() : create(next, Event::Object::graph, graph, Owner::process);
  if (was_capturing && (status == cu::success || !is_capturing(stream))) {
    const std::lock_guard polling{polling_mutex_};
    (void)captures_.extract(stream);
  }
  return status;
}

}  // namespace plimsoll::tracer

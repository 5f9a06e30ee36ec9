#include "command/report/process_state.hpp"

#include <utility>

#include "support/base/error.hpp"

namespace plimsoll::detail::report {
namespace {

std::uint64_t object_key(const Event& event) noexcept { return event.address ^ (event.memory << 58U); }

template <class T>
void keep_every_other(std::vector<T>& values) {
  for (std::size_t index = 1; 2 * index < values.size(); ++index) values[index] = values[2 * index];
  values.resize((values.size() + 1) / 2);
}

template <class T>
void add_once(std::vector<T>& values, T value) {
  if (values.size() < rules::most_facts && std::ranges::find(values, value) == values.end()) {
    values.push_back(std::move(value));
  }
}

}  // namespace

ProcessState::ProcessState(SymbolTable& symbols, Quotas& quotas)
    : quotas_{quotas},
      stacks_{symbols, quotas},
      host_series_{quotas.processes.used()},
      most_rows_{quotas.processes.used() <= 128 ? 2048U : 256U} {}

void ProcessState::prefetch_for(const Event& event) const {
  if (event.kind != Event::Kind::allocate && event.kind != Event::Kind::free) return;
  const auto device = devices_.find(event.device);
  if (device != devices_.end()) device->second.state.prefetch_for(event);
}

void ProcessState::follow(const Event& event) {
  std::uint64_t& time_ns = activity_.clock.time_ns;
  if (summary_.totals.events++ == 0) summary_.start_ns = event.time_ns;
  raise_to(time_ns, event.time_ns);
  const bool ends_something = event.kind == Event::Kind::free || event.kind == Event::Kind::destroy;
  activity_.is_tearing_down = summary_.has_ended_in_order || (ends_something && event.count != 0);

  using enum Event::Kind;
  switch (event.kind) {
    case label:
    case module:
    case frame: stacks_.define(event); break;
    case process:
    case fact:
    case notice: note_text(event); break;
    case end: summary_.has_ended_in_order = true; break;
    case sample: note_sample(event); break;
    case Event::Kind::complete:
    case wait: this->complete(event); break;
    case create:
    case destroy: follow_object(event); break;
    case use:
      if (const auto known = devices_.find(event.device); known != devices_.end())
        known->second.state.use(event);
      break;
    case part:
    case symbol:
    case exit: break;
    default:
      if (event.kind == release && event.memory != 0) {
        objects_.release(object_key(event));
      } else if (DeviceState* state = device_of(event)) {
        follow_on_device(event, *state);
      }
  }
}

DeviceState* ProcessState::device_of(const Event& event) {
  if (const auto known = devices_.find(event.device); known != devices_.end()) return &known->second.state;
  if (!quotas_.devices.take()) return nullptr;
  return &devices_.emplace(event.device, TrackedDevice{{activity_, stacks_, quotas_}}).first->second.state;
}

void ProcessState::follow_on_device(const Event& event, DeviceState& device) {
  using Kind = Event::Kind;
  if (event.kind == Kind::allocate || event.kind == Kind::free) follow_block(event, device);
  if (event.kind == Kind::submit || event.kind == Kind::copy) submit(event, device);
  if (event.kind == Kind::release) device.release(event.address);
  if (event.kind == Kind::device) device.name(event);
  if (event.kind == Kind::move) copies_.move(event, device);
  if (event.kind == Kind::spill) device.spill(event);
  if (event.kind == Kind::paging) device.page(event);
  if (event.kind == Kind::advice) copies_.advise(event, device);
  if (event.kind == Kind::failure) {
    ++summary_.totals.failures;
    device.refuse(event);
  }
}

void ProcessState::follow_block(const Event& event, DeviceState& device) {
  all_bytes_ -= device.all_bytes();
  lazy_bytes_ -= device.lazy_bytes();
  const bool is_free = event.kind == Event::Kind::free;
  if (is_free) {
    ++summary_.totals.frees;
    device.free(event);
  } else {
    if (event.bytes > rules::most_bytes - all_bytes_ - device.all_bytes()) {
      fail(ErrorCode::bad_file, "more than 256 PiB are allocated at once");
    }
    ++summary_.totals.allocations;
    add_to(summary_.totals.allocated_bytes, event.bytes);
    if (was_last_a_free_) ++activity_.clock.turnovers;
    device.allocate(event);
    ++activity_.serial;
  }
  was_last_a_free_ = is_free;
  all_bytes_ += device.all_bytes();
  lazy_bytes_ += device.lazy_bytes();
  raise_to(host_.allocated_bytes, all_bytes_);
  raise_to(host_.lazy_bytes, lazy_bytes_);
}

void ProcessState::follow_object(const Event& event) {
  objects_.remove(object_key(event));
  if (event.kind == Event::Kind::destroy || object_key(event) == 0) return;
  if (event.memory == number_of(Event::Object::program)) ++row_.novelties;
  const std::uint64_t object =
      std::clamp(event.memory, number_of(Event::Object::event), number_of(Event::Object::other));
  objects_.add(object_key(event), {.is_on_host = true}, {.stack = stacks_.index_of(event.stack)}, object);
  ++activity_.serial;
}

void ProcessState::note_sample(const Event& event) {
  const std::uint64_t bytes = std::min(event.bytes, rules::most_bytes);
  if (event.memory == number_of(Event::Gauge::host_resident)) {
    host_.is_known = true;
    host_.bytes = static_cast<std::int64_t>(bytes);
    raise_to(summary_.peak_host_resident_bytes, bytes);
    host_series_.set(activity_.clock.time_ns, bytes);
  } else if (event.memory <= number_of(Event::Gauge::budget)) {
    if (DeviceState* device = device_of(event))
      device->sample(static_cast<Event::Gauge>(event.memory), bytes);
  }
}

void ProcessState::note_text(const Event& event) {
  const bool is_held_back =
      event.kind == Event::Kind::notice && event.memory == number_of(Event::Notice::held_back);
  if (is_held_back) add_to(summary_.held_back_ns, event.count);
  if (event.kind == Event::Kind::process) summary_.id = event.count;
  if (is_held_back || event.text.empty() || !quotas_.take_text(event.text)) return;
  if (event.kind == Event::Kind::process) {
    summary_.command = event.text;
  } else if (event.kind == Event::Kind::notice) {
    add_once(summary_.notices, event.text);
    const auto is = [&](Event::Notice notice) { return event.memory == number_of(notice); };
    if (is(Event::Notice::blind) || is(Event::Notice::recording_stopped))
      add_once(summary_.unseen, event.text);
    if (is(Event::Notice::outside_budget)) summary_.outside_budget = event.text;
    if (is(Event::Notice::paging_stopped) || is(Event::Notice::own_allocator))
      add_once(summary_.paging_obstacles, event.text);
  } else {
    std::string_view value = event.text;
    const std::string_view name = take_field(value);
    add_once(summary_.facts, Fact{std::string{name}, std::string{value}});
  }
}

void ProcessState::submit(const Event& event, DeviceState& device) {
  Clock& clock = activity_.clock;
  const std::uint32_t stack = stacks_.index_of(event.stack);
  if ((clock.commands & (row_stride_ - 1)) == 0) add_row(stack);
  ++clock.commands;
  device.note_command(event.kind == Event::Kind::copy ? event.bytes : 0);
  ++activity_.serial;

  if (event.kind == Event::Kind::copy) {
    copies_.copy(event, stack, device);
    if (event.memory == number_of(Event::Direction::to_device)) add_to(row_.uploaded_bytes, event.bytes);
    if (event.memory == number_of(Event::Direction::from_device)) {
      add_to(row_.downloaded_bytes, event.bytes);
      if (std::exchange(has_unread_kernel_, false)) ++clock.kernel_downloads;
    }
  } else {
    ++summary_.totals.submissions;
    const CallStacks::Command command = stacks_.note_command(stack, event.label, clock.kernels);
    if (command.is_first_of_its_kind) ++row_.novelties;
    if (command.is_kernel) {
      ++clock.kernels;
      activity_.last_kernel_stack = stack;
      has_unwaited_kernel_ = has_unread_kernel_ = true;
      copies_.end_run();
    }
  }

  auto stream = streams_.find(event.stream);
  if (stream == streams_.end()) {
    if (!quotas_.streams.take()) return;
    stream = streams_.emplace(event.stream, StreamCounts{&device}).first;
  }
  ++stream->second.submitted;
  ++unwaited_;
  raise_to(summary_.peak_in_flight, ++row_.in_flight);
  stream->second.device->change_work(1, 1);
}

void ProcessState::complete(const Event& event) {
  const bool is_wait = event.kind == Event::Kind::wait;
  if (is_wait) {
    row_.waits = ++summary_.totals.waits;
    add_to(summary_.totals.waited_ns, event.count);
    commands_at_last_wait_ = activity_.clock.commands;
    if (std::exchange(has_unwaited_kernel_, false)) ++activity_.clock.kernel_waits;
  }
  const auto found = streams_.find(event.stream);
  if (found == streams_.end()) return;
  StreamCounts& stream = found->second;
  const std::uint64_t reached = std::min(event.other, stream.submitted);
  const std::uint64_t finished = excess(reached, stream.finished);
  const std::uint64_t waited = is_wait ? excess(reached, stream.waited) : 0;
  stream.finished += finished;
  stream.waited += waited;
  row_.in_flight -= finished;
  unwaited_ -= waited;
  stream.device->change_work(-static_cast<std::int64_t>(finished), -static_cast<std::int64_t>(waited));
}

void ProcessState::add_row(std::uint32_t stack) {
  if (rows_.size() == most_rows_) {
    row_stride_ *= 2;
    keep_every_other(rows_);
    keep_every_other(host_readings_);
    for (auto& [number, device] : devices_) keep_every_other(device.readings);
  }
  row_.time_ns = activity_.clock.time_ns;
  row_.commands = activity_.clock.commands;
  row_.stack = stack;
  // A stream that the program waits for only through another stream is not left to itself.
  row_.depth = std::max(row_.in_flight, std::min(unwaited_, row_.commands - commands_at_last_wait_));
  rows_.push_back(row_);
  host_readings_.push_back(host_);
  std::size_t left = rules::most_gauged_devices;
  for (auto& [number, device] : devices_) {
    if (left-- == 0) break;
    const Reading reading = device.state.unexplained();
    if (!reading.is_known) continue;
    device.readings.resize(rows_.size());
    device.readings.back() = reading;
  }
}

Process ProcessState::finish(bool has_run_heap) const {
  Process process = summary_;
  process.end_ns = activity_.clock.time_ns;
  process.host_resident = host_series_.finish();
  for (const Route& route : copies_.routes()) {
    process.totals.copies += route.copies;
    add_to(process.totals.copied_bytes, route.bytes);
  }
  for (const auto& [number, tracked] : devices_) {
    if (!tracked.state.is_used()) continue;
    Device& device = process.devices.emplace_back(tracked.state.finish(has_run_heap));
    raise_to(process.totals.peak_live_bytes, device.peak_live_bytes);
    device.product = value_of_fact(process.facts, device.name);
  }
  return process;
}

}  // namespace plimsoll::detail::report

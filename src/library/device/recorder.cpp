#include "library/device/recorder.hpp"

#include <algorithm>
#include <atomic>
#include <plimsoll/recording.hpp>
#include <utility>

#include "library/device/registry.hpp"
#include "support/base/error.hpp"
#include "support/base/rank.hpp"
#include "support/base/settings.hpp"
#include "support/os/process.hpp"
#include "support/trace/device_traits.hpp"

namespace plimsoll::detail {
namespace {

std::atomic<Recorder*> process_recorder{nullptr};

/// Runs after the destructors of the program's globals, whose frees belong in the trace.
[[gnu::destructor]] void close_process_recorder() { stop_recording(); }

std::uint64_t thread_number() {
  static std::atomic<std::uint64_t> count{0};
  thread_local const std::uint64_t number = ++count;
  return number;
}

void trim_devices_named(const char* name) noexcept {
  attempt([&] {
    for (DeviceCore* device : open_devices()) {
      if (device->driver().info().name == name) device->trim({});
    }
  });
}

Recorder* record_process_to(const std::string& path) { return process_recorder = new Recorder{path}; }

bool is_signed_by_this_process(const Event& device) {
  Event own;
  EarlierRecording::sign(own);
  return own.other != 0 && device.count == own.count && device.other == own.other;
}

}  // namespace

void EarlierRecording::sign(Event& device) {
  device.count = os::process_id();
  device.other = os::process_start_time();
}

bool EarlierRecording::follow(const Event& event) {
  using Kind = Event::Kind;
  is_own_ = is_own_ || (event.kind == Kind::device && is_signed_by_this_process(event));
  if (!is_own_ || event.kind == Kind::end) return false;
  last_time_ns_ = event.time_ns;
  if (event.kind == Kind::device) {
    devices_.emplace(event.text, event.device);
    device_count_ = std::max(device_count_, event.device + 1);
  }
  if (event.kind == Kind::label) last_label_ = std::max(last_label_, event.label);
  if (event.kind == Kind::allocate) live_[{event.device, event.address}] = event;
  if (event.kind == Kind::free) live_.erase({event.device, event.address});
  return true;
}

std::vector<Event> EarlierRecording::take_frees() {
  std::vector<Event> blocks;
  for (auto& [key, block] : std::exchange(live_, {})) blocks.push_back(std::move(block));
  std::ranges::stable_sort(blocks, std::greater{}, &Event::time_ns);
  for (Event& block : blocks) {
    block = {.kind = Event::Kind::free,
             .device = block.device,
             .stream = block.stream,
             .address = block.address,
             .arena = block.arena,
             .count = 1};
  }
  return blocks;
}

std::uint64_t EarlierRecording::number_device(const std::string& name) {
  const auto earlier = devices_.extract(name);
  return earlier ? earlier.mapped() : device_count_++;
}

Recorder::Recorder(const std::string& path)
    : writer_{std::in_place, path, [this](const Event& event) { return earlier_.follow(event); }} {
  start_ -= std::chrono::nanoseconds{earlier_.last_time_ns()};
  for (Event& free : earlier_.take_frees()) write(std::move(free));
  if (const auto rank = launched_rank())
    rank_fact_ = {.kind = Event::Kind::fact, .text = fmt::format("rank\t{}", rank->index)};
}

Recorder* Recorder::from_environment() {
  const std::lock_guard lock{process_mutex()};
  Recorder* recorder = process_recorder;
  if (recorder != nullptr && !recorder->is_inherited()) return recorder;
  if (TracerLink* tracer = tracer_link()) {
    tracer->offer_trimming(trim_devices_named);
    return process_recorder = new Recorder{*tracer};
  }
  auto path = settings::trace_path();
  if (!path) return nullptr;
  // A forked child leaves its parent's trace alone.
  const bool needs_suffix = recorder != nullptr && path->find("%p") == std::string::npos;
  return record_process_to(expand_trace_name(*path) +
                           (needs_suffix ? "." + std::to_string(os::process_id()) : ""));
}

std::uint64_t Recorder::add_device(const Driver& driver) {
  using namespace device_traits;
  const DeviceInfo& info = driver.info();
  const Capabilities& can = driver.capabilities();
  const std::uint64_t traits = recorded | (info.maps_pages ? heap_maps_pages : 0) |
                               (info.maps_pages && !can.aliases_pages ? pages_have_one_address : 0) |
                               (can.frees_wait ? frees_wait : 0);
  if (tracer_ != nullptr) return tracer_->add_device(info, traits);
  const std::lock_guard lock{mutex_};
  Event naming{.kind = Event::Kind::device,
               .device = earlier_.number_device(info.name),
               .bytes = info.total_bytes,
               .memory = traits,
               .text = info.name};
  EarlierRecording::sign(naming);
  write(naming);
  write_rank();
  return naming.device;
}

void Recorder::write_rank() noexcept {
  if (auto fact = std::exchange(rank_fact_, std::nullopt)) write(std::move(*fact));
}

void Recorder::record(Event event) noexcept {
  if (tracer_ != nullptr) {
    attempt([&] {
      const std::string_view label = event.label != 0 ? label_text(static_cast<LabelId>(event.label)) : "";
      // The free of the block before this one may still be on its way into the trace.
      {
        const std::lock_guard lock{mutex_};
      }
      tracer_->record(event, label);
    });
    return;
  }
  Event naming{.kind = Event::Kind::label, .label = event.label};
  std::unique_lock lock{mutex_};
  if (event.label != 0 && (event.label >= written_labels_.size() || !written_labels_[event.label])) {
    lock.unlock();  // The lock of the table of labels comes before this one.
    attempt([&] {
      naming.text = label_text(static_cast<LabelId>(event.label));
      lock.lock();
      written_labels_.resize(std::max<std::size_t>(written_labels_.size(), event.label + 1));
      written_labels_[event.label] = true;
      write(std::move(naming));
    });
  }
  if (lock) write(std::move(event));
}

void Recorder::write(Event event) noexcept {
  if (tracer_ != nullptr) tracer_->record(event, {});
  if (!writer_) return;
  event.time_ns = static_cast<std::uint64_t>((std::chrono::steady_clock::now() - start_).count());
  event.thread = thread_number();
  if (event.label != 0) event.label += earlier_.last_label();
  try {
    writer_->write(event);
  } catch (const std::exception& error) {
    warn(error.what());
    warn("the recording stops here");
    writer_.reset();
  }
}

void Recorder::close() noexcept {
  if (origin_.is_inherited() || tracer_ != nullptr) return;
  const std::lock_guard lock{mutex_};
  write_rank();
  write({.kind = Event::Kind::end});
  writer_.reset();
}

}  // namespace plimsoll::detail

void plimsoll::start_recording(const std::string& path) {
  using namespace detail;
  const std::lock_guard lock{process_mutex()};
  if (!open_devices().empty()) {
    fail(ErrorCode::invalid_argument,
         "a recording must start before the first device is opened: start it earlier, or set "
         "PLIMSOLL_TRACE");
  }
  const Recorder* recorder = process_recorder;
  if ((recorder != nullptr && !recorder->is_inherited()) || tracer_link() != nullptr ||
      settings::trace_path()) {
    fail(
        ErrorCode::invalid_argument,
        "a process has one trace, and this one's comes from PLIMSOLL_TRACE, plimsoll run or an earlier call");
  }
  if (path.find('\0') != std::string::npos)
    fail(ErrorCode::bad_file, "the path {} has a null byte", in_quotes(path));
  record_process_to(expand_trace_name(path));
}

void plimsoll::stop_recording() noexcept {
  if (detail::Recorder* recorder = detail::process_recorder) recorder->close();
}

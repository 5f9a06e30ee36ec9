// A device's streams, arenas, budget and statistics. device_blocks.cpp has its blocks.

#include "device/device_core.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/scope_exit.hpp"

namespace plimsoll::detail {

StreamAnchor::StreamAnchor(std::shared_ptr<DeviceCore> device, NativeStream handle, std::uint64_t id,
                           bool owns_stream)
    : device_{std::move(device)},
      ref_{handle, id, device_->driver().info().captures_graphs},
      timeline_{device_->streams().timeline(id, handle)},
      owns_stream_{owns_stream} {
  timeline_->anchor(handle);
}

StreamAnchor::~StreamAnchor() {
  if (device_->is_inherited()) {
    // Destroying the timeline would destroy the parent's fences.
    static_cast<void>(new (std::nothrow) std::shared_ptr<Timeline>{std::move(timeline_)});
    return;
  }
  timeline_->drop_anchor();
  device_->release_stream(ref_.id);
  if (owns_stream_) device_->driver().destroy_stream(ref_.handle);
}

DeviceCore::DeviceCore(std::shared_ptr<Driver> driver, const Settings& settings)
    : is_instrumented_{settings.debug || settings.recorder != nullptr},
      has_pointers_{driver->info().has_pointers},
      driver_{std::move(driver)},
      account_{settings.budget_bytes.value_or(driver_->info().total_bytes)},
      streams_{driver_},
      heap_{driver_->info().name, *driver_, account_, make_backing(*driver_, account_), this},
      arenas_{*driver_, heap_},
      debugger_{settings.debug ? std::make_unique<Debugger>(*driver_) : nullptr},
      recorder_{settings.recorder},
      default_stream_{driver_->default_stream(), driver_->stream_id(driver_->default_stream())},
      default_timeline_{streams_.timeline(default_stream_.id, default_stream_.handle)} {
  default_timeline_->anchor(default_stream_.handle);
  if (recorder_ != nullptr) trace_number_ = recorder_->add_device(driver_->info());
}

DeviceCore::~DeviceCore() {
  attempt([&] { driver_->synchronize_device(); });
}

void DeviceCore::refuse_after_fork() const {
  if (is_inherited()) {
    fail(ErrorCode::forked, "{} was opened before fork, and the child cannot use it", driver_->info().name);
  }
}

std::shared_ptr<StreamAnchor> DeviceCore::make_stream() {
  refuse_after_fork();
  NativeStream handle = driver_->create_stream();
  ScopeExit undo{[&] { driver_->destroy_stream(handle); }};
  auto anchor = std::make_shared<StreamAnchor>(shared_from_this(), handle, driver_->stream_id(handle), true);
  undo.dismiss();
  const std::lock_guard lock{mutex_};
  anchors_[anchor->ref().id] = anchor;
  return anchor;
}

std::shared_ptr<StreamAnchor> DeviceCore::wrap_stream(NativeStream handle) {
  refuse_after_fork();
  if (driver_->is_capturing(handle)) {
    fail(ErrorCode::invalid_argument,
         "a stream cannot be wrapped while it captures: wrap it before, or use it raw");
  }
  driver_->check_stream(handle);
  const std::uint64_t id = driver_->stream_id(handle);
  const std::lock_guard lock{mutex_};
  std::weak_ptr<StreamAnchor>& known = anchors_[id];
  auto anchor = known.lock();
  if (!anchor) known = anchor = std::make_shared<StreamAnchor>(shared_from_this(), handle, id, false);
  return anchor;
}

void DeviceCore::release_stream(std::uint64_t id) noexcept {
  const std::lock_guard lock{mutex_};
  if (const auto known = anchors_.find(id); known != anchors_.end() && known->second.expired())
    anchors_.erase(known);
}

std::shared_ptr<ArenaHeap> DeviceCore::reserve(std::size_t bytes) {
  refuse_after_fork();
  auto arena = arenas_.reserve(bytes);
  if (recorder_ != nullptr) {
    // A trace shows a reservation as one block, at an address that no block can have.
    Event reserved = event(Event::Kind::allocate, arena->memory.address + 1, default_stream_);
    reserved.bytes = arena->memory.bytes;
    reserved.label = intern_label("reservation");
    recorder_->record(reserved);
  }
  return arena;
}

void DeviceCore::close_arena(std::shared_ptr<ArenaHeap> arena) noexcept {
  if (is_inherited()) return;
  if (recorder_ != nullptr && arena->is_reservation) {
    recorder_->record(event(Event::Kind::free, arena->memory.address + 1, default_stream_));
  }
  arenas_.close(std::move(arena));
}

std::size_t DeviceCore::resolve(Budget budget) {
  refuse_after_fork();
  const std::size_t available_bytes =
      budget.is_free_now() ? driver_->free_bytes() + account_.balance().held_bytes : 0;
  return budget.bytes(driver_->info().total_bytes, std::min(available_bytes, driver_->info().total_bytes));
}

void DeviceCore::set_budget(std::size_t bytes) {
  refuse_after_fork();
  arenas_.reap(bytes < account_.balance().held_bytes);
  heap_.set_budget(bytes);
}

std::size_t DeviceCore::trim(const TrimOptions& options) {
  refuse_after_fork();
  const std::size_t bytes = arenas_.reap(options.wait);
  return bytes + heap_.trim(options.keep_bytes, options.wait);
}

void DeviceCore::set_pressure_callback(PressureCallback callback) {
  refuse_after_fork();
  const std::lock_guard lock{mutex_};
  std::swap(pressure_callback_, callback);  // The old one dies unlocked: it may hold streams.
}

bool DeviceCore::reclaim(const Shortage& shortage) {
  std::unique_lock lock{mutex_};
  const PressureCallback callback = pressure_callback_;
  lock.unlock();
  return callback && callback(shortage);
}

Statistics DeviceCore::statistics() {
  refuse_after_fork();
  arenas_.reap(false);
  Statistics statistics = heap_.statistics();
  attempt([&] {
    statistics.outside_bytes =
        excess(driver_->info().total_bytes, driver_->free_bytes() + statistics.held_bytes);
  });
  return statistics;
}

std::vector<Holder> DeviceCore::holders() {
  refuse_after_fork();
  return heap_.holders();
}

}  // namespace plimsoll::detail

// A device's streams, arenas, budget and statistics. device_blocks.cpp has its blocks.

#include "library/device/device_core.hpp"

#include <algorithm>

#include "library/device/shared_card.hpp"
#include "library/driver/host/host_driver.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {

namespace {

/// Never destroyed. The process's mutex guards it.
std::vector<std::weak_ptr<DeviceCore>>& known_cores() {
  static auto* const cores = new std::vector<std::weak_ptr<DeviceCore>>;
  return *cores;
}

std::string_view advice_for(const DeviceInfo& info) {
  return info.has(MemoryKind::pinned) && !info.shares_host_memory
             ? "With the option overflow, the block would go to host memory"
             : "";
}

}  // namespace

std::shared_ptr<DeviceCore> DeviceCore::create(std::shared_ptr<Driver> driver, const Settings& settings) {
  std::shared_ptr<DeviceCore> core{new DeviceCore{std::move(driver), settings}};
  const std::lock_guard lock{process_mutex()};
  std::erase_if(known_cores(), [](const auto& known) { return known.expired(); });
  known_cores().push_back(core);
  return core;
}

std::vector<std::shared_ptr<DeviceCore>> DeviceCore::all() {
  std::vector<std::shared_ptr<DeviceCore>> cores;
  const std::lock_guard lock{process_mutex()};
  for (const auto& known : known_cores()) {
    if (auto core = known.lock(); core && !core->is_inherited()) cores.push_back(std::move(core));
  }
  return cores;
}

DeviceCore::DeviceCore(std::shared_ptr<Driver> driver, const Settings& settings)
    : is_instrumented_{settings.debug || settings.recorder != nullptr},
      has_pointers_{driver->info().has_pointers},
      cap_bytes_{driver->info().largest_block_bytes != 0 ? driver->info().largest_block_bytes
                                                         : largest_block_bytes},
      fast_path_bytes_{
          !is_instrumented_ && driver->capabilities().least_alignment <= granule_bytes ? cap_bytes_ : 0},
      driver_{std::move(driver)},
      account_{settings.account ? settings.account
                                : std::make_shared<BudgetAccount>(
                                      settings.budget_bytes.value_or(driver_->info().total_bytes))},
      system_{settings.system},
      streams_{driver_},
      heap_{driver_->info().name,
            *driver_,
            *account_,
            make_backing(*driver_, *account_, settings.pages),
            this,
            advice_for(driver_->info())},
      arenas_{*driver_, heap_},
      pools_{*driver_,
             [this](bool is_on_host) {
               const auto payer = is_on_host ? system() : shared_from_this();
               return Pools::Payer{*payer->account_, *payer, payer.get() != this ? payer : nullptr};
             }},
      debugger_{settings.debug ? std::make_unique<Debugger>(*driver_) : nullptr},
      recorder_{settings.recorder},
      default_stream_{driver_->default_stream(), driver_->stream_id(driver_->default_stream())},
      default_timeline_{streams_.timeline(default_stream_.id, default_stream_.handle)},
      deferred_{streams_.add_cache()} {
  deferred_.second->anchor();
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

void DeviceCore::synchronize() {
  refuse_after_fork();
  const Epoch ended = deferred_.second->end_epoch();
  deferred_bytes_ = 0;
  driver_->synchronize_device();
  deferred_.second->note_finished(ended);
}

void DeviceCore::fence_default_frees() noexcept {
  if (default_timeline_->fencing() == Timeline::Fencing::at_need) fenced_stream_id_ = default_stream_.id;
}

std::shared_ptr<StreamAnchor> DeviceCore::make_stream() {
  refuse_after_fork();
  NativeStream handle = driver_->create_stream();
  ScopeExit undo{[&] { driver_->destroy_stream(handle); }};
  auto anchor = std::make_shared<StreamAnchor>(shared_from_this(), handle, true);
  undo.dismiss();
  const std::lock_guard lock{mutex_};
  anchors_[anchor->ref().id] = anchor;
  return anchor;
}

std::shared_ptr<StreamAnchor> DeviceCore::wrap_stream(void* theirs) {
  refuse_after_fork();
  if (driver_->is_capturing(theirs)) {
    fail(ErrorCode::invalid_argument,
         "a stream cannot be wrapped while it captures: wrap it before, or use it raw");
  }
  NativeStream handle = driver_->adopt_stream(theirs);
  ScopeExit release{[&] { driver_->release_stream(handle); }};
  if (driver_->kind_of(handle) == StreamKind::shared_default) return nullptr;
  driver_->check_stream(handle);
  const std::uint64_t id = driver_->stream_id(handle);
  const std::lock_guard lock{mutex_};
  std::weak_ptr<StreamAnchor>& known = anchors_[id];
  auto anchor = known.lock();
  if (anchor) return anchor;
  known = anchor = std::make_shared<StreamAnchor>(shared_from_this(), handle, false);
  release.dismiss();
  return anchor;
}

StreamRef DeviceCore::idle_stream() {
  const std::lock_guard lock{mutex_};
  if (!idle_timeline_) {
    NativeStream handle = idle_stream_.emplace(*driver_).get();
    idle_ref_ = {handle, driver_->stream_id(handle)};
    idle_timeline_ = streams_.timeline(idle_ref_.id, handle);
    idle_timeline_->anchor(handle);
  }
  return idle_ref_;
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
  const std::size_t ranks = ranks_on_card(*this);
  const std::size_t available_bytes =
      budget.is_free_now() ? (driver_->free_bytes() / ranks) + account_->balance().held_bytes : 0;
  const std::size_t total_bytes = driver_->info().total_bytes / ranks;
  return std::min(budget.bytes(total_bytes, std::min(available_bytes, total_bytes)), ceiling_bytes_);
}

void DeviceCore::join_run() {
  TracerLink* tracer = recorder_ != nullptr ? recorder_->tracer() : nullptr;
  if (tracer == nullptr) return;
  const auto ceiling = tracer->ceiling(trace_number_, driver_->info().total_bytes, driver_->free_bytes());
  ceiling_bytes_ = ceiling.value_or(SIZE_MAX);
  if (budget_bytes() > ceiling_bytes_) set_budget(ceiling_bytes_);
  const auto read = [](void* heap) noexcept { return static_cast<Heap*>(heap)->physical_bytes(); };
  tracer->watch_heap(trace_number_, read, &heap_);
}

void DeviceCore::set_budget(std::size_t bytes) {
  refuse_after_fork();
  bytes = std::min(bytes, ceiling_bytes_);
  arenas_.reap(bytes < account_->balance().held_bytes);
  heap_.set_budget(bytes);
}

std::size_t DeviceCore::trim(const TrimOptions& options) {
  refuse_after_fork();
  std::size_t bytes = arenas_.reap(options.wait);
  bytes += heap_.trim(options.keep_bytes, options.wait, Heap::Scope::account);
  pools_.for_each([&](Pools::Pool& pool) {
    if (pool.payer && options.keep_bytes == 0) bytes += pool.heap.trim(0, options.wait, Heap::Scope::own);
  });
  return bytes;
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
  if (!callback && driver_->info().name == system_name) {
    // Users set it on the first context of "system".
    if (const auto first = system(); first.get() != this) return first->reclaim(shortage);
  }
  ++callback_depth;
  const ScopeExit leave{[] { --callback_depth; }};
  return (callback && callback(shortage)) || await_other_ranks(*this, shortage);
}

Statistics DeviceCore::statistics() {
  refuse_after_fork();
  arenas_.reap(false);
  Statistics statistics = heap_.statistics();
  statistics.overflows = overflows_;
  if (statistics.overflows != 0) statistics.overflow_bytes = pools_.overflow().heap.own_usage().live_bytes;
  attempt([&] {
    statistics.outside_bytes =
        excess(driver_->info().total_bytes, driver_->free_bytes() + statistics.held_bytes);
  });
  return statistics;
}

std::shared_ptr<void> DeviceCore::charge(std::size_t bytes, std::string_view label) {
  refuse_after_fork();
  const LabelId id = intern_label(label);
  heap_.charge(bytes, id);
  return {this, [bytes, id](DeviceCore* device) {
            if (!device->is_inherited()) device->heap_.refund_charge(bytes, id);
          }};
}

std::vector<Holder> DeviceCore::holders() {
  refuse_after_fork();
  return heap_.holders();
}

void DeviceCore::record(Event event) const noexcept {
  event.device = trace_number_;
  if (recorder_ != nullptr) recorder_->record(std::move(event));
}

void DeviceCore::count_transfers(Route route, TransferCount count) noexcept {
  Tally& tally = tallies_[static_cast<std::size_t>(route)];
  tally.transfers += count.transfers;
  tally.bytes += count.bytes;
}

TransferCount DeviceCore::transfers(Route route) const {
  const auto index = static_cast<std::size_t>(route);
  if (index >= tallies_.size()) fail(ErrorCode::invalid_argument, "there is no route {}", index);
  return {tallies_[index].transfers, tallies_[index].bytes};
}

}  // namespace plimsoll::detail

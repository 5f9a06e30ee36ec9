
#include "library/device/device_core.hpp"

#include <algorithm>

#include "library/device/shared_card.hpp"
#include "library/residency/pager.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

namespace {

/// The list is never destroyed, and the process's mutex guards it.
std::vector<std::weak_ptr<DeviceCore>>& known_cores() {
  static auto* const cores = new std::vector<std::weak_ptr<DeviceCore>>;
  return *cores;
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
    : is_instrumented_{settings.debug || settings.recorder != nullptr || settings.gate != nullptr},
      has_pointers_{driver->info().has_pointers},
      cap_bytes_{driver->info().largest_block_bytes != 0 ? driver->info().largest_block_bytes
                                                         : largest_block_bytes},
      fast_path_bytes_{
          !is_instrumented_ && driver->capabilities().least_alignment <= granule_bytes ? cap_bytes_ : 0},
      driver_{std::move(driver)},
      heap_group_{settings.heap_group ? settings.heap_group
                                      : std::make_shared<HeapGroup>(
                                            settings.budget_bytes.value_or(driver_->info().total_bytes))},
      host_group_{settings.host_limit_bytes ? std::make_shared<HeapGroup>(*settings.host_limit_bytes)
                                            : nullptr},
      system_{settings.system},
      streams_{driver_},
      heap_{{driver_->info().name, reclaimers(), Overflow::advice(driver_->info())},
            *driver_,
            *heap_group_,
            make_backing(*driver_, account())},
      arenas_{*driver_, heap_},
      kind_heaps_{*driver_, [this](bool is_on_host) { return budget_source(is_on_host); }},
      overflow_{*driver_, *heap_group_, kind_heaps_, settings.gate, host_group_ != nullptr},
      debugger_{settings.debug ? std::make_unique<Debugger>(*driver_) : nullptr},
      recorder_{settings.recorder},
      default_stream_{driver_->default_stream(), driver_->stream_id(driver_->default_stream())},
      default_timeline_{streams_.timeline(default_stream_.id, default_stream_.handle)},
      deferred_{streams_.add_cache()} {
  deferred_.second->add_owner();
  default_timeline_->add_owner(default_stream_.handle);
  if (recorder_ != nullptr) trace_number_ = recorder_->add_device(*driver_);
}

DeviceCore::~DeviceCore() {
  attempt([&] { driver_->synchronize_device(); });
}

BudgetSource DeviceCore::budget_source(bool is_on_host) {
  if (is_on_host && host_group_) return {*host_group_, {}, host_group_};
  const auto device = is_on_host ? system() : shared_from_this();
  return {*device->heap_group_, device->reclaimers(), device.get() != this ? device : nullptr};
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
      budget.is_free_now() ? (driver_->free_bytes() / ranks) + account().balance().held_bytes : 0;
  const std::size_t total_bytes = driver_->info().total_bytes / ranks;
  return std::min(budget.bytes(total_bytes, std::min(available_bytes, total_bytes)), ceiling_bytes_);
}

void DeviceCore::join_run() {
  TracerLink* tracer = recorder_ != nullptr ? recorder_->tracer() : nullptr;
  if (tracer == nullptr) return;
  const auto ceiling = tracer->ceiling(trace_number_, driver_->info().total_bytes, driver_->free_bytes());
  ceiling_bytes_ = ceiling.value_or(SIZE_MAX);
  if (budget_bytes() > ceiling_bytes_) set_budget(ceiling_bytes_);
  const auto read = [](void* account) noexcept {
    return static_cast<BudgetAccount*>(account)->physical_bytes();
  };
  tracer->watch_heap(trace_number_, read, &account());
}

void DeviceCore::set_budget(std::size_t bytes) {
  refuse_after_fork();
  bytes = std::min(bytes, ceiling_bytes_);
  arenas_.collect(bytes < account().balance().held_bytes);
  heap_.set_budget(bytes);
}

std::size_t DeviceCore::trim(const TrimOptions& options) {
  refuse_after_fork();
  std::size_t bytes = arenas_.collect(options.wait);
  bytes += heap_group_->trim(*driver_, options);
  if (account().balance().held_bytes > options.keep_bytes || options.keep_bytes == 0)
    bytes += overflow_.trim_paged(options.wait);
  kind_heaps_.for_each([&](KindHeap& each) {
    if (each.budget_owner && !each.is_paged && options.keep_bytes == 0) bytes += each.heap.trim(options.wait);
  });
  return bytes;
}

Statistics DeviceCore::statistics() {
  refuse_after_fork();
  arenas_.collect(false);
  Statistics statistics = heap_group_->statistics();
  overflow_.add_statistics(statistics);
  attempt([&] {
    statistics.outside_bytes =
        excess(driver_->info().total_bytes, driver_->free_bytes() + statistics.held_bytes);
  });
  return statistics;
}

std::vector<Holder> DeviceCore::holders() {
  refuse_after_fork();
  std::vector<Holder> holders = heap_group_->holders();
  Pager* pager = overflow_.pager();
  if (pager == nullptr) return holders;
  for (const Holder& paged : pager->heap_group().holders()) {
    auto same = std::ranges::find(holders, paged.label, &Holder::label);
    if (same == holders.end()) same = holders.insert(same, {paged.label});
    same->live_bytes += paged.live_bytes;
    same->live_blocks += paged.live_blocks;
  }
  std::ranges::stable_sort(holders, std::greater{}, &Holder::live_bytes);
  return holders;
}

void DeviceCore::reset_peaks() {
  refuse_after_fork();
  heap_group_->reset_peaks();
  if (Pager* pager = overflow_.pager()) pager->heap_group().reset_peaks();
}

std::shared_ptr<void> DeviceCore::charge(std::size_t bytes, std::string_view label) {
  refuse_after_fork();
  // A forked child must not take the account's lock, so there the charge is never destroyed.
  return {heap_.charge(bytes, intern_label(label)).release(), [this](const BudgetCharge* charge) {
            if (!is_inherited()) delete charge;
          }};
}

void DeviceCore::record(Event event) const noexcept {
  event.device = trace_number_;
  if (recorder_ != nullptr) recorder_->record(std::move(event));
}

}  // namespace plimsoll::detail

#include "library/device/registry.hpp"

#include <algorithm>
#include <list>

#include "library/device/shared_card.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/host/host_driver.hpp"
#include "support/base/error.hpp"
#include "support/base/settings.hpp"
#include "support/trace/run_settings.hpp"

namespace plimsoll::detail {
namespace {

struct Entry {
  std::shared_ptr<DeviceCore> core;
  /// This is QueueLocation::context.
  std::string context;
  bool map_pages = true;
  /// It guards the choice of a budget at opening, and the member below.
  std::mutex budget_mutex;
  /// The budget was "all that is free". That is another figure at each call, and yet no conflict.
  bool takes_what_is_free = false;
  /// Another core has taken over the device.
  bool is_replaced = false;
};

/// The list is never destroyed, and is null until a device is opened.
std::list<Entry>* entries = nullptr;

/// Runs after the destructors of the program's globals.
[[gnu::destructor]] void report_leaks() {
  attempt([] {
    for (const DeviceCore* core : open_devices()) {
      const std::string leaks = core->debugger() != nullptr ? core->debugger()->describe_leaks() : "";
      if (!leaks.empty()) warn(leaks);
    }
  });
}

/// Tells whether nothing is left but `own_handles`. Nobody could then tell if the device starts afresh.
bool is_unused(const Entry& entry, long own_handles) {
  if (entry.core.use_count() != own_handles || entry.core->heap_group().use_count() != 1) return false;
  const Statistics statistics = entry.core->statistics();
  const auto is_leaving = [](const auto& arena) { return arena->group.statistics().live_blocks == 0; };
  const auto has_blocks = [](KindHeap& each) { return each.heap.usage().live_bytes != 0; };
  return entry.core->kind_heaps().find(has_blocks) == nullptr && statistics.live_blocks == 0 &&
         statistics.graph_bytes == 0 && std::ranges::all_of(entry.core->arenas().all(), is_leaving);
}

/// It may wait for queued work, so the process's mutex is not held.
void apply_budget(Entry& entry, Budget budget) {
  const std::lock_guard lock{entry.budget_mutex};
  DeviceCore& core = *entry.core;
  const std::size_t bytes = core.resolve(budget);
  if (bytes != core.budget_bytes() && !(budget.is_free_now() && entry.takes_what_is_free)) {
    const bool is_fresh = is_unused(entry, 2);
    if (is_fresh) core.trim({.wait = true});
    if ((!is_fresh && core.account().is_chosen()) || !attempt([&] { core.set_budget(bytes); })) {
      fail(ErrorCode::budget_conflict,
           "{} is in use with a budget of {}, and cannot be opened with {}: open it without one, or call "
           "set_budget",
           core.driver().info().name, format_size(core.budget_bytes()), format_size(bytes));
    }
    if (is_fresh) {
      core.reset_peaks();
      core.pressure_handler().set_callback({});
    }
    entry.takes_what_is_free = budget.is_free_now();
  }
  core.account().note_chosen();
}

bool is_current(const Entry& entry) { return !entry.is_replaced && !entry.core->is_inherited(); }

/// Returns the heaps that another context or driver has for the same card, or null. The tiles of a card have
/// its name, and yet each is a card of its own.
std::shared_ptr<HeapGroup> heap_group_of_card(const Driver& driver, const std::string& context) {
  for (const Entry& entry : *entries) {
    if (!is_current(entry)) continue;
    const Driver& other = entry.core->driver();
    const std::string& card = driver.capabilities().card;
    if (other.capabilities().card != card) continue;
    if (other.info().name == driver.info().name ? entry.context != context : !card.empty()) {
      return entry.core->heap_group();
    }
  }
  return nullptr;
}

Entry& find_or_add(const std::string& name, const QueueLocation& home, const DeviceOptions& options) {
  if (entries == nullptr) entries = new std::list<Entry>;
  const auto known = std::ranges::find_if(*entries, [&](const Entry& entry) {
    return is_current(entry) && entry.core->driver().info().name == name && entry.context == home.context;
  });
  if (known != entries->end()) {
    const bool debug = known->core->debugger() != nullptr;
    if (options.map_pages.value_or(known->map_pages) == known->map_pages &&
        options.debug.value_or(debug) == debug) {
      return *known;
    }
    if (is_unused(*known, 1)) known->core->trim({});
    if (!is_unused(*known, 1) || known->core->statistics().held_bytes != 0) {
      fail(ErrorCode::budget_conflict, "{} is in use with another setting of debug or map_pages", name);
    }
  }

  const bool map_pages = options.map_pages ? *options.map_pages : wants_mapped_pages(name);
  const bool debug = options.debug ? *options.debug : settings::debug().value_or(false);
  const std::optional<Budget> default_budget = options.budget        ? std::nullopt
                                               : name == system_name ? settings::system_budget()
                                                                     : settings::budget();
  const auto driver = home.open ? home.open(map_pages) : open_driver(name, map_pages);
  const auto group = heap_group_of_card(*driver, home.context);
  auto core = DeviceCore::create(driver, {.debug = debug,
                                          .recorder = Recorder::from_environment(),
                                          .heap_group = group,
                                          .system = system_device,
                                          .gate = gate_of(*driver)});
  if (!group) note_ranks_on_card(*core, ranks_on_device(name));
  if (default_budget && !group) core->set_budget(core->resolve(*default_budget));
  if (known != entries->end()) known->is_replaced = true;
  Entry& entry = entries->emplace_back();
  entry.core = std::move(core);
  entry.context = home.context;
  entry.map_pages = map_pages;
  if (name != system_name) entry.core->join_run();
  // Such a run puts an unchanged program's tensors here.
  if (RunSettings::from_environment().serves_from_heap()) share_pages_with_all_gpus(*entry.core);
  return entry;
}

std::shared_ptr<DeviceCore> open_at(const std::string& name, const QueueLocation& home,
                                    const DeviceOptions& options) {
  std::unique_lock lock{process_mutex()};
  const std::size_t known_count = entries != nullptr ? entries->size() : 0;
  Entry& entry = find_or_add(name, home, options);
  finish_work_at_exit(entries->size() != known_count);
  std::shared_ptr<DeviceCore> core = entry.core;
  lock.unlock();
  if (options.budget) apply_budget(entry, *options.budget);
  if (options.initial_bytes != 0) core->heap().take_up_front(options.initial_bytes);
  return core;
}

}  // namespace

std::shared_ptr<DeviceCore> open_device(std::string_view name, const DeviceOptions& options) {
  return open_at(resolve_device(name), {}, options);
}

std::shared_ptr<DeviceCore> open_device_of_queue(std::string_view driver, void* queue,
                                                 const DeviceOptions& options) {
  const QueueLocation home = locate_queue(driver, queue);
  return open_at(fmt::format("{}:{}", driver, home.index), home, options);
}

void share_pages_with_all_gpus(DeviceCore& device) {
  const auto maps_cuda_pages = [](const Driver& driver) {
    return driver.family() == "cuda" && driver.pages() != nullptr;
  };
  Driver& own = device.driver();
  for (const auto& core : DeviceCore::all()) {
    Driver& other = core->driver();
    if (&other == &own || !maps_cuda_pages(own) || !maps_cuda_pages(other)) continue;
    attempt([&] {
      std::ignore = own.pages()->share_pages_with(other);
      std::ignore = other.pages()->share_pages_with(own);
    });
  }
}

std::shared_ptr<DeviceCore> system_device() { return open_at(std::string{system_name}, {}, {}); }

std::shared_ptr<DeviceCore> private_system_device() {
  const auto first = system_device();
  return open_at(
      std::string{system_name},
      {.context = "private", .open = [](bool /*map_pages*/) { return open_private_system_device(); }}, {});
}

std::vector<DeviceCore*> open_devices(bool inherited) {
  const std::lock_guard lock{process_mutex()};
  std::vector<DeviceCore*> cores;
  if (entries == nullptr) return cores;
  for (const Entry& entry : *entries) {
    if (!entry.is_replaced && entry.core->is_inherited() == inherited) cores.push_back(entry.core.get());
  }
  return cores;
}

}  // namespace plimsoll::detail

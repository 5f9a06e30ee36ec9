#include "device/registry.hpp"

#include <algorithm>
#include <list>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "driver/catalog.hpp"

namespace plimsoll::detail {
namespace {

struct Entry {
  std::shared_ptr<DeviceCore> core;
  bool map_pages = true;
  /// The budget was "all that is free". That is another figure at each call, and yet no conflict.
  bool takes_what_is_free = false;
  /// Another core has taken over the device.
  bool is_replaced = false;
};

/// Never destroyed, and null until a device is opened.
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

Entry make_entry(const std::string& name, const DeviceOptions& options) {
  const bool map_pages = options.map_pages ? *options.map_pages : settings::map_pages().value_or(true);
  const bool debug = options.debug ? *options.debug : settings::debug().value_or(false);
  const std::optional<Budget> budget = options.budget ? options.budget : settings::budget();
  auto core = std::make_shared<DeviceCore>(
      open_driver(name, map_pages),
      DeviceCore::Settings{.debug = debug, .recorder = Recorder::from_environment()});
  if (budget) core->set_budget(core->resolve(*budget));
  return {std::move(core), map_pages, budget && budget->is_free_now()};
}

/// No handle and no block is left, so nobody can tell if the device starts afresh.
bool is_unused(const Entry& entry) {
  if (entry.core.use_count() != 1) return false;
  const Statistics statistics = entry.core->statistics();
  return statistics.live_blocks == 0 && statistics.graph_bytes == 0 && statistics.waiting_bytes == 0 &&
         entry.core->arenas().empty();
}

/// Without waiting for queued work, which must not happen under the process's mutex.
std::size_t least_budget_now(DeviceCore& core) {
  const Statistics statistics = core.statistics();
  return statistics.held_bytes - statistics.cached_bytes;
}

void apply_budget(Entry& entry, Budget budget) {
  DeviceCore& core = *entry.core;
  const std::size_t bytes = core.resolve(budget);
  if (bytes == core.budget_bytes() || (budget.is_free_now() && entry.takes_what_is_free)) return;
  if (is_unused(entry)) {
    core.trim({});
    core.heap().reset_peaks();
  } else if (core.has_chosen_budget() || bytes < least_budget_now(core)) {
    fail(ErrorCode::budget_conflict,
         "{} is in use with a budget of {}, and cannot be opened with {}: open it without one, or call "
         "set_budget",
         core.driver().info().name, format_size(core.budget_bytes()), format_size(bytes));
  }
  core.set_budget(bytes);
  entry.takes_what_is_free = budget.is_free_now();
}

}  // namespace

std::shared_ptr<DeviceCore> open_device(std::string_view name, const DeviceOptions& options) {
  const std::string resolved = resolve_device(name);
  const std::lock_guard lock{process_mutex()};
  if (entries == nullptr) entries = new std::list<Entry>;
  auto entry = std::ranges::find_if(*entries, [&](const Entry& known) {
    return !known.is_replaced && !known.core->is_inherited() && known.core->driver().info().name == resolved;
  });

  const auto differs = [](std::optional<bool> wanted, bool actual) {
    return wanted.value_or(actual) != actual;
  };
  if (entry != entries->end() && (differs(options.map_pages, entry->map_pages) ||
                                  differs(options.debug, entry->core->debugger() != nullptr))) {
    if (!is_unused(*entry)) {
      fail(ErrorCode::budget_conflict, "{} is in use with another setting of debug or map_pages", resolved);
    }
    entry->core->trim({});
    entry->is_replaced = true;
    entry = entries->end();
  }

  if (entry == entries->end()) {
    Entry made = make_entry(resolved, options);
    if (options.initial_bytes != 0) made.core->heap().take_up_front(options.initial_bytes);
    entry = entries->insert(entry, std::move(made));
  } else {
    if (options.budget) apply_budget(*entry, *options.budget);
    if (options.initial_bytes != 0) entry->core->heap().take_up_front(options.initial_bytes);
  }
  if (options.budget) entry->core->note_chosen_budget();
  return entry->core;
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

#include "library/malloc/malloc_pool.hpp"

#include <algorithm>
#include <bit>
#include <list>

#include "library/device/registry.hpp"
#include "library/driver/host/host_driver.hpp"
#include "support/base/settings.hpp"
#include "support/trace/run_settings.hpp"

namespace plimsoll::detail {
namespace {

AllocateOptions options_for(MallocKind kind) {
  AllocateOptions options{.avoid_stream_waits = true};
  if (kind == MallocKind::host) return options;
  options.kind = kind == MallocKind::pinned ? MemoryKind::pinned : MemoryKind::managed;
  if (kind == MallocKind::managed_on_host) options.affinity = Affinity::host;
  return options;
}

bool has_budget_for_host_memory(DeviceCore& device) {
  return device.system()->account().is_chosen() || settings::system_budget().has_value();
}

bool has_budget_for_a_device() {
  const auto has_budget = [](const DeviceCore* device) {
    return device->driver().info().name != system_name && device->account().is_chosen();
  };
  return settings::budget() || std::ranges::any_of(open_devices(), has_budget);
}

/// Whoever has set a budget may well think that it covers these blocks.
void warn_if_outside_budgets(DeviceCore& device) {
  static std::atomic<bool> has_warned{false};
  static std::atomic<std::uint64_t> block_count{0};
  // A budget may be set later, and to look at each block would be slow.
  if (has_warned || !std::has_single_bit(++block_count)) return;
  if (!has_budget_for_a_device() || has_budget_for_host_memory(device) || has_warned.exchange(true)) return;
  // Under a run's budget the tracer says it.
  if (tracer_link() != nullptr && RunSettings::from_environment().has_budget()) return;
  warn(
      "a device's budget does not cover the host memory of plimsoll_malloc and PetscMalloc. To limit that, "
      "set "
      "PLIMSOLL_SYSTEM_BUDGET or the budget of \"system\"");
}

}  // namespace

MallocPool& MallocPool::open(const DeviceCore* device, MallocKind kind) {
  const std::shared_ptr<DeviceCore> core =
      kind == MallocKind::host ? private_system_device()
      : device != nullptr      ? std::const_pointer_cast<DeviceCore>(device->shared_from_this())
                               : open_device("auto", {});
  core->refuse_after_fork();
  if (kind != MallocKind::host) core->kind_heaps().for_options(options_for(kind));

  const std::lock_guard lock{process_mutex()};
  static auto* const pools = new std::list<MallocPool>;
  for (MallocPool& pool : *pools) {
    if (pool.core == core && pool.kind == kind) return pool;
  }
  auto stream = core->owned_streams().make();
  MallocPool& pool = pools->emplace_back();
  pool.largest_object_bytes = core->debugger() == nullptr ? Slab::largest_object_bytes : 0;
  pool.kind = kind;
  pool.defers_frees = core->driver().capabilities().frees_wait;
  // A trace would show them as leaks.
  pool.keeps_spares = kind == MallocKind::host && !core->is_instrumented();
  pool.core = core;
  pool.stream = std::move(stream);
  return pool;
}

Address MallocPool::take_block(std::size_t bytes, std::size_t alignment, std::string_view label) const {
  if (kind != MallocKind::managed_on_device) attempt([&] { warn_if_outside_budgets(*core); });
  AllocateOptions options = options_for(kind);
  options.alignment = alignment;
  options.label = label;
  return core->allocate(bytes, stream->ref(), options, {});
}

Address MallocPool::resize_block(Address address, std::size_t bytes, std::string_view label) const {
  return kind == MallocKind::host ? core->resize(address, bytes, stream->ref(), label) : 0;
}

void MallocPool::return_block(Address address) const {
  if (defers_frees) {
    core->deallocate_after_all(address);
  } else {
    core->deallocate(address, stream->ref());
  }
}

}  // namespace plimsoll::detail

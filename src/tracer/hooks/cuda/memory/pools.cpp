#include "tracer/hooks/cuda/memory/pools.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "support/abi/cuda_abi.hpp"
#include "tracer/hooks/cuda/memory/pending_frees.hpp"
#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// The pools of one device.
struct PoolSet {
  /// Under a budget it is held for all of an allocation. A pressure callback may come back here.
  std::recursive_mutex mutex;
  std::set<cu::Handle> handles;
  /// What graphs allocate takes memory only at their launch, which cannot be refused. So it counts from the
  /// capture.
  std::map<Address, std::size_t> graph_blocks;
  std::size_t graph_live_bytes = 0;
  std::size_t graph_peak_bytes = 0;
  /// The charge is made in steps, so that it can shrink without ever being given up.
  std::vector<BudgetCounter::Charge> charges;

  [[nodiscard]] std::size_t charged_bytes() const { return charges.size() * cu::pool_step_bytes; }
};

struct PoolTable {
  std::mutex mutex;
  std::map<int, PoolSet> by_ordinal;
  /// The device of each pool that the program has made or asked for. One in host memory has none.
  std::map<cu::Handle, std::optional<int>> devices;
};
constexpr auto* pool_table = never_destroyed<PoolTable>;

PoolSet& pools_on(int ordinal) {
  const std::lock_guard lock{pool_table().mutex};
  return pool_table().by_ordinal[ordinal];
}

template <class Visit>
void for_each_pool_set(const Visit& visit) {
  std::vector<PoolSet*> sets;
  {
    const std::lock_guard lock{pool_table().mutex};
    for (auto& [ordinal, set] : pool_table().by_ordinal) sets.push_back(&set);
  }
  for (PoolSet* set : sets) {
    const std::lock_guard lock{set->mutex};
    visit(*set);
  }
}

std::size_t pool_figure(cu::Handle pool, int which) {
  std::uint64_t bytes = 0;
  real::pool_attribute(pool, which, &bytes);
  return bytes;
}

std::size_t unused_bytes_of(cu::Handle pool) {
  return detail::excess(pool_figure(pool, cu::pool_reserved_now), pool_figure(pool, cu::pool_used_now));
}

std::size_t held_by(const PoolSet& set, int ordinal) {
  const HiddenCalls hidden{tracker().api};
  std::uint64_t bytes = 0;
  if (set.graph_peak_bytes != 0) real::graph_memory(ordinal, cu::graph_memory_reserved_now, &bytes);
  bytes = std::max(bytes, set.graph_peak_bytes);
  for (cu::Handle pool : set.handles) bytes += pool_figure(pool, cu::pool_reserved_now);
  return bytes;
}

std::size_t total_bytes_of(const DeviceMemory& memory) {
  std::size_t bytes = 0;
  real::device_total(&bytes, memory.device().ordinal);
  return bytes;
}

/// Makes the charge what the pools hold, and `more_bytes`. False if the budget refuses.
bool charge_pools(DeviceMemory& memory, PoolSet& set, std::size_t more_bytes) {
  if (!run_settings().manages_memory()) return true;
  if (more_bytes > memory.budget().limit_bytes().value_or(total_bytes_of(memory))) return false;
  const std::size_t bytes =
      detail::round_up(held_by(set, memory.device().ordinal) + more_bytes, cu::pool_step_bytes);
  if (bytes <= set.charged_bytes()) set.charges.resize(bytes / cu::pool_step_bytes);
  while (set.charged_bytes() < bytes) {
    BudgetCounter::Charge step = memory.budget().charge(cu::pool_step_bytes);
    if (!step) return false;
    set.charges.push_back(std::move(step));
  }
  return true;
}

/// The driver tells how much of a pool is unused, but not whether a request can have it: another stream may
/// not have reached its free yet. If the pool then grows past the budget, the block goes back.
Outcome take_from_pool(DeviceMemory& memory, std::size_t bytes, cu::Handle pool, const Attempt& call,
                       const std::function<void()>& undo) {
  PoolSet& set = pools_on(memory.device().ordinal);
  std::unique_lock lock{set.mutex};
  set.handles.insert(pool);
  if (!run_settings().manages_memory()) {
    lock.unlock();
    return call();
  }
  Outcome outcome{};
  const auto try_once = [&] {
    const bool fits = charge_pools(memory, set, detail::excess(bytes, unused_bytes_of(pool)));
    outcome = fits ? call() : Outcome::refused_by_budget;
    if (outcome == Outcome::served && !charge_pools(memory, set, 0)) {
      undo();
      outcome = Outcome::refused_by_budget;
    }
    return !is_refusal(outcome);
  };
  if (!try_once()) memory.reclaim(bytes, try_once);
  if (outcome != Outcome::served) charge_pools(memory, set, 0);
  return outcome;
}

/// A graph's block is charged and not recorded, as the graph allocates it anew at each launch.
Outcome take_for_graph(const Next& next, const cu::Pointer* made, DeviceMemory& memory, std::size_t bytes) {
  PoolSet& set = pools_on(memory.device().ordinal);
  const std::lock_guard lock{set.mutex};
  const std::size_t more_bytes = detail::excess(bytes, set.graph_peak_bytes - set.graph_live_bytes);
  const auto try_once = [&] { return charge_pools(memory, set, more_bytes); };
  if (!try_once() && !memory.reclaim(more_bytes, try_once)) {
    charge_pools(memory, set, 0);
    return Outcome::refused_by_budget;
  }
  if (next() == cu::success && set.graph_blocks.emplace(*made, bytes).second) {
    set.graph_live_bytes += bytes;
    set.graph_peak_bytes += more_bytes;
  }
  return Outcome::passed_on;
}

/// A stream need not be the current context's. One that is capturing cannot be asked.
cu::Handle context_of_stream(cu::Handle stream, bool is_capturing) {
  cu::Handle context = nullptr;
  if (!is_capturing) real::stream_context(stream, &context);
  return context != nullptr ? context : tracker().api.current_context();
}

Status allocate_in_order(const Next& next, cu::Pointer* made, std::size_t bytes, cu::Handle pool,
                         cu::Handle handle) {
  const cu::Handle stream = tracker().stream_of(next, handle);
  const bool is_capturing = tracker().is_capturing(stream);
  const InContext inside{context_of_stream(stream, is_capturing)};
  DeviceMemory* memory = DeviceMemory::current();
  if (memory == nullptr || made == nullptr || bytes == 0) return next();
  std::unique_lock lock{pool_table().mutex};
  const auto known = pool_table().devices.find(pool);
  const auto ordinal = known != pool_table().devices.end() ? known->second : memory->device().ordinal;
  lock.unlock();
  if (ordinal && ordinal != memory->device().ordinal) memory = &DeviceMemory::of(tracker().device(*ordinal));
  // A pool's block outlives its context.
  TracedBlock block{.device = memory->device(),
                    .bytes = bytes,
                    .kind = ordinal ? MemoryKind::device : MemoryKind::pinned,
                    .source = Event::Source::pooled};
  if (is_capturing) {
    if (!ordinal) return next();
    return status_of(serve(blocks(), block, [&] { return take_for_graph(next, made, *memory, bytes); }),
                     next);
  }
  if (ordinal && pool == nullptr && real::device_pool(&pool, *ordinal) != cu::success) return next();

  block.stream = tracker().stream_number(stream);
  const auto call = [&] { return call_driver(next, made, block); };
  const auto undo = [&] { real::free_async(std::exchange(block.address, 0), stream); };
  const auto on_device = [&] {
    return ordinal ? take_from_pool(*memory, bytes, pool, std::cref(call), undo) : call();
  };
  return status_of(memory->serve_or_overflow(block, std::cref(on_device), made), next);
}

Status free_in_order(const Next& next, cu::Pointer address, cu::Handle handle) {
  const cu::Handle stream = tracker().stream_of(next, handle);
  // A graph can free only what a graph allocates.
  if (tracker().is_capturing(stream)) return pools::free_drivers_block(next, address, false);
  const auto give_back = [&](const TracedBlock* block) {
    if (block == nullptr || !block->is_heap_block())
      return pools::free_drivers_block(next, address, block != nullptr);
    const InContext inside{context_of_stream(stream, false)};
    pending_frees::free_in_order(*block, stream);
    return cu::success;
  };
  return free_block(blocks(), {NameKind::pointer, address}, tracker().stream_number(stream), give_back);
}

Status note_device_of_pool(Status status, const cu::Handle* pool, std::optional<int> ordinal) {
  const std::lock_guard lock{pool_table().mutex};
  if (status == cu::success) pool_table().devices[*pool] = ordinal;
  return status;
}

Status create_pool(const Next& next, cu::Handle* made, const cu::PoolProperties* properties) {
  const bool is_on_device = properties != nullptr && properties->location.type == cu::location_device;
  return note_device_of_pool(next(), made,
                             is_on_device ? std::optional{properties->location.id} : std::nullopt);
}

Status find_pool(const Next& next, cu::Handle* found, cu::Device ordinal) {
  return note_device_of_pool(next(), found, ordinal);
}

Status destroy_pool(const Next& next, cu::Handle pool) {
  // No other thread may ask the driver about a pool that it is destroying.
  PoolSet* owner = nullptr;
  for_each_pool_set([&](PoolSet& set) {
    if (set.handles.erase(pool) != 0) owner = &set;
  });
  const Status status = next();
  if (status != cu::success && owner != nullptr) {
    const std::lock_guard lock{owner->mutex};
    owner->handles.insert(pool);
  }
  return status;
}

/// Trims them, and says whether one keeps blocks whose frees the host has not seen finish.
bool trim_pools(DeviceMemory& memory, PoolSet& set) {
  const HiddenCalls hidden{tracker().api};
  const auto keeping = std::ranges::count_if(set.handles, [](cu::Handle pool) {
    real::pool_trim(pool, 0);
    return unused_bytes_of(pool) >= cu::pool_step_bytes;
  });
  charge_pools(memory, set, 0);
  return keeping != 0;
}

Status trim_graph_memory(const Next& next, cu::Device ordinal) {
  const Status status = next();
  if (status != cu::success) return status;
  PoolSet& set = pools_on(ordinal);
  const std::lock_guard lock{set.mutex};
  set.graph_peak_bytes = set.graph_live_bytes;
  return status;
}

}  // namespace

void pools::recount(DeviceMemory& memory) {
  PoolSet& set = pools_on(memory.device().ordinal);
  const std::lock_guard lock{set.mutex};
  charge_pools(memory, set, 0);
}

void pools::trim(DeviceMemory& memory) {
  PoolSet& set = pools_on(memory.device().ordinal);
  if (const std::unique_lock lock{set.mutex, std::try_to_lock}) trim_pools(memory, set);
}

bool pools::wait_and_trim(DeviceMemory& memory) {
  PoolSet& set = pools_on(memory.device().ordinal);
  std::unique_lock lock{set.mutex};
  const std::size_t before_bytes = set.charged_bytes();
  cu::Handle context =
      tracker().current_device().value_or(TracedDevice{-1}).ordinal == memory.device().ordinal
          ? owning_context()
          : active_primary_context(memory.device().ordinal);
  if (trim_pools(memory, set) && context != nullptr) {
    lock.unlock();
    // A pool takes no notice of a wait for an event. After that wait the one that it does notice is short,
    // and so can keep captures from beginning.
    if (wait_for_context(context) == cu::success) {
      const HiddenCalls hidden{tracker().api};
      const InContext inside{context};
      tracker().unless_capturing(context, [] { return real::context_synchronize(); });
    }
    lock.lock();
    trim_pools(memory, set);
  }
  return set.charged_bytes() < before_bytes;
}

Status pools::free_drivers_block(const Next& next, Address address, bool is_known) {
  // The driver must not be asked to free a part of the heap.
  if (is_heap_address(address)) return cu::invalid_value;
  const Status status = next();
  if (is_known || status != cu::success) return status;
  for_each_pool_set([&](PoolSet& set) {
    if (const auto block = set.graph_blocks.extract(address)) set.graph_live_bytes -= block.mapped();
  });
  return status;
}

std::optional<std::size_t> pools::held_bytes(int ordinal) {
  PoolSet& set = pools_on(ordinal);
  const std::unique_lock lock{set.mutex, std::try_to_lock};
  if (!lock || (set.handles.empty() && set.graph_peak_bytes == 0)) return std::nullopt;
  return held_by(set, ordinal);
}

PLIMSOLL_CUDA_STREAM_HOOK(cuMemAllocAsync, , _ptsz, 11020,
                          [](const Next& next, cu::Pointer* made, std::size_t bytes, cu::Handle stream) {
                            return allocate_in_order(next, made, bytes, nullptr, stream);
                          });
PLIMSOLL_CUDA_STREAM_HOOK(cuMemAllocFromPoolAsync, , _ptsz, 11020, allocate_in_order);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemFreeAsync, , _ptsz, 11020, free_in_order);
PLIMSOLL_CUDA_HOOK(cuGraphAddMemAllocNode, , 11040,
                   [](const Next& next, cu::Handle*, cu::Handle, const cu::Handle*, std::size_t, void*) {
                     note_outside_budget("the memory of nodes that are added to a graph by hand");
                     return next();
                   });
PLIMSOLL_CUDA_HOOK(cuMemPoolCreate, , 11020, create_pool);
PLIMSOLL_CUDA_HOOK(cuDeviceGetDefaultMemPool, , 11020, find_pool);
PLIMSOLL_CUDA_HOOK(cuDeviceGetMemPool, , 11020, find_pool);
PLIMSOLL_CUDA_HOOK(cuDeviceGraphMemTrim, , 11040, trim_graph_memory);
PLIMSOLL_CUDA_HOOK(cuMemPoolDestroy, , 11020, destroy_pool);

}  // namespace plimsoll::tracer::cuda

#include "inject/cuda/memory/pools.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "inject/cuda/memory/holdings.hpp"

namespace plimsoll::inject::cuda {
namespace {

/// Pools grow by multiples of this.
constexpr std::size_t pool_step_bytes = 32_MiB;

/// One device's.
struct PoolSet {
  std::set<cu::Handle> handles;
  bool has_graph_memory = false;
  /// In steps, so that the charge can shrink without ever being given up.
  std::vector<Charge> charges;

  [[nodiscard]] std::size_t charged_bytes() const { return charges.size() * pool_step_bytes; }
};

struct PoolTable {
  /// Under a budget it is held for all of an allocation. A pressure callback may come back here.
  std::recursive_mutex mutex;
  std::map<int, PoolSet> by_ordinal;
  /// Those that the program has made. One in host memory has no ordinal.
  std::map<cu::Handle, std::optional<int>> homes;
};

PoolTable& pool_table() {
  static auto* const table = new PoolTable;
  return *table;
}

std::size_t pool_figure(cu::Handle pool, int which) {
  std::uint64_t bytes = 0;
  real::pool_attribute(pool, which, &bytes);
  return bytes;
}

std::size_t held_by(const PoolSet& set, int ordinal) {
  const Unnoticed quiet{tracker().vendor};
  std::uint64_t bytes = 0;
  if (set.has_graph_memory) real::graph_memory(ordinal, cu::graph_memory_reserved_now, &bytes);
  for (cu::Handle pool : set.handles) bytes += pool_figure(pool, cu::pool_reserved_now);
  return bytes;
}

/// Makes the charge what the pools hold, and `more_bytes`. False if the budget refuses.
bool charge_pools(Allowance& allowance, PoolSet& set, std::size_t more_bytes) {
  const std::size_t bytes =
      detail::round_up(held_by(set, allowance.device().ordinal) + more_bytes, pool_step_bytes);
  if (bytes <= set.charged_bytes()) set.charges.resize(bytes / pool_step_bytes);
  while (set.charged_bytes() < bytes) {
    Charge step = allowance.charge(pool_step_bytes);
    if (!step) return false;
    set.charges.push_back(std::move(step));
  }
  return true;
}

/// The driver tells how much of a pool is free, but not whether a request can use it. It usually can, as the
/// driver moves pages. Where it grows all the same, the charge follows straight after.
Status take_from_pool(const Next& next, Holding& holding, cu::Handle pool, Event::Refuser& refuser) {
  Allowance& allowance = *holding.allowance;
  std::unique_lock lock{pool_table().mutex};
  PoolSet& set = pool_table().by_ordinal[allowance.device().ordinal];
  set.handles.insert(pool);
  refuser = Event::Refuser::driver;
  if (!allowance.budget_bytes()) {
    lock.unlock();
    return next();
  }
  const auto make_room = [&] {
    const std::size_t free_bytes =
        detail::excess(pool_figure(pool, cu::pool_reserved_now), pool_figure(pool, cu::pool_used_now));
    return holding.bytes <= *allowance.budget_bytes() &&
           charge_pools(allowance, set, detail::excess(holding.bytes, free_bytes));
  };
  const bool has_room = make_room() || (pools::give_way(allowance) && make_room());
  if (!has_room) refuser = Event::Refuser::budget;
  const Status status = has_room ? next() : cu::out_of_memory;
  charge_pools(allowance, set, 0);
  return status;
}

Status allocate_in_order(const Next& next, cu::Pointer* made, std::size_t bytes, cu::Handle pool,
                         cu::Handle handle) {
  auto holding = Holding::here(bytes, Event::Source::pooled);
  if (!holding || made == nullptr || bytes == 0) return next();
  holding->context = nullptr;
  const cu::Handle stream = tracker().stream_of(next, handle);
  std::unique_lock lock{pool_table().mutex};
  if (tracker().is_capturing(stream)) {
    pool_table().by_ordinal[holding->allowance->device().ordinal].has_graph_memory = true;
    lock.unlock();
    return next();
  }
  if (const auto known = pool_table().homes.find(pool); known != pool_table().homes.end()) {
    holding->is_on_host = !known->second;
    if (const auto ordinal = known->second) holding->allowance = &Allowance::of(tracker().device(*ordinal));
  }
  lock.unlock();
  if (pool == nullptr && real::device_pool(&pool, holding->allowance->device().ordinal) != cu::success) {
    return next();
  }

  holding->stream = tracker().stream_number(stream);
  Event::Refuser refuser = Event::Refuser::driver;
  if (holding->is_on_host) holding->kind = MemoryKind::pinned;
  const Status status = holding->is_on_host ? next() : take_from_pool(next, *holding, pool, refuser);
  if (status == cu::success) {
    holding->address = *made;
  } else if (status != cu::out_of_memory) {
    return status;
  } else if (!holding->is_on_host && holding->take_from_heap(true)) {
    holding->context = tracker().vendor.current_context();
    *made = holding->address;
  } else {
    return holding->refuse(refuser);
  }
  holdings::add(std::move(*holding));
  return cu::success;
}

Status free_in_order(const Next& next, cu::Pointer address, cu::Handle handle) {
  const cu::Handle stream = tracker().stream_of(next, handle);
  const std::uint64_t number = tracker().is_capturing(stream) ? 0 : tracker().stream_number(stream);
  const auto holding = holdings::remove(address, Event::Source::plain, number);
  if (!holding || !holding->is_redirected) return next();
  holding->allowance->free_in_order(holding->block(), holding->context, stream);
  return cu::success;
}

Status create_pool(const Next& next, cu::Handle* made, const cu::PoolProperties* properties) {
  const Status status = next();
  if (status != cu::success) return status;
  const std::lock_guard lock{pool_table().mutex};
  const cu::Location place = properties->location;
  pool_table().homes[*made] = place.type == cu::location_device ? std::optional{place.id} : std::nullopt;
  return status;
}

Status destroy_pool(const Next& next, cu::Handle pool) {
  const std::lock_guard lock{pool_table().mutex};
  const Status status = next();
  if (status != cu::success) return status;
  pool_table().homes.erase(pool);
  for (auto& [ordinal, set] : pool_table().by_ordinal) set.handles.erase(pool);
  return status;
}

}  // namespace

void pools::recount(Allowance& allowance) {
  const std::lock_guard lock{pool_table().mutex};
  const auto set = pool_table().by_ordinal.find(allowance.device().ordinal);
  if (set != pool_table().by_ordinal.end() && allowance.budget_bytes())
    charge_pools(allowance, set->second, 0);
}

bool pools::give_way(Allowance& allowance) {
  const std::lock_guard lock{pool_table().mutex};
  const auto found = pool_table().by_ordinal.find(allowance.device().ordinal);
  if (found == pool_table().by_ordinal.end()) return false;
  PoolSet& set = found->second;
  const std::size_t before_bytes = set.charged_bytes();
  if (!tracker().has_capture()) {
    // A pool keeps a freed block until the host has seen the free finish.
    real::context_synchronize();
    for (cu::Handle pool : set.handles) real::pool_trim(pool, 0);
  }
  charge_pools(allowance, set, 0);
  return set.charged_bytes() < before_bytes;
}

std::optional<std::size_t> pools::held_bytes(int ordinal) {
  const std::unique_lock lock{pool_table().mutex, std::try_to_lock};
  if (!lock) return std::nullopt;
  const auto set = pool_table().by_ordinal.find(ordinal);
  if (set == pool_table().by_ordinal.end()) return std::nullopt;
  return held_by(set->second, ordinal);
}

PLIMSOLL_CUDA_STREAM_HOOK(cuMemAllocAsync, , _ptsz, 11020,
                          [](const Next& next, cu::Pointer* made, std::size_t bytes, cu::Handle stream) {
                            return allocate_in_order(next, made, bytes, nullptr, stream);
                          });
PLIMSOLL_CUDA_STREAM_HOOK(cuMemAllocFromPoolAsync, , _ptsz, 11020, allocate_in_order);
PLIMSOLL_CUDA_STREAM_HOOK(cuMemFreeAsync, , _ptsz, 11020, free_in_order);
PLIMSOLL_CUDA_HOOK(cuMemPoolCreate, , 11020, create_pool);
PLIMSOLL_CUDA_HOOK(cuMemPoolDestroy, , 11020, destroy_pool);

}  // namespace plimsoll::inject::cuda

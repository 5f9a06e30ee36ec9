#include "tracer/hooks/cuda/memory/holdings.hpp"

#include <algorithm>
#include <map>

namespace plimsoll::inject::cuda {
namespace {

struct HoldingTable {
  /// Frees are recorded under it, so that they come before the next block at the same address.
  std::mutex mutex;
  std::map<BlockKey, Holding> entries;
  std::uint64_t last_id = 0;
};

constinit std::atomic<bool> has_had_redirected{false};

HoldingTable& holding_table() {
  static auto* const table = new HoldingTable;
  return *table;
}

}  // namespace

std::optional<Holding> Holding::here(std::size_t bytes, Event::Source source) {
  const auto device = tracker().current_device();
  if (!device) return std::nullopt;
  return Holding{
      .allowance = &Allowance::of(*device), .context = owning_context(), .bytes = bytes, .source = source};
}

BlockRecord Holding::record() const noexcept {
  return {.device = allowance->device().number,
          .stream = stream,
          .address = address,
          .bytes = bytes,
          .kind = kind,
          .source = heap != nullptr ? Event::Source::heap : source,
          .is_on_host = is_on_host,
          .is_recorded = is_recorded};
}

Status Holding::refuse(Event::Refuser refuser) const {
  record().write_refusal(refuser);
  return cu::out_of_memory;
}

Status Holding::take_from_driver(const std::function<Status()>& call, Event::Refuser& refuser) {
  Ledger& ledger = allowance->ledger();
  Status status = cu::success;
  const auto try_once = [&] {
    charge = ledger.charge(bytes);
    refuser = charge ? Event::Refuser::driver : Event::Refuser::budget;
    status = charge ? call() : cu::out_of_memory;
    if (status != cu::success) charge.reset();
    return status != cu::out_of_memory;
  };
  if (!try_once() && bytes <= ledger.limit_bytes().value_or(SIZE_MAX)) allowance->give_way(try_once);
  return status;
}

bool Holding::take_from_heap(bool on_host) {
  Charge host_charge = on_host ? Ledger::of_host().charge(bytes) : nullptr;
  const HeapBlock taken = !on_host || host_charge ? allowance->allocate(bytes, on_host) : HeapBlock{};
  if (taken.address == 0) return false;
  heap = taken.heap;
  address = taken.address;
  is_on_host = on_host;
  charge = std::move(host_charge);
  return true;
}

Status Holding::take_anywhere(const std::function<Status()>& on_device,
                              const std::function<bool()>& on_host) const {
  if (!is_recorded || !run_settings().overflows) return on_device();
  {
    const CanOverflow can;
    if (const Status status = on_device(); status != cu::out_of_memory) return status;
  }
  return on_host() ? cu::success : on_device();
}

void holdings::add(Holding holding) {
  HoldingTable& table = holding_table();
  const BlockKey key = key_of(holding.address, holding.source);
  if (holding.heap != nullptr) has_had_redirected = true;
  std::unique_lock lock{table.mutex};
  // The address has come back before the thread that freed it.
  const auto previous = table.entries.extract(key);
  if (previous) previous.mapped().record().write_free();
  holding.id = ++table.last_id;
  const BlockRecord record = holding.record();
  table.entries.emplace(key, std::move(holding));
  lock.unlock();
  record.write_allocation();
}

Status holdings::free(Address address, Event::Source source,
                      const std::function<Status(const Holding*)>& give_back, std::uint64_t stream) {
  HoldingTable& table = holding_table();
  const BlockKey key = key_of(address, source);
  std::unique_lock lock{table.mutex};
  auto entry = table.entries.find(key);
  if (entry == table.entries.end() || std::exchange(entry->second.is_being_freed, true)) {
    lock.unlock();
    return give_back(nullptr);
  }
  entry->second.stream = stream;
  const Holding holding = entry->second;
  lock.unlock();
  const Status status = give_back(&holding);
  lock.lock();
  entry = table.entries.find(key);
  if (entry == table.entries.end() || entry->second.id != holding.id) return status;
  entry->second.is_being_freed = false;
  if (is_refusal_to_free(status)) return status;
  holding.record().write_free();
  table.entries.erase(entry);
  lock.unlock();
  return status;
}

Status holdings::free(Address address, Event::Source source, const Next& next) {
  return free(address, source, [&](const Holding* /*holding*/) { return next(); });
}

std::vector<Holding> holdings::remove_all(cu::Handle context) {
  std::vector<Holding> removed;
  const std::lock_guard lock{holding_table().mutex};
  std::erase_if(holding_table().entries, [&](const auto& entry) {
    if (entry.second.context != context) return false;
    removed.emplace_back(entry.second).record().write_free(true);
    return true;
  });
  return removed;
}

bool holdings::has_block_of(const detail::RunHeap* heap) {
  const std::lock_guard lock{holding_table().mutex};
  return std::ranges::any_of(holding_table().entries,
                             [&](const auto& entry) { return entry.second.heap == heap; });
}

bool holdings::has_redirected() noexcept { return has_had_redirected.load(std::memory_order_relaxed); }

void holdings::set_synchronizes_copies(Address start, bool synchronizes) {
  const std::lock_guard lock{holding_table().mutex};
  const auto entry = holding_table().entries.find(key_of(start, Event::Source::plain));
  if (entry != holding_table().entries.end()) entry->second.synchronizes_copies = synchronizes;
}

std::optional<Holding> holdings::redirected_block(Address address) {
  if (!has_redirected()) return std::nullopt;
  const std::lock_guard lock{holding_table().mutex};
  const auto& entries = holding_table().entries;
  auto above = entries.upper_bound(key_of(address, Event::Source::plain));
  // The bytes of a block that another thread is freeing may be part of a new one already.
  while (above != entries.begin() && std::prev(above)->second.is_being_freed) --above;
  if (above == entries.begin()) return std::nullopt;
  const Holding& holding = std::prev(above)->second;
  const bool is_inside = address - holding.address < holding.bytes;
  return holding.heap != nullptr && is_inside ? std::optional{holding} : std::nullopt;
}

}  // namespace plimsoll::inject::cuda

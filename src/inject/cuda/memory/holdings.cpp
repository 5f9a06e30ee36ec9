#include "inject/cuda/memory/holdings.hpp"

#include <map>

#include "inject/cuda/memory/pools.hpp"

namespace plimsoll::inject::cuda {
namespace {

struct HoldingTable {
  std::mutex mutex;
  std::map<BlockKey, Holding> entries;
};

HoldingTable& holding_table() {
  static auto* const table = new HoldingTable;
  return *table;
}

}  // namespace

std::optional<Holding> Holding::here(std::size_t bytes, Event::Source source) {
  const auto device = tracker().current_device();
  if (!device) return std::nullopt;
  return Holding{.allowance = &Allowance::of(*device),
                 .context = tracker().vendor.current_context(),
                 .bytes = bytes,
                 .source = source};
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
  const auto try_once = [&] {
    charge = is_recorded ? allowance->charge(bytes) : allowance->charge_heap_page(bytes);
    refuser = charge ? Event::Refuser::driver : Event::Refuser::budget;
    const Status status = charge ? call() : cu::out_of_memory;
    if (status != cu::success) charge.reset();
    return status;
  };
  const Status status = try_once();
  if (status != cu::out_of_memory || !is_recorded || !allowance->budget_bytes()) return status;
  pools::give_way(*allowance);
  allowance->trim();
  return try_once();
}

bool Holding::take_from_heap(bool on_host) {
  HeapBlock taken = allowance->allocate(bytes, on_host);
  if (taken.address == 0 && !on_host && pools::give_way(*allowance))
    taken = allowance->allocate(bytes, false);
  if (taken.address == 0) return false;
  heap = taken.heap;
  address = taken.address;
  is_on_host = on_host;
  return true;
}

void holdings::add(Holding holding) {
  holding.record().write_allocation();
  const std::lock_guard lock{holding_table().mutex};
  const BlockKey key = key_of(holding.address, holding.source);
  holding_table().entries.insert_or_assign(key, std::move(holding));
}

std::optional<Holding> holdings::remove(Address address, Event::Source source, std::uint64_t stream) {
  std::unique_lock lock{holding_table().mutex};
  auto entry = holding_table().entries.extract(key_of(address, source));
  lock.unlock();
  if (!entry) return std::nullopt;
  entry.mapped().stream = stream;
  entry.mapped().record().write_free();
  return std::move(entry.mapped());
}

std::vector<Holding> holdings::remove_all(cu::Handle context, bool only_redirected) {
  std::vector<Holding> removed;
  std::unique_lock lock{holding_table().mutex};
  std::erase_if(holding_table().entries, [&](const auto& entry) {
    const bool is_wanted =
        entry.second.context == context && (entry.second.heap != nullptr || !only_redirected);
    if (is_wanted) removed.push_back(entry.second);
    return is_wanted;
  });
  lock.unlock();
  for (const Holding& holding : removed) holding.record().write_free(true);
  return removed;
}

std::optional<Holding> holdings::redirected_block(Address address) {
  const std::lock_guard lock{holding_table().mutex};
  const auto& entries = holding_table().entries;
  const auto above = entries.upper_bound(key_of(address, Event::Source::plain));
  if (above == entries.begin()) return std::nullopt;
  const Holding& holding = std::prev(above)->second;
  const bool is_inside = address - holding.address < holding.bytes;
  return holding.heap != nullptr && is_inside ? std::optional{holding} : std::nullopt;
}

}  // namespace plimsoll::inject::cuda

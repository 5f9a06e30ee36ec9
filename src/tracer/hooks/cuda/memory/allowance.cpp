#include "tracer/hooks/cuda/memory/allowance.hpp"

#include <map>

#include "support/abi/card.hpp"
#include "tracer/hooks/cuda/memory/leaving.hpp"
#include "tracer/hooks/cuda/memory/pools.hpp"
#include "tracer/memory/library_link.hpp"
#include "tracer/sampler.hpp"

namespace plimsoll::inject::cuda {
namespace {

struct Allowances {
  /// Held while a heap is opened, which needs no dynamic loader. It is taken before the other.
  std::mutex opening;
  std::mutex mutex;
  std::map<int, Allowance> by_ordinal;
};

Allowances& allowances() {
  static auto* const all = new Allowances;
  return *all;
}

std::vector<Allowance*> all_allowances() {
  std::vector<Allowance*> all;
  const std::lock_guard lock{allowances().mutex};
  for (auto& [ordinal, allowance] : allowances().by_ordinal) all.push_back(&allowance);
  return all;
}

Ledger& ledger_of(TracedDevice device) {
  std::size_t total_bytes = 0;
  real::device_total(&total_bytes, device.ordinal);
  std::size_t free_bytes = total_bytes;
  if (const auto current = tracker().current_device(); current && current->ordinal == device.ordinal) {
    const Unnoticed quiet{tracker().vendor};
    real::memory_info(&free_bytes, &total_bytes);
  }
  return Ledger::of_device(device.number, card_of(device.ordinal), total_bytes, free_bytes);
}

bool maps_pages(cu::Device ordinal) {
  int can = 0;
  real::device_attribute(&can, cu::attribute_virtual_memory, ordinal);
  return can != 0;
}

}  // namespace

std::string card_of(cu::Device ordinal) {
  cu::Uuid uuid{};
  real::device_uuid(&uuid, ordinal);
  return uuid != cu::Uuid{} ? detail::card_with_uuid(uuid) : name_of_device(ordinal);
}

Allowance& Allowance::of(TracedDevice device) {
  const std::lock_guard lock{allowances().mutex};
  return allowances().by_ordinal.try_emplace(device.ordinal, device).first->second;
}

bool Allowance::trim_all_heaps() {
  if (RunHeapCall::heap() != nullptr) return false;
  leaving::collect();
  bool has_heap = false;
  for (Allowance* allowance : all_allowances()) {
    has_heap |= allowance->heap_ != nullptr;
    allowance->trim_heap(false);
  }
  return has_heap;
}

Allowance::Allowance(TracedDevice device)
    : device_{device},
      ledger_{ledger_of(device)},
      serves_from_heap_{run_settings().serves_from_heap() && maps_pages(device.ordinal)} {
  ledger_.set_cache(*this);
}

detail::RunHeap* Allowance::open_heap() {
  // Opening asks about the legacy stream, which would ruin a capture. The driver serves until that has ended.
  if (heap_ != nullptr || !can_open_run_heap() || tracker().has_capture()) return heap_;
  const std::lock_guard lock{allowances().opening};
  if (std::exchange(has_tried_to_open_, true)) return heap_;
  detail::RunHeap* own = open_run_heap(device_);
  if (own == nullptr) return nullptr;
  // The driver lets programs copy between devices, and enable peers, only for its own allocations.
  for (const Allowance* allowance : all_allowances()) {
    if (detail::RunHeap* other = allowance->heap_) {
      own->admit(*other);
      other->admit(*own);
    }
  }
  if (!std::exchange(is_sampled_, true)) {
    add_heap_probe([this] {
      detail::RunHeap* heap = heap_;
      record_heap_sample(device_.number, HeapOwner::run, heap != nullptr ? heap->held_bytes() : 0);
    });
  }
  return heap_ = own;
}

const detail::RunHeap* Allowance::abandon_heap() {
  const std::lock_guard lock{allowances().opening};
  has_tried_to_open_ = false;
  // Other threads may still be inside it, so it is never destroyed.
  static auto* const abandoned = new std::vector<const detail::RunHeap*>;
  return abandoned->emplace_back(heap_.exchange(nullptr));
}

void Allowance::trim_heap(bool is_on_host) {
  if (detail::RunHeap* heap = heap_) {
    const RunHeapCall call{*heap};
    heap->trim(is_on_host);
  }
}

std::size_t Allowance::cached_bytes() {
  detail::RunHeap* heap = heap_;
  if (heap == nullptr) return 0;
  leaving::collect();
  return heap->cached_bytes();
}

Charge Allowance::charge_host(std::size_t bytes) {
  Charge charge = Ledger::of_host().charge(bytes);
  // The ledger counts the heap's live blocks there, so its free pages would be on top of the limit.
  if (charge && run_settings().overflows) trim_heap(true);
  return charge;
}

HeapBlock Allowance::allocate(std::size_t bytes, bool is_on_host) {
  HeapBlock block{.heap = open_heap(), .bytes = bytes, .is_on_host = is_on_host};
  if (block.heap == nullptr || (!is_on_host && bytes > ledger_.limit_bytes().value_or(SIZE_MAX))) return {};
  const auto try_once = [&] {
    const RunHeapCall call{*block.heap};
    block.address = block.heap->allocate(bytes, is_on_host);
    return block.address != 0;
  };
  leaving::collect();
  if (!try_once()) is_on_host ? leaving::wait_until(block.heap, try_once) : others_give_way(try_once);
  return block;
}

bool Allowance::give_way(const std::function<bool()>& try_again) {
  if (!run_settings().manages_memory() || RunHeapCall::heap() != nullptr) return false;
  return others_give_way([&] {
    trim_heap(false);
    return try_again();
  });
}

bool Allowance::others_give_way(const std::function<bool()>& try_again) {
  // A linked heap that asks for a page holds its own locks.
  const bool holds_locks = is_heap_calling();
  if (!holds_locks) trim_linked_heaps(name_of_device(device_.ordinal));
  pools::trim(*this);
  return leaving::wait_until(heap_, try_again) ||
         (!holds_locks && pools::wait_and_trim(*this) && try_again());
}

}  // namespace plimsoll::inject::cuda

#include "tracer/hooks/cuda/memory/device_memory.hpp"

#include <map>
#include <mutex>

#include "support/abi/card.hpp"
#include "support/base/scope_exit.hpp"
#include "tracer/hooks/cuda/memory/pending_frees.hpp"
#include "tracer/hooks/cuda/memory/pools.hpp"
#include "tracer/hooks/cuda/paging/pagers.hpp"
#include "tracer/memory/library_link.hpp"
#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// The driver does not say how much it lacks for a module or a launch, so pagers give this much back.
constexpr std::size_t driver_shortage_bytes = std::size_t{1} << 30U;

constinit std::atomic<bool> has_had_heap_block{false};
/// This thread's part of DeviceMemory::wanted_bytes_.
[[gnu::tls_model("initial-exec")]] thread_local std::size_t bytes_wanted_here = 0;

struct DeviceMemories {
  /// It is held while a heap is opened, which needs no dynamic loader. Take it before `mutex`.
  std::mutex opening;
  std::mutex mutex;
  std::map<int, DeviceMemory> by_ordinal;
};
constexpr auto* device_memories = never_destroyed<DeviceMemories>;

std::vector<DeviceMemory*> all_device_memories() {
  std::vector<DeviceMemory*> all;
  const std::lock_guard lock{device_memories().mutex};
  for (auto& [ordinal, memory] : device_memories().by_ordinal) all.push_back(&memory);
  return all;
}

bool maps_pages(cu::Device ordinal) {
  int can = 0;
  real::device_attribute(&can, cu::attribute_virtual_memory, ordinal);
  return can != 0;
}

}  // namespace

bool has_heap_blocks() noexcept { return has_had_heap_block.load(std::memory_order_relaxed); }

SharedBlock heap_block_at(Address address) {
  SharedBlock block = has_heap_blocks() ? blocks().containing({NameKind::pointer, address}) : nullptr;
  return block && block->heap != nullptr ? block : nullptr;
}

void assign_heap_address(TracedBlock& block, detail::RunHeap& heap, Address address) noexcept {
  has_had_heap_block = true;
  block.heap = &heap;
  block.address = address;
}

std::string card_of(cu::Device ordinal) {
  cu::Uuid uuid{};
  real::device_uuid(&uuid, ordinal);
  return uuid != cu::Uuid{} ? detail::card_with_uuid(uuid) : name_of_device(ordinal);
}

DeviceMemory& DeviceMemory::of(TracedDevice device) {
  const std::lock_guard lock{device_memories().mutex};
  return device_memories().by_ordinal.try_emplace(device.ordinal, device).first->second;
}

DeviceMemory* DeviceMemory::current() {
  const auto device = tracker().current_device();
  return device ? &of(*device) : nullptr;
}

bool DeviceMemory::trim_all_heaps() {
  if (OwnCommands::are_active()) return false;
  pending_frees::collect();
  bool has_heap = false;
  for (DeviceMemory* memory : all_device_memories()) {
    has_heap |= memory->heap_ != nullptr;
    memory->trim_heap(false);
    has_heap |= pagers::give_back(memory->device_.ordinal, driver_shortage_bytes, true) != 0;
  }
  return has_heap;
}

DeviceMemory::DeviceMemory(TracedDevice device)
    : device_{tracker().with_budget(device)},
      wants_heap_{run_settings().serves_from_heap() && maps_pages(device.ordinal)} {
  budget().set_reclaimer(*this);
}

detail::RunHeap* DeviceMemory::open_heap() {
  // Opening asks about the legacy stream, which would ruin a capture. The driver serves until that has ended.
  if (heap_ != nullptr || !can_open_run_heap() || tracker().has_capture()) return heap_;
  const std::lock_guard lock{device_memories().opening};
  if (std::exchange(has_tried_to_open_, true)) return heap_;
  detail::RunHeap* own = open_run_heap(device_.ordinal);
  if (own == nullptr) return nullptr;
  if (!std::exchange(is_sampled_, true)) {
    add_heap_probe([this] {
      answer_other_processes();
      detail::RunHeap* heap = heap_;
      record_heap_sample(device_.number, HeapOwner::run, heap != nullptr ? heap->held_bytes() : 0);
    });
  }
  return heap_ = own;
}

const detail::RunHeap* DeviceMemory::retire_heap() {
  const std::lock_guard lock{device_memories().opening};
  has_tried_to_open_ = false;
  // Other threads may still be inside it, so it is never destroyed.
  static auto* const retired = new std::vector<const detail::RunHeap*>;
  return retired->emplace_back(heap_.exchange(nullptr));
}

void DeviceMemory::answer_other_processes() {
  if (TotalBudget* total = budget().total()) {
    total->answer_requests([this] {
      // No context can end meanwhile.
      const auto paused = pending_frees::pause();
      pending_frees::collect();
      trim_heap(false);
      return pending_frees::are_none();
    });
  }
}

bool DeviceMemory::reclaim_from_other_processes(std::size_t bytes, const TryAgain& try_again) const {
  if (budget().total() == nullptr || !budget().could_ever_fit(bytes)) return false;
  budget().total()->ask_for_room(detail::round_up(bytes, cu::pool_step_bytes));
  return try_again();
}

void DeviceMemory::trim_heap(bool is_on_host) {
  if (detail::RunHeap* heap = heap_) {
    const RunHeapCall call{*heap};
    heap->trim(is_on_host);
  }
}

void DeviceMemory::make_room_on_host(std::size_t bytes) {
  // A request that the device could hold has all of that reclaimed when it is refused there.
  if (!run_settings().overflows || is_heap_calling() || budget().could_ever_fit(bytes)) return;
  trim_heap(true);
  trim_linked_heaps(name_of_device(device_.ordinal));
}

void DeviceMemory::trim_heap_and_pools() {
  if (!run_settings().manages_memory()) return;
  pending_frees::collect();
  trim_heap(false);
  pools::trim(*this);
}

std::size_t DeviceMemory::cached_bytes() {
  detail::RunHeap* heap = heap_;
  if (heap == nullptr) return 0;
  pending_frees::collect();
  return heap->cached_bytes();
}

bool DeviceMemory::pages() {
  const detail::RunHeap* heap = run_settings().overflows ? open_heap() : nullptr;
  return heap != nullptr && heap->pages();
}

Outcome DeviceMemory::serve_or_overflow(TracedBlock& block, const Attempt& on_device, cu::Pointer* made) {
  const auto on_host = [&] { return take_from_heap(block, true, made); };
  if (!block.is_recorded || block.is_on_host() || !pages())
    return serve(blocks(), block, on_device, std::cref(on_host));
  // A paged block is the device's like any other, wherever its pages are.
  return serve(blocks(), block, [&] {
    {
      const LeaveRoomToDriver room;
      if (const Outcome outcome = on_device(); !is_refusal(outcome)) return outcome;
      if (on_host() == Outcome::served) return Outcome::served;
    }
    return on_device();
  });
}

Outcome DeviceMemory::take_from_heap(TracedBlock& block, bool is_on_host, cu::Pointer* made) {
  detail::RunHeap* heap = open_heap();
  if (heap == nullptr || (!is_on_host && !budget().could_ever_fit(block.bytes)))
    return Outcome::refused_by_budget;
  Address address = 0;
  const auto try_once = [&] {
    const RunHeapCall call{*heap};
    address = heap->allocate(block.bytes, is_on_host);
    return address != 0;
  };
  pending_frees::collect();
  const auto reclaim_unused = [&] {
    return reclaim_outside_heap(try_once) || reclaim_from_other_processes(block.bytes, try_once);
  };
  if (!try_once()) {
    if (!is_on_host) {
      reclaim_with_pagers(block.bytes, try_once, reclaim_unused, heap);
    } else if (heap->pages()) {
      reclaim_unused();
    } else {
      pending_frees::wait_until(heap, try_once);
    }
  }
  if (address == 0) return Outcome::refused_by_budget;
  assign_heap_address(block, *heap, address);
  // Unlike a block of a pool, one of the heap ends with its context.
  if (block.context == nullptr) block.context = owning_context();
  *made = address;
  return Outcome::served;
}

bool DeviceMemory::reclaim(std::size_t bytes, const TryAgain& try_again) {
  // The run's heap and the pagers know what room there is, and others may be waiting for their locks.
  if (RunHeapCall::is_active() || gate_lock::is_held_here()) return false;
  const auto trim_and_try = [&] {
    trim_heap(false);
    return try_again();
  };
  const auto reclaim_unused = [&] {
    return run_settings().manages_memory() &&
           (reclaim_outside_heap(trim_and_try) || reclaim_from_other_processes(bytes, try_again));
  };
  return reclaim_with_pagers(bytes, try_again, reclaim_unused, nullptr);
}

bool DeviceMemory::reclaim_with_pagers(std::size_t bytes, const TryAgain& try_again,
                                       const TryAgain& reclaim_unused, const detail::RunHeap* spared) {
  std::size_t total_bytes = 0;
  if (!pagers::exist() || real::device_total(&total_bytes, device_.ordinal) != cu::success ||
      bytes > budget().limit_bytes().value_or(total_bytes)) {
    return reclaim_unused();
  }
  wanted_bytes_ += bytes;
  bytes_wanted_here += bytes;
  const detail::ScopeExit done{[&] {
    wanted_bytes_ -= bytes;
    bytes_wanted_here -= bytes;
  }};
  const auto take_from_pagers = [&](bool may_evict) {
    // Rounding, or the driver's refusal, may make the shortage larger than the budget shows.
    std::size_t step_bytes = std::max(detail::excess(bytes, budget().free_bytes()), cu::page_bytes);
    for (std::size_t given_bytes = 0; given_bytes < bytes + (2 * cu::pool_step_bytes);) {
      const std::size_t more_bytes = pagers::give_back(device_.ordinal, step_bytes, may_evict, spared);
      if (more_bytes == 0) return false;
      if (try_again()) return true;
      given_bytes += more_bytes;
      step_bytes = std::max(cu::page_bytes, given_bytes / 4);
    }
    return false;
  };
  return take_from_pagers(false) || reclaim_unused() || take_from_pagers(true);
}

std::size_t DeviceMemory::room_for_pagers() const noexcept {
  return detail::excess(budget().spare_bytes(), detail::excess(wanted_bytes_, bytes_wanted_here));
}

bool DeviceMemory::reclaim_outside_heap(const TryAgain& try_again) {
  // A linked heap that asks for a page holds its own locks.
  const bool holds_locks = is_heap_calling();
  if (!holds_locks) trim_linked_heaps(name_of_device(device_.ordinal));
  pools::trim(*this);
  return pending_frees::wait_until(heap_, try_again) ||
         (!holds_locks && pools::wait_and_trim(*this) && try_again());
}

}  // namespace plimsoll::tracer::cuda

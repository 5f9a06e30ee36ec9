#include "tracer/hooks/cuda/paging/pagers.hpp"

#include <algorithm>
#include <memory>

namespace plimsoll::tracer::cuda::pagers {

/// The slots form a list that only grows, so that adding a pager never waits for a call of another.
struct Pause::Slot {
  Pager pager;
  Slot* next = nullptr;
  /// Each call of the pager shares it.
  std::shared_mutex calls{};
  std::atomic<bool> is_live{true};
  /// These are from the pager's last record.
  std::atomic<std::size_t> on_host_bytes{0};
  std::atomic<std::size_t> peak_live_page_bytes{0};
};

namespace {

using Slot = Pause::Slot;

constinit std::atomic<Slot*> first_slot{nullptr};
constinit std::atomic<int> live_slots{0};

void retire(Slot& slot) noexcept {
  if (slot.is_live.exchange(false)) --live_slots;
}

}  // namespace

void add(const Pager& pager) {
  auto* slot = new Slot{pager, first_slot};
  while (!first_slot.compare_exchange_weak(slot->next, slot)) {
  }
  ++live_slots;
}

void remove(const detail::PagerLink& link) {
  for (Slot* slot = first_slot; slot != nullptr; slot = slot->next) {
    if (slot->pager.link != &link || !slot->is_live) continue;
    retire(*slot);
    const std::lock_guard after_calls{slot->calls};
  }
}

bool exist() noexcept { return live_slots.load(std::memory_order_relaxed) != 0; }

bool has_pager(cu::Device ordinal, const detail::RunHeap* heap) noexcept {
  for (const Slot* slot = first_slot; slot != nullptr; slot = slot->next) {
    if (slot->is_live && slot->pager.ordinal == ordinal && slot->pager.heap == heap) return true;
  }
  return false;
}

detail::PagingRecord for_whole_device(cu::Device ordinal, const detail::PagingRecord& record) noexcept {
  detail::PagingRecord whole = record;
  for (Slot* slot = first_slot; slot != nullptr; slot = slot->next) {
    if (!slot->is_live || slot->pager.ordinal != ordinal) continue;
    if (slot->pager.link == record.pager) {
      slot->on_host_bytes = record.on_host_bytes;
      slot->peak_live_page_bytes = record.peak_live_page_bytes;
    } else {
      whole.on_host_bytes += slot->on_host_bytes;
      whole.peak_live_page_bytes += slot->peak_live_page_bytes;
    }
  }
  return whole;
}

void for_each(const std::function<void(const Pager&)>& visit) {
  if (!exist() || OwnCommands::are_active()) return;
  const OutsideGate outside;
  for (Slot* slot = first_slot; slot != nullptr; slot = slot->next) {
    if (!slot->is_live) continue;
    const std::shared_lock lock{slot->calls};
    if (!slot->is_live) continue;
    const RunHeapCall call{slot->pager.heap};
    visit(slot->pager);
  }
}

Pause::Pause(std::optional<cu::Device> ordinal) {
  // A call that this waits for may be closing the gate.
  const OutsideGate outside;
  for (Slot* slot = first_slot; slot != nullptr; slot = slot->next) {
    if (slot->is_live && slot->pager.ordinal == ordinal) paused_.emplace_back(slot, slot->calls);
  }
}

void Pause::drop_pagers() noexcept {
  for (const auto& [slot, lock] : paused_) retire(*slot);
}

std::optional<PagedBlock> block_around(Address address) {
  std::optional<PagedBlock> found;
  for_each([&](const Pager& pager) {
    if (found) return;
    if (const detail::Range range = pager.link->block_around(address); range.bytes != 0)
      found = {range, pager.ordinal};
  });
  return found;
}

void pin(detail::Range range) {
  // Between blocks it takes steps that meet each block of a short range, and each page of a long one.
  const std::size_t step_bytes = std::clamp<std::size_t>(range.bytes >> 16U, 256, cu::page_bytes / 2);
  constexpr std::size_t most_bytes = std::size_t{1} << 42U;
  if (range.bytes == 0 || range.bytes > most_bytes) return;
  for_each([&](const Pager& pager) {
    const auto pin_and_skip = [&](Address address) {
      const detail::Range block = pager.link->block_around(address);
      if (block.bytes == 0) return address + step_bytes;
      pager.link->pin(address);
      return block.end();
    };
    for (Address address = range.address; range.contains(address);) address = pin_and_skip(address);
    if (range.bytes > 1) pin_and_skip(range.end() - 1);
  });
}

std::size_t give_back(cu::Device ordinal, std::size_t bytes, bool may_evict, const detail::RunHeap* spared) {
  std::size_t given_bytes = 0;
  for_each([&](const Pager& pager) {
    if (pager.ordinal == ordinal && given_bytes < bytes && (spared == nullptr || pager.heap != spared))
      given_bytes += pager.link->give_back(bytes - given_bytes, may_evict);
  });
  return given_bytes;
}

std::size_t borrow(cu::Device ordinal, const detail::PagerLink& borrower, std::size_t bytes,
                   std::uint64_t submissions) {
  const OutsideGate outside;
  std::size_t lent_bytes = 0;
  for (Slot* slot = first_slot; slot != nullptr && lent_bytes < bytes; slot = slot->next) {
    if (slot->pager.ordinal != ordinal || slot->pager.link == &borrower) continue;
    const std::shared_lock lock{slot->calls, std::try_to_lock};
    if (!lock || !slot->is_live) continue;
    const RunHeapCall call{slot->pager.heap};
    lent_bytes += slot->pager.link->lend(bytes - lent_bytes, submissions);
  }
  return lent_bytes;
}

}  // namespace plimsoll::tracer::cuda::pagers

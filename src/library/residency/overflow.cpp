#include "library/residency/overflow.hpp"

#include <fmt/format.h>

#include "library/residency/pager.hpp"
#include "support/base/error.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {

Gate* gate_of(const Driver& driver) noexcept {
  TracerLink* tracer = tracer_link();
  return tracer != nullptr ? tracer->gate(driver.family()) : nullptr;
}

Heap& Overflow::heap() {
  using enum KindHeaps::Use;
  return heaps_.get({MemoryKind::pinned}, maps_pages_ ? overflow_in_pages : overflow_in_chunks).heap;
}

void Overflow::count_block() noexcept {
  static std::atomic<bool> has_told{false};
  if (block_count_++ != 0 || maps_pages_ || !can_page(driver_) || has_told.exchange(true)) return;
  warn(
      "a block has overflowed to host memory, where it stays and is slow to use. Start the program with "
      "`plimsoll run --` in front to have the least needed pages go there instead, and come back");
}

Heap& Overflow::paged_heap() {
  if (pager_ != nullptr) return *paged_heap_;
  // This may take the process's mutex, which comes first.
  const BudgetSource host = heaps_.host_budget();
  const std::lock_guard lock{making_pager_};
  if (pager_ != nullptr) return *paged_heap_;
  const auto pager = Pager::create(driver_, *gate_, group_, {host.owner, &host.group});
  paged_heap_ = &heaps_.add_paged({.group = pager->heap_group(), .owner = pager}, pager->make_backing()).heap;
  pager_ = pager.get();
  return *paged_heap_;
}

std::size_t Overflow::trim_paged(bool wait) {
  Pager* pager = pager_;
  if (pager == nullptr) return 0;
  const std::size_t held_bytes = pager->held_bytes();
  paged_heap_->trim(wait);
  pager->release_spares();
  return excess(held_bytes, pager->held_bytes());
}

void Overflow::add_statistics(Statistics& statistics) {
  statistics.overflows = block_count_;
  if (statistics.overflows != 0) statistics.overflow_bytes = heap().usage().live_bytes;
  if (Pager* pager = pager_) pager->add_statistics(statistics);
}

std::string_view Overflow::advice(const DeviceInfo& info) noexcept {
  return info.has(MemoryKind::pinned) && !info.shares_host_memory
             ? "With the option overflow, the block would go to host memory"
             : "";
}

OutOfMemory Overflow::explain(const OutOfMemory& refusal) const {
  return {refusal.shortage(), fmt::format("{}. It cannot overflow: {} has no pinned memory", refusal.what(),
                                          driver_.info().name)};
}

}  // namespace plimsoll::detail

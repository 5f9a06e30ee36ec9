#include "library/residency/overflow.hpp"

#include <fmt/format.h>

namespace plimsoll::detail {

Heap& Overflow::heap() {
  using enum KindHeaps::Use;
  return heaps_.get({MemoryKind::pinned}, maps_pages_ ? overflow_in_pages : overflow_in_chunks).heap;
}

void Overflow::add_statistics(Statistics& statistics) {
  statistics.overflows = block_count_;
  if (statistics.overflows != 0) statistics.overflow_bytes = heap().usage().live_bytes;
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

#pragma once

#include <plimsoll/memory.hpp>

#include "support/trace/run_heap.hpp"
#include "tracer/memory/budget_counter.hpp"
#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer {

using detail::Address;

struct BudgetedDevice {
  /// Events name the device by this number.
  std::uint64_t number = 0;
  /// This is its index among the devices of its API.
  int ordinal = 0;
  BudgetCounter* budget = nullptr;
};

/// What the program calls a block by. Names of two kinds may be the same number.
enum class NameKind : std::uint8_t {
  pointer,
  /// A pointer to the program's own memory, which it has pinned.
  registered,
  /// The handle of a buffer, an image or an array.
  object,
  /// An address at which a physical page is mapped.
  mapping,
  /// The handle of a physical page.
  page,
};

/// Memory that the program asks of a driver, from the request to the free.
struct TracedBlock {
  BudgetedDevice device{};
  /// The context that it belongs to. It is null for memory that outlives contexts or is one device's.
  void* context = nullptr;
  /// The pointer or handle. It is zero until the request has been served.
  Address address = 0;
  NameKind name_kind = NameKind::pointer;
  std::size_t bytes = 0;
  std::size_t alignment = 0;
  /// Pinned memory draws on no budget.
  MemoryKind kind = MemoryKind::device;
  Event::Source source = Event::Source::plain;
  std::uint64_t stream = 0;
  /// The pages of Plimsoll's heaps are charged and not recorded, because their blocks are.
  bool is_recorded = !is_heap_calling();
  bool has_overflowed = false;
  BudgetCounter::Charge charge{};

  /// The run's heap that serves this block. The driver knows nothing of such a block.
  detail::RunHeap* heap = nullptr;
  /// The run's heap that has taken this page from the driver.
  const detail::RunHeap* page_of_heap = nullptr;
  /// The heap has mapped the block from another process.
  bool is_imported = false;
  /// The program has set CU_POINTER_ATTRIBUTE_SYNC_MEMOPS on the heap's block. Access it atomically.
  bool synchronizes_copies = false;

  /// The table sets these. No two of its blocks ever have one id.
  std::uint64_t id = 0;
  enum class State : std::uint8_t { live, released, being_freed, freed } state = State::live;

  [[nodiscard]] bool is_on_host() const noexcept { return has_overflowed || kind == MemoryKind::pinned; }
  [[nodiscard]] bool is_heap_block() const noexcept { return heap != nullptr && !is_imported; }

  /// The `allocate` or `failure` event for it.
  [[nodiscard]] Event request_event(Event::Kind what) const noexcept {
    return {.kind = what,
            .device = device.number,
            .stream = stream,
            .address = address,
            .bytes = bytes,
            .alignment = alignment,
            .memory = number_of(kind),
            .on_host = is_on_host() ? 1U : 0U,
            .other = number_of(heap != nullptr ? Event::Source::heap : source)};
  }
};

}  // namespace plimsoll::tracer

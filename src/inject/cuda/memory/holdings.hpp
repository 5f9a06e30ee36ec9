#pragma once

#include <functional>
#include <optional>
#include <plimsoll/memory.hpp>
#include <vector>

#include "inject/cuda/block_record.hpp"
#include "inject/cuda/memory/allowance.hpp"

namespace plimsoll::inject::cuda {

/// Memory that the program has from a call of the driver.
struct Holding {
  Allowance* allowance = nullptr;
  /// It ends with this one. Null for memory that outlives contexts.
  cu::Handle context = nullptr;
  /// Or a handle.
  Address address = 0;
  std::size_t bytes = 0;
  Event::Source source = Event::Source::plain;
  MemoryKind kind = MemoryKind::device;
  bool is_on_host = false;
  /// Not null if it is a block of this heap, of which the driver knows nothing.
  detail::RunHeap* heap = nullptr;
  /// False for the pages of a heap that the program links.
  bool is_recorded = !is_heap_calling();
  std::uint64_t stream = 0;
  Charge charge{};

  /// For the thread's context. Nothing if it has none, and then the driver will refuse.
  static std::optional<Holding> here(std::size_t bytes, Event::Source source);

  [[nodiscard]] HeapBlock block() const noexcept { return {heap, address, bytes, is_on_host}; }

  [[nodiscard]] BlockRecord record() const noexcept;
  /// Returns CUDA's own error.
  [[nodiscard]] Status refuse(Event::Refuser refuser) const;

  /// Charges the budget and makes the call. If either fails for want of memory, caches give way and it tries
  /// once more. `refuser` says who refused.
  Status take_from_driver(const std::function<Status()>& call, Event::Refuser& refuser);
  /// Has the heap serve it. False for a refusal.
  bool take_from_heap(bool on_host);
};

/// The process's holdings by address. Thread-safe.
namespace holdings {

/// Records the allocation.
void add(Holding holding);
/// Records the free. Keep the result until the driver has freed, since it holds the charge.
std::optional<Holding> remove(Address address, Event::Source source, std::uint64_t stream = 0);
std::vector<Holding> remove_all(cu::Handle context, bool only_redirected);
/// The heap's block that an address lies in.
std::optional<Holding> redirected_block(Address address);

}  // namespace holdings
}  // namespace plimsoll::inject::cuda

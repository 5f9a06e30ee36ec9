#pragma once

#include <functional>
#include <optional>
#include <plimsoll/memory.hpp>
#include <vector>

#include "tracer/hooks/cuda/block_record.hpp"
#include "tracer/hooks/cuda/memory/allowance.hpp"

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
  /// That heap has mapped it from another process.
  bool is_imported = false;
  /// False for the pages of a heap that the program links.
  bool is_recorded = !is_heap_calling();
  std::uint64_t stream = 0;
  Charge charge{};
  /// No other holding of the process ever has it.
  std::uint64_t id = 0;
  /// The program has set CU_POINTER_ATTRIBUTE_SYNC_MEMOPS on the heap's block.
  bool synchronizes_copies = false;
  bool is_being_freed = false;

  /// For the thread's context. Nothing if it has none, and then the driver will refuse.
  static std::optional<Holding> here(std::size_t bytes, Event::Source source);

  [[nodiscard]] bool is_heap_block() const noexcept { return heap != nullptr && !is_imported; }
  [[nodiscard]] HeapBlock block() const noexcept { return {heap, address, bytes, is_on_host}; }

  [[nodiscard]] BlockRecord record() const noexcept;
  /// Returns CUDA's own error.
  [[nodiscard]] Status refuse(Event::Refuser refuser) const;

  /// Charges the budget and makes the call. If either fails for want of memory, caches give way and it tries
  /// again. `refuser` says who refused.
  Status take_from_driver(const std::function<Status()>& call, Event::Refuser& refuser);
  /// Has the heap serve it. False for a refusal.
  bool take_from_heap(bool on_host);
  /// Tries the device, and with --overflow the host and then the room that was left to the driver.
  Status take_anywhere(const std::function<Status()>& on_device, const std::function<bool()>& on_host) const;
};

/// The process's holdings by address. Thread-safe.
namespace holdings {

/// Records the allocation.
void add(Holding holding);
/// Calls `give_back` with the holding, or null for an unknown address. Unless that refuses, the holding ends
/// and the free is recorded.
Status free(Address address, Event::Source source, const std::function<Status(const Holding*)>& give_back,
            std::uint64_t stream = 0);
/// For memory that only the driver frees.
Status free(Address address, Event::Source source, const Next& next);
/// Records that they went with their context.
std::vector<Holding> remove_all(cu::Handle context);
[[nodiscard]] bool has_block_of(const detail::RunHeap* heap);

/// False while there has never been a block of which the driver knows nothing. It takes no lock.
[[nodiscard]] bool has_redirected() noexcept;
/// The heap's block, or the imported one, that an address lies in.
std::optional<Holding> redirected_block(Address address);
void set_synchronizes_copies(Address start, bool synchronizes);

}  // namespace holdings
}  // namespace plimsoll::inject::cuda

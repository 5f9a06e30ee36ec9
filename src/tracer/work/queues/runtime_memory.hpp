#pragma once

#include "tracer/memory/budget_policy.hpp"
#include "tracer/work/copy_end.hpp"
#include "tracer/work/queues/devices.hpp"

namespace plimsoll::tracer::queues {

/// Starts a request for a buffer or an image. A lent one lies in the program's own memory.
TracedBlock new_object(Handle context, const Device& device, Event::Source source, bool is_lent,
                       bool is_on_host) noexcept;

/// Takes what the runtime has made for a request. A failure for any reason but a shortage is the program's.
Outcome outcome_of(TracedBlock& block, const void* made, bool is_short = false) noexcept;

/// A runtime's blocks, and the parts of them that the host has mapped. Thread-safe.
class RuntimeMemory {
 public:
  RuntimeMemory(Devices& devices, std::function<void(const TryAgain&)> wait_for_released) noexcept;

  [[nodiscard]] BlockTable& blocks() noexcept { return blocks_; }

  /// Serves a request by the budget policy. The block then has its address, or zero.
  Outcome allocate(TracedBlock& block, const Attempt& call, const Attempt& on_host) noexcept;
  /// These two do the same in two steps, between which the runtime makes the call if it fits. `outcome` is
  /// that call's, or the budget's refusal.
  bool reserve(TracedBlock& block, bool can_overflow) noexcept;
  Outcome finish(TracedBlock& block, Outcome outcome, const Attempt& on_host) noexcept;
  /// Removes the block with its mappings. Keep the result until the runtime has the memory back.
  BudgetCounter::Charge remove(BlockTable::Name name) noexcept;

  [[nodiscard]] CopyEnd end_at(const void* pointer) noexcept;
  /// A buffer belongs to its context, and is taken to be on the device that uses it.
  [[nodiscard]] CopyEnd end_in(Handle buffer, std::size_t offset, const Device& user) noexcept;

  /// The commands for a map of `bytes` at `pointer`, and for the unmap that ends it. Each is a copy if it
  /// moves data.
  Event map(const CopyEnd& mapped, const void* pointer, std::size_t bytes, bool is_read, bool is_written);
  Event unmap(Address mapped, const void* pointer);

 private:
  struct Mapping {
    CopyEnd mapped;
    /// These go back to the device.
    std::size_t written_bytes = 0;
  };

  Outcome serve_quietly(TracedBlock& block, const Attempt& on_device, const Attempt& on_host) noexcept;
  void forget_mappings(BlockTable::Name name, std::size_t bytes) noexcept;

  MoreRoom more_room_;
  BlockTable blocks_;
  /// Most programs never map, and so need not take the mutex for each block.
  std::atomic<bool> has_mapped_{false};
  std::mutex mappings_mutex_;
  /// The key is the mapped address or handle, and then the host's pointer.
  std::multimap<std::pair<Address, Address>, Mapping> mappings_;
};

}  // namespace plimsoll::tracer::queues

#pragma once

#include <atomic>

#include "tracer/hooks/cuda/memory/context_tools.hpp"
#include "tracer/hooks/cuda/memory/run_heap.hpp"
#include "tracer/memory/status_calls.hpp"

namespace plimsoll::tracer::cuda {

/// Returns false until the run's heap has served or imported its first block. It takes no lock.
[[nodiscard]] bool has_heap_blocks() noexcept;
/// The heap's block, or the imported one, that an address lies in. Null if there is none.
SharedBlock heap_block_at(Address address);

/// Names the card as support/abi/card.hpp says.
std::string card_of(cu::Device ordinal);

/// One CUDA device's budget, and the run's heap there. The budget counts the heap's pages like any others.
/// Thread-safe, and never destroyed.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): never destroyed.
class DeviceMemory final : public BudgetCounter::Reclaimer {
 public:
  static DeviceMemory& of(TracedDevice device);
  /// Returns null if the thread has no context. The driver then refuses any request.
  static DeviceMemory* current();
  /// Gives the heaps' free pages back to the driver. False if there is no heap, or if one is calling.
  static bool trim_all_heaps();

  explicit DeviceMemory(TracedDevice device);

  [[nodiscard]] const BudgetedDevice& device() const noexcept { return device_; }
  [[nodiscard]] BudgetCounter& budget() const noexcept { return *device_.budget; }
  /// Starts a request in the thread's context.
  [[nodiscard]] TracedBlock new_block(std::size_t bytes, Event::Source source = Event::Source::plain) const {
    return {.device = device_, .context = owning_context(), .bytes = bytes, .source = source};
  }

  /// Whether the heap is to serve cuMemAlloc. The first call opens the heap.
  [[nodiscard]] bool serves_from_heap() { return wants_heap_ && open_heap() != nullptr; }
  /// Returns null if the run needs no heap or cannot have one. Once it is open, this device can use the
  /// blocks of the other devices' heaps.
  detail::RunHeap* open_heap();
  /// What is free in the heap.
  [[nodiscard]] std::size_t cached_bytes();
  /// Whether the run's heap pages under --overflow. The first call opens the heap.
  [[nodiscard]] bool pages();
  /// Serves a request that under --overflow goes to the heap if `on_device` refuses it.
  Outcome serve_or_overflow(TracedBlock& block, const Attempt& on_device, cu::Pointer* made);
  /// Has the heap serve the block, from the device's pages or the host's, and stores its address at `made`.
  Outcome take_from_heap(TracedBlock& block, bool is_on_host, cu::Pointer* made);
  /// Call before the driver gives host memory in place of the device's. The host limit counts only the heap's
  /// live blocks, so its free pages there would come on top.
  void trim_host_pages() { trim_heap(true); }
  /// Call before a request that may overflow without a heap. The host limit counts the pagers' free pages.
  void make_room_on_host(std::size_t bytes);
  /// It waits for no work.
  void trim_heap_and_pools();
  /// It waits for queued work, and then has live pages evicted, only as a last resort.
  bool reclaim(std::size_t bytes, const TryAgain& try_again) override;
  /// What the pagers have given back for another thread's request is not part of it.
  [[nodiscard]] std::size_t room_for_pagers() const noexcept;

  /// The heap ends with the primary context, and the next request opens a new one. Returns the old, or null.
  const detail::RunHeap* retire_heap();

 private:
  void trim_heap(bool is_on_host);
  /// Frees unused memory everywhere but in the run's heap.
  bool reclaim_outside_heap(const TryAgain& try_again);
  /// Under a total budget, the run's heap keeps free pages only until another process wants them.
  bool reclaim_from_other_processes(std::size_t bytes, const TryAgain& try_again) const;
  void answer_other_processes();
  /// Asks all pagers but that of `spared` for their unused pages, and after `reclaim_unused` for live ones.
  bool reclaim_with_pagers(std::size_t bytes, const TryAgain& try_again, const TryAgain& reclaim_unused,
                           const detail::RunHeap* spared);

  BudgetedDevice device_;
  bool wants_heap_;
  std::atomic<detail::RunHeap*> heap_{nullptr};
  /// The requests for which pagers are giving pages back.
  std::atomic<std::size_t> wanted_bytes_{0};
  /// The mutex for opening heaps guards these two.
  bool has_tried_to_open_ = false;
  bool is_sampled_ = false;
};

/// Gives a block that a heap has served or imported its address.
void assign_heap_address(TracedBlock& block, detail::RunHeap& heap, Address address) noexcept;

/// Unmaps another process's block, after the work that is queued.
void close_import(const TracedBlock& block);

/// Whether the address is one of a run's heap, in a block or not.
bool is_heap_address(Address address);
/// Gives the driver back the pages and addresses of a heap whose context has ended, and which cannot do so.
/// False if the driver has kept some.
bool release_pages_of(const detail::RunHeap* heap);

}  // namespace plimsoll::tracer::cuda

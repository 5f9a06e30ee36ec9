#pragma once

#include <mutex>
#include <plimsoll/options.hpp>
#include <plimsoll/statistics.hpp>
#include <vector>

#include "library/heap/heap_state.hpp"

namespace plimsoll::detail {

/// Lists the heaps that draw on one budget, and acts on all of them together. It is thread-safe.
///
/// The heaps share one mutex for their slow paths. So the room that one has found is still there when it
/// charges, and one can release the free pages of another.
class HeapGroup {
 public:
  /// Describes the heaps that can give pages back without holding up the device.
  struct IdleSample {
    std::size_t held_bytes = 0;
    std::size_t live_bytes = 0;
    /// It changes with each allocation.
    std::uint32_t allocations = 0;
  };

  explicit HeapGroup(std::size_t budget_bytes) noexcept : account_{budget_bytes} {}

  [[nodiscard]] BudgetAccount& account() noexcept { return account_; }
  [[nodiscard]] std::mutex& mutex() noexcept { return mutex_; }

  [[nodiscard]] Statistics statistics();
  /// Returns the `count` largest, in order.
  [[nodiscard]] std::vector<Holder> holders(std::size_t count = SIZE_MAX);
  void reset_peaks();

  // These two concern `only` that heap, if one is given. `driver` makes any wait for the whole device.
  /// Blocks until all queued work that can be waited for has left the free memory.
  void drain(Driver& driver, const HeapState* only = nullptr);
  std::size_t trim(Driver& driver, const TrimOptions& options, const HeapState* only = nullptr);

  // A thread in the background may call these two, as they wait for nothing and cannot ruin a capture.
  [[nodiscard]] IdleSample idle_sample();
  /// Releases about `bytes` of free pages, and returns how many it did.
  std::size_t trim_quietly(std::size_t bytes);

  // For the rest, the caller holds the mutex and no subheap's lock.
  void add(HeapState& heap) { heaps_.push_back(&heap); }
  void remove(HeapState& heap) noexcept { std::erase(heaps_, &heap); }
  /// Returns the bytes that are live or reserved.
  [[nodiscard]] std::size_t used_bytes();

  /// Calls `visit` for each heap, with its subheaps locked.
  template <class Visit>
  void for_each_heap(Visit visit, const HeapState* only = nullptr) {
    for (HeapState* heap : heaps_) {
      if (only != nullptr && heap != only) continue;
      const SubheapSet::Lock subheaps{heap->subheaps};
      visit(*heap);
    }
  }

 private:
  SyncPoints pending_work(const HeapState* only = nullptr);

  BudgetAccount account_;
  std::mutex mutex_;
  std::vector<HeapState*> heaps_;
};

}  // namespace plimsoll::detail

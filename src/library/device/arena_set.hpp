#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <shared_mutex>
#include <vector>

#include "library/heap/heap.hpp"

namespace plimsoll::detail {

/// An arena is a heap of a fixed size, in a reservation or in memory that the caller owns.
struct ArenaHeap {
  /// `borrowed` is empty for a reservation, which takes its own pages.
  ArenaHeap(Driver& driver, std::size_t bytes, Range borrowed);

  /// A reservation counts against the device's budget. This comes first, so that it ends after the pages.
  std::unique_ptr<BudgetCharge> charge;
  HeapGroup group;
  Heap heap;
  Range memory;
  bool is_reservation;
  std::atomic<bool> has_handle{true};
};

/// Holds one device's arenas. An arena stays here until its handles, its blocks and their queued work are all
/// gone. It is thread-safe.
class ArenaSet final : public Reclaimer {
 public:
  ArenaSet(Driver& driver, Heap& device_heap) noexcept
      : Reclaimer{Kind::unused_memory}, driver_{driver}, device_heap_{device_heap} {}

  std::shared_ptr<ArenaHeap> reserve(std::size_t bytes);
  std::shared_ptr<ArenaHeap> wrap(Range memory);
  /// The arena's last handle calls this when it ends.
  void close(std::shared_ptr<ArenaHeap> arena) noexcept;

  /// Gives back the closed arenas that nothing uses any more, and returns their reserved bytes.
  std::size_t collect(bool wait_for_work);
  bool reclaim(const Shortage& /*shortage*/, std::size_t /*lacking_bytes*/) override {
    return collect(true) != 0;
  }

  /// Returns what collect would return if it waited.
  [[nodiscard]] std::size_t collectable_bytes() const;

  /// The newest comes first, so that an arena inside another's block comes before it.
  [[nodiscard]] std::vector<std::shared_ptr<ArenaHeap>> all() const;
  [[nodiscard]] bool empty() const noexcept { return count_.load(std::memory_order_relaxed) == 0; }
  /// Wrapped memory may be a block of the device's heap, and its first block then has the same address.
  [[nodiscard]] bool may_shadow_blocks() const noexcept {
    return wrapped_count_.load(std::memory_order_relaxed) != 0;
  }

  /// Visits the arenas until `visit` is true, without blocking other threads' visits.
  template <class Visit>
  bool any_of(Visit visit) const {
    if (empty()) return false;
    const std::shared_lock lock{mutex_};
    return std::any_of(arenas_.rbegin(), arenas_.rend(), [&](const auto& arena) { return visit(*arena); });
  }

  /// Visits the reservation that has `address` in its memory, if there is one. Blocks in its aliases lie
  /// elsewhere.
  template <class Visit>
  bool reservation_around(Address address, Visit visit) const {
    if (empty()) return false;
    const std::shared_lock lock{mutex_};
    const auto around = reservations_.lower_bound(address);
    return around != reservations_.end() && around->second->memory.contains(address) &&
           visit(*around->second);
  }

 private:
  static void give_back(ArenaHeap& reservation);
  void add(const std::shared_ptr<ArenaHeap>& arena);

  Driver& driver_;
  Heap& device_heap_;
  mutable std::shared_mutex mutex_;
  std::vector<std::shared_ptr<ArenaHeap>> arenas_;
  std::map<Address, ArenaHeap*, std::greater<>> reservations_;
  std::atomic<std::size_t> count_{0};
  std::atomic<std::size_t> closed_count_{0};
  std::atomic<std::size_t> wrapped_count_{0};
};

}  // namespace plimsoll::detail

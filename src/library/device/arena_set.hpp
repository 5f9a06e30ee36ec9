#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <map>
#include <memory>
#include <shared_mutex>
#include <vector>

#include "library/heap/heap.hpp"
#include "support/base/range_map.hpp"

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
  /// Newer arenas have higher numbers.
  std::uint64_t number = 0;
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

  [[nodiscard]] std::vector<std::shared_ptr<ArenaHeap>> all() const;
  [[nodiscard]] bool empty() const noexcept { return count_.load(std::memory_order_relaxed) == 0; }
  /// Wrapped memory may be a block of the device's heap, and its first block then has the same address.
  [[nodiscard]] bool may_shadow_blocks() const noexcept {
    return wrapped_count_.load(std::memory_order_relaxed) != 0;
  }

  /// A reservation's block may lie in an alias, outside its memory. Call this before the block is handed out.
  void note_block(ArenaHeap& arena, Range block);

  /// Visits the arenas that may have a block around `address`, until `visit` is true. The newest comes
  /// first, as it may lie in another's block. It does not block other threads' visits.
  template <class Visit>
  bool any_around(Address address, Visit visit) const {
    if (empty()) return false;
    const std::shared_lock lock{mutex_};
    return std::ranges::any_of(arenas_around(address), [&](ArenaHeap* arena) { return visit(*arena); });
  }

  /// Offers the block at `address` to the same arenas, until `free` has freed it.
  template <class Free>
  bool free_block(Address address, Free free) {
    std::uint64_t number = 0;
    bool needs_more = false;
    const bool is_freed = any_around(address, [&](ArenaHeap& arena) {
      if (!free(arena.heap)) return false;
      number = arena.number;
      needs_more = !arena.has_handle || !arena.memory.contains(address);
      return true;
    });
    if (needs_more) note_free(number, address);
    return is_freed;
  }

 private:
  /// Each is an arena's memory, or a block in one of its aliases.
  using Places = RangeMap<ArenaHeap*>;
  using FoundArenas = boost::container::small_vector<ArenaHeap*, 4>;
  struct Entry {
    std::shared_ptr<ArenaHeap> arena;
    /// These are by their addresses.
    std::multimap<Address, Places::Place> places{};
  };

  static void give_back(ArenaHeap& reservation);
  void add(const std::shared_ptr<ArenaHeap>& arena);
  void note_free(std::uint64_t number, Address address);
  /// Returns the arenas that are closed and may have no blocks, each with the number of its last note.
  [[nodiscard]] std::vector<std::pair<std::shared_ptr<ArenaHeap>, std::uint64_t>> leaving() const;
  // These three need the mutex.
  void add_place(ArenaHeap& arena, Range range);
  [[nodiscard]] FoundArenas arenas_around(Address address) const;
  void note_leaving(std::uint64_t number);

  Driver& driver_;
  Heap& device_heap_;
  mutable std::shared_mutex mutex_;
  /// These two are by the arenas' numbers.
  std::map<std::uint64_t, Entry> arenas_;
  std::map<std::uint64_t, std::uint64_t> leaving_;
  Places places_;
  /// It numbers the arenas, and the notes that one may be leaving.
  std::uint64_t last_number_ = 0;
  std::atomic<std::size_t> count_{0};
  std::atomic<bool> has_leaving_{false};
  std::atomic<std::size_t> wrapped_count_{0};
};

}  // namespace plimsoll::detail

#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "library/heap/retry.hpp"

namespace plimsoll::detail {

/// Places stream-ordered blocks in the memory of one backing. docs/architecture.md walks through it.
///
/// It is thread-safe. Locks are taken in this order: the group's mutex, subheaps, timelines. None is held
/// while the heap waits for queued work or calls a reclaimer.
class Heap {
 public:
  struct LiveBlock {
    /// It has the bytes that were asked for.
    Range range;
    LabelId label = 0;
  };

  struct Usage {
    std::size_t held_bytes = 0;
    std::size_t live_bytes = 0;
  };

  Heap(HeapOptions options, Driver& driver, HeapGroup& group, std::unique_ptr<Backing> backing);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  /// This is the fast path, which takes a free range of the stream's own subheap. It returns zero on a miss.
  Address try_allocate(const Request& request, std::uint64_t stream_id) {
    Subheap& subheap = state_.subheaps.hint(stream_id);
    const std::lock_guard lock{subheap.lock};
    if (!subheap.serves_at_once(request, stream_id)) return 0;
    Node* block = subheap.take(request);
    if (block == nullptr) return 0;
    subheap.begin_block(block, request);
    return block->range.address;
  }

  /// This is the fast path for a plain block of the stream's own subheap. `raw_stream` is null for a stream
  /// that has an owner.
  bool try_deallocate(Address address, std::uint64_t stream_id, NativeStream raw_stream) noexcept {
    Subheap& subheap = state_.subheaps.hint(stream_id);
    std::unique_lock lock{subheap.lock};
    if (subheap.stream_id != stream_id) return false;
    Node*& link = subheap.blocks.find(address);
    if (link == nullptr || (link->flags & Subheap::has_extras) != 0) [[unlikely]] {
      if (link != nullptr || !subheap.frees_for_others) return false;
      lock.unlock();
      return try_deallocate_foreign(address, stream_id, raw_stream);
    }
    Node* block = subheap.end_block(link);
    subheap.give(
        block, Subheap::class_of(*block),
        raw_stream != nullptr ? subheap.timeline->stamp_now(raw_stream) : subheap.timeline->open_epoch());
    lock.unlock();
    state_.account.waiters().wake();
    return true;
  }

  /// Serves streams that take turns: one that has room but has used up its share of the peak, or one that
  /// shares the common subheap.
  Address try_allocate_in_turn(const Request& request, std::uint64_t stream_id);

  /// This is the slow path. It throws OutOfMemory, after waiting up to `timeout` for other threads to free.
  Address allocate(const Request& request, const ActiveStream& stream, std::chrono::nanoseconds timeout);
  // These two return false if no block starts at `address`. A null stream says that the device is gone.
  /// `outside_work` gets the work that may touch the block and that a wait for this device does not cover.
  bool deallocate(Address address, const ActiveStream* stream, SyncPoints* outside_work = nullptr);
  bool declare_use(Address address, const ActiveStream& stream);
  /// Changes a block's size without holding it twice, and returns its address, which may be another. The heap
  /// must have the host's private pages, and no queued work. It returns zero if the caller should copy the
  /// block to a new one instead, and throws OutOfMemory with the block unchanged.
  Address resize(Address address, const Request& request, std::uint64_t stream_id);

  /// Returns the id of the stream whose subheap has the block, which is zero if that stream is gone.
  [[nodiscard]] std::optional<std::uint64_t> stream_of(Address address);
  [[nodiscard]] std::optional<LiveBlock> block_around(Address address);
  /// Tells whether a block can ever have had this address.
  [[nodiscard]] bool covers(Address address);
  [[nodiscard]] SizeClass class_for(std::size_t bytes) const noexcept {
    return size_class_of(bytes, state_.least_class.load(std::memory_order_relaxed));
  }

  /// `collectable_bytes` are reserved now, and a reclaimer would free them before a refusal.
  [[nodiscard]] bool would_fit(const Request& request, std::size_t collectable_bytes);
  /// Throws OutOfMemory for a size past largest_block_bytes.
  [[noreturn]] void refuse(std::size_t bytes);

  // These four release free pages as needed, and throw OutOfMemory if that is not enough.
  void set_budget(std::size_t bytes);
  /// Charges the budget, and calls `take` to get the memory. That may throw DriverOutOfMemory.
  [[nodiscard]] std::unique_ptr<BudgetCharge> reserve(std::size_t bytes, const std::function<void()>& take);
  /// Charges the budget for memory that somebody else takes.
  [[nodiscard]] std::unique_ptr<BudgetCharge> charge(std::size_t bytes, LabelId label);
  /// Takes free pages now, until `bytes` are held.
  void take_up_front(std::size_t bytes);

  /// Makes a new heap an arena, and returns its addresses. It takes its whole budget now, keeps it, and has
  /// one class of blocks.
  Range become_arena();
  /// Gives back the pages of an arena that nothing uses any more.
  void release_arena();

  // HeapGroup has the same two for all heaps of the budget.
  void drain() { group_.drain(state_.driver, &state_); }
  std::size_t trim(bool wait) { return group_.trim(state_.driver, {.wait = wait}, &state_); }

  [[nodiscard]] std::size_t budget_bytes() const { return state_.account.balance().budget_bytes; }
  [[nodiscard]] Usage usage();
  /// Checks the whole structure, and throws std::logic_error if it is broken.
  void validate();

 private:
  friend class Sleep;

  bool try_deallocate_foreign(Address address, std::uint64_t stream_id, NativeStream raw_stream) noexcept;
  Retry retry(const RoomRequest& request) { return {group_, state_, options_, request}; }
  /// Tells whether the request is larger than any one allocation of the driver's may be.
  [[nodiscard]] bool is_past_cap(const Request& request) const;
  void refuse_if_past_cap(const Request& request, std::string_view action) const;
  /// Releases free pages until `more_bytes` on top of what is held fit `limit_bytes`.
  Outcome shrink_for(std::size_t more_bytes, std::size_t limit_bytes);
  std::unique_ptr<BudgetCharge> set_aside(const RoomRequest& request, BudgetCharge::Purpose purpose,
                                          const std::function<void()>& take);
  Range add_pages(std::size_t bytes);

  HeapState state_;
  HeapGroup& group_;
  HeapOptions options_;
};

}  // namespace plimsoll::detail

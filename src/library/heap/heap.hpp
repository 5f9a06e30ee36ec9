#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <plimsoll/statistics.hpp>
#include <string>
#include <vector>

#include "library/budget/reclaimer.hpp"
#include "library/heap/store.hpp"

namespace plimsoll::detail {

/// Stream-ordered blocks in the memory of one backing. docs/architecture.md walks through it.
///
/// Thread-safe. Locks are taken in this order: the heap's mutex, which all heaps of one account share, lanes,
/// timelines. None is held while the heap waits for queued work or calls a reclaimer.
class Heap {
 public:
  /// Whether a call is about this heap, or about all that draw on its account.
  enum class Scope : std::uint8_t { own, account };

  struct LiveBlock {
    /// The bytes that were asked for.
    Range range;
    LabelId label = 0;
  };

  /// `name` and `advice` are for the messages of refused blocks. `reclaimer` may be null.
  Heap(std::string name, Driver& driver, BudgetAccount& account, std::unique_ptr<Backing> backing,
       Reclaimer* reclaimer, std::string_view advice = {});
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  /// The fast path: a hit in the stream's lane. Zero is a miss.
  Address try_allocate(const Request& request, std::uint64_t stream_id) {
    Lane& lane = store_.lanes.hint(stream_id);
    const std::lock_guard lock{lane.lock};
    if (lane.stream_id != stream_id || lane.live_bytes + request.live_bytes > lane.credit_bytes ||
        lane.is_starting_over())
      return 0;
    Node* block = lane.take(request);
    if (block == nullptr) return 0;
    lane.admit(block, request);
    return block->range.address;
  }

  /// The fast path: a plain block of the stream's own lane. `raw_stream` is null for an anchored stream.
  bool try_deallocate(Address address, std::uint64_t stream_id, NativeStream raw_stream) noexcept {
    Lane& lane = store_.lanes.hint(stream_id);
    std::unique_lock lock{lane.lock};
    if (lane.stream_id != stream_id) return false;
    Node*& link = lane.blocks.find(address);
    if (link == nullptr || (link->flags & Lane::has_extras) != 0) return false;
    Node* block = lane.dismiss(link);
    lane.give(block, Lane::class_of(*block),
              raw_stream != nullptr ? lane.timeline->mark(raw_stream) : lane.timeline->open_epoch());
    lock.unlock();
    wake_waiters();
    return true;
  }

  /// The same for a lane that has room but lacks credit, as streams that take turns often do.
  Address try_allocate_on_credit(const Request& request, std::uint64_t stream_id);

  /// Throws OutOfMemory, after waiting up to `timeout` for other threads to free something.
  Address allocate(const Request& request, const ActiveStream& stream, std::chrono::nanoseconds timeout);
  /// These are false if no block starts at `address`. A null stream says that the device is gone.
  bool deallocate(Address address, const ActiveStream* stream);
  bool declare_use(Address address, const ActiveStream& stream);

  /// The id of the stream whose lane has the block: zero if that stream is gone, nothing if there is no
  /// block.
  [[nodiscard]] std::optional<std::uint64_t> stream_of(Address address);
  /// The live block around an address.
  [[nodiscard]] std::optional<LiveBlock> block_around(Address address);
  [[nodiscard]] bool covers(Address address);

  /// `leaving_bytes` are reserved now, and would be collected before a failure.
  [[nodiscard]] bool would_fit(Request request, std::size_t leaving_bytes);
  /// Fails at once, as allocate would for a size past largest_block_bytes.
  [[noreturn]] void refuse(std::size_t bytes);

  /// Takes free pages now, until `bytes` are held.
  void take_up_front(std::size_t bytes);
  /// Makes a new heap an arena: it takes its whole budget now, keeps it, and has one class of blocks.
  /// Returns its addresses.
  Range become_arena();
  /// Gives back the pages of an arena that nothing uses any more.
  void dissolve();
  [[nodiscard]] SizeClass class_for(std::size_t bytes) const noexcept {
    return bytes <= largest_small_bytes_ ? SizeClass::small : SizeClass::large;
  }

  std::size_t trim(std::size_t keep_bytes, bool wait, Scope scope);
  /// Of the account's heaps that can give pages back without holding up the device. It calls no driver.
  struct Pulse {
    std::size_t held_bytes = 0;
    std::size_t live_bytes = 0;
    /// Changes with each allocation.
    std::uint32_t allocations = 0;
  };
  [[nodiscard]] Pulse pulse();
  /// Releases about `bytes` of those heaps' free pages, and waits for nothing.
  std::size_t trim_quietly(std::size_t bytes);
  /// Blocks until all queued work that can be waited for has left the free memory.
  void drain(Scope scope);
  /// These release free pages as needed, and throw OutOfMemory if that is not enough.
  void set_budget(std::size_t bytes);
  /// Charges the budget, and calls `take` to get the memory. That may throw DriverOutOfMemory.
  void reserve(std::size_t bytes, const std::function<void()>& take);
  void refund_reservation(std::size_t bytes) noexcept;
  /// A reservation for memory that someone else takes. With a label it is among the holders.
  void charge(std::size_t bytes, LabelId label);
  void refund_charge(std::size_t bytes, LabelId label) noexcept;

  struct Usage {
    std::size_t held_bytes = 0;
    std::size_t live_bytes = 0;
  };
  [[nodiscard]] Usage own_usage();
  // Of the whole account.
  [[nodiscard]] Statistics statistics();
  /// What is held, less the charges.
  [[nodiscard]] std::size_t physical_bytes();
  [[nodiscard]] std::vector<Holder> holders();
  void reset_peaks();

  void validate();

 private:
  struct Demand;
  struct Verdict;
  struct DriverLimit;
  /// One try, within the most that the driver has shown it will give.
  using Step = std::function<Verdict(std::size_t ceiling_bytes)>;

  void wake_waiters() noexcept {
    if (waiters_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      notify_waiters();
    }
  }
  void notify_waiters() noexcept;

  /// Repeats `step`, with the mutex held, until it succeeds: after queued work, reclaimers and other threads.
  /// False if the request has a fallback and there is no room.
  bool insist(const Demand& demand, const Step& step);
  Verdict try_once(const Demand& demand, DriverLimit& driver, const Step& step);
  /// Has the account's other heaps release the free pages that a refused demand lacks.
  Verdict ask_tenants(const Demand& demand, Verdict refusal, std::size_t limit_bytes);
  /// Calls `visit` for each heap of the scope, with its lanes locked. The caller holds the mutex and no lane.
  template <class Visit>
  void for_each_heap(Scope scope, Visit visit) {
    for (Heap* heap : store_.account.tenants().heaps) {
      if (scope == Scope::own && heap != this) continue;
      const LaneSet::Lock lanes{heap->store_.lanes};
      visit(*heap);
    }
  }
  /// What the account's other heaps could release, once the work that can be waited for has finished.
  std::size_t spare_bytes_of_others(const Demand& demand);
  /// No one allocation of the driver's can hold the request.
  [[nodiscard]] bool is_past_cap(const Request& request) const;
  [[noreturn]] void explain_cap(const Demand& demand) const;
  /// True if the request should be tried again. `in_use_bytes` are from when it was refused.
  bool spill_for(const Demand& demand, std::size_t lacking_bytes, std::size_t in_use_bytes);
  /// Sleeps until something may have been freed. False once the time is up. The first call sets `deadline`
  /// and enters the caller among the waiters.
  bool await_free(std::chrono::nanoseconds timeout,
                  std::optional<std::chrono::steady_clock::time_point>& deadline, std::uint64_t seen_wakes);
  /// Live or reserved, in the whole account.
  [[nodiscard]] std::size_t used_bytes();
  [[noreturn]] void explain(const Demand& demand, const Shortage& shortage,
                            const std::string& driver_message);

  /// Once nothing is live, `lane` takes back all that it has lent.
  void start_over(Lane& lane);
  Verdict place(const Demand& demand, const ActiveStream& stream, std::size_t ceiling_bytes,
                Address& address);
  /// Releases free pages until `more_bytes` on top of what is held fit `budget_bytes`.
  Verdict shrink_for(std::size_t more_bytes, std::size_t budget_bytes);
  void set_aside(const Demand& demand, const std::function<void()>& take);
  Range add_pages(std::size_t bytes);
  Marks pending_work(Scope scope);
  std::size_t release_pages(std::size_t bytes);
  /// The same, without asking the driver what has finished.
  std::size_t release_finished_pages(std::size_t bytes);

  Store store_;
  std::size_t largest_small_bytes_ = largest_small_bytes;
  std::atomic<unsigned> waiters_{0};

  alignas(64) std::mutex& mutex_;
  std::string name_;
  std::string_view advice_;
  Reclaimer* reclaimer_;
  std::size_t reserved_bytes_ = 0;
  /// The part of it that others have taken.
  std::map<LabelId, std::size_t> charges_;

  std::mutex wake_mutex_;
  std::condition_variable woken_;
  std::atomic<std::uint64_t> wake_count_{0};
};

}  // namespace plimsoll::detail

#pragma once

#include <atomic>
#include <boost/container/static_vector.hpp>
#include <mutex>
#include <shared_mutex>

#include "library/residency/overflow.hpp"

namespace plimsoll::detail {

struct SleepPage;
struct SleepPlan;

/// Gives pinned memory that no queued work touches, or throws.
using TakeStaging = std::function<std::shared_ptr<void>(std::size_t bytes)>;

/// Puts blocks of a device's ordinary heap and of its paged heap to sleep, and wakes them. It is thread-safe.
///
/// A page gives up its memory once no block on it is awake. No other page is touched, so other threads may go
/// on with their own blocks. Both calls first do all that can fail, without the heap's locks, and then change
/// the heap in one step. The label zero stands for all blocks.
class Sleep {
 public:
  /// A thread that has one is refused a sleep or a wake, which would wait for it.
  class HoldOff {
   public:
    explicit HoldOff(std::shared_mutex& falling_asleep);
    HoldOff(const HoldOff&) = delete;
    HoldOff& operator=(const HoldOff&) = delete;
    ~HoldOff();

   private:
    std::shared_lock<std::shared_mutex> lock_;
  };

  Sleep(Heap& heap, KindHeaps& kind_heaps, Overflow& overflow, TakeStaging take_staging) noexcept
      : heap_{heap}, kind_heaps_{kind_heaps}, overflow_{overflow}, take_staging_{std::move(take_staging)} {}
  Sleep(const Sleep&) = delete;
  Sleep& operator=(const Sleep&) = delete;
  /// Frees the kept contents, while the budget that they draw on still exists.
  ~Sleep();

  /// Returns the bytes that went back to the driver.
  std::size_t sleep(LabelId label, bool discards);
  void wake(LabelId label);

  /// Tells whether a sleeping block lies in the range. It takes no lock unless some block may sleep.
  [[nodiscard]] bool is_asleep(Range range) const { return may_have_sleepers_ && label_in(range); }
  /// Throws if one does.
  void refuse_if_asleep(Range range) const {
    if (may_have_sleepers_) [[unlikely]] {
      refuse_sleeping_block(range);
    }
  }
  /// Exempts the block around an address from sleep, if either heap has it. Throws if it sleeps already.
  void keep_awake(Address address);
  /// No block falls asleep while the result lives, and a later sleep waits for the work queued meanwhile.
  [[nodiscard]] HoldOff hold_off() { return HoldOff{falling_asleep_}; }

 private:
  class Turn;

  /// Calls `step` with a heap's state, under all its locks.
  template <class Step>
  static auto locked(Heap& heap, Step step);
  /// Returns the ordinary heap and, if there is one, the paged heap.
  [[nodiscard]] boost::container::static_vector<Heap*, 2> heaps() const;
  [[nodiscard]] std::optional<LabelId> label_in(Range range) const;
  void refuse_sleeping_block(Range range) const;

  void wait_for(const SyncPoints& work) const;
  void give_host_memory(std::span<SleepPage> pages, LabelId label);
  void wake_ordinary_blocks(LabelId label);
  /// Sets room aside in the budget, for all that the plan which it returns needs.
  SleepPlan make_room(LabelId label, std::unique_ptr<BudgetCharge>& room);
  void restore(SleepPlan& plan, std::unique_ptr<BudgetCharge>& room);

  Heap& heap_;
  KindHeaps& kind_heaps_;
  Overflow& overflow_;
  TakeStaging take_staging_;
  /// One thread at a time sleeps or wakes. A wake's pressure callback may put other blocks to sleep.
  std::recursive_mutex turn_mutex_;
  std::shared_mutex falling_asleep_;
  std::atomic<bool> may_have_sleepers_{false};
};

}  // namespace plimsoll::detail

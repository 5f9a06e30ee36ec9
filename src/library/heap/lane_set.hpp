#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <span>
#include <vector>

#include "library/heap/lane.hpp"
#include "library/heap/stream_table.hpp"

namespace plimsoll::detail {

/// A heap's lanes, and the peak of their live bytes. Everything but `hint` needs the heap's mutex.
class LaneSet {
 public:
  /// Holds every lane's lock. Only the holder of the heap's mutex locks more than one lane.
  class Lock {
   public:
    explicit Lock(const LaneSet& lanes) : lanes_{lanes.active_} {
      for (Lane* lane : lanes_) lane->lock.lock();
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      for (Lane* lane : lanes_) lane->lock.unlock();
    }

   private:
    std::vector<Lane*> lanes_;
  };

  LaneSet();

  /// Probably the stream's lane. Lanes are recycled and never freed, so the caller may lock the result and
  /// then compare its stream_id.
  [[nodiscard]] Lane& hint(std::uint64_t stream_id) const noexcept {
    return *hints_[stream_id % hints_.size()].load(std::memory_order_acquire);
  }

  [[nodiscard]] Lane& common() const noexcept { return *active_.front(); }
  [[nodiscard]] std::span<Lane* const> all() const noexcept { return active_; }

  /// The lane of a stream or, during a capture, of its branch of the graph. It is made if there is none.
  Lane& lane_for(const ActiveStream& stream);
  /// So many lanes were made since the last sweep that the idle ones should be retired.
  [[nodiscard]] bool is_sweep_due() const noexcept { return active_.size() >= sweep_at_; }
  void note_sweep() noexcept { sweep_at_ = active_.size() + lanes_between_sweeps; }
  /// The lane is locked and empty.
  void recycle(Lane& lane);

  /// The lane in which a block lives, or null. No lane may be locked.
  [[nodiscard]] Lane* owner_of(Address address);

  /// Decides which lanes are busy, as seen by the thread that has come to the slow path with `visitor`.
  ///
  /// Threads that run side by side would take memory back and forth for ever. A lane that keeps coming back
  /// for what another thread took is therefore left alone for as long as it keeps working, unless the budget
  /// leaves no other way.
  void observe(Lane& visitor);
  [[nodiscard]] bool any_is_busy() const noexcept { return any_is_busy_; }
  static void note_taken_from(Lane& lane) noexcept {
    lane.activity.was_robbed = lane.activity.was_robbed || lane.activity.thread != std::this_thread::get_id();
  }

  /// Raises the credit of `lane` to its live bytes at least. True if that is a new peak.
  ///
  /// A shared counter of live bytes would make all threads contend. Instead the credits of all lanes add up
  /// to the peak, and only a lane that outgrows its credit comes here. It takes what others do not use, and
  /// any rest is a new peak. Busy lanes keep their credit, which makes the peak an upper bound.
  bool extend_credit(Lane& lane, bool are_all_locked);
  [[nodiscard]] std::size_t peak_live_bytes() const noexcept { return peak_live_bytes_; }

  // With every lane locked.
  void reset_peak();
  [[nodiscard]] std::size_t live_bytes() const noexcept;
  /// Live bytes, and what busy lanes have shown that they need.
  [[nodiscard]] std::size_t demand_bytes() const noexcept;
  [[nodiscard]] std::size_t metadata_bytes() const noexcept;

 private:
  static constexpr std::size_t lanes_between_sweeps = 64;

  mutable std::array<std::atomic<Lane*>, 1024> hints_;
  std::deque<Lane> storage_;
  std::vector<Lane*> active_;
  std::vector<Lane*> spare_;
  std::size_t sweep_at_ = lanes_between_sweeps;
  Lane* last_owner_ = nullptr;
  Lane* last_creditor_ = nullptr;
  bool any_is_busy_ = false;
  std::size_t peak_live_bytes_ = 0;
};

}  // namespace plimsoll::detail

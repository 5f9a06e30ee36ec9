#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <span>
#include <vector>

#include "library/heap/stream_table.hpp"
#include "library/heap/subheap.hpp"

namespace plimsoll::detail {

/// Holds a heap's subheaps, and the peak of their live bytes. Everything but `hint` needs the group's mutex.
class SubheapSet {
 public:
  /// Holds every subheap's lock. Only the holder of the group's mutex locks more than one subheap.
  class Lock {
   public:
    explicit Lock(const SubheapSet& subheaps) : subheaps_{subheaps.active_.begin(), subheaps.active_.end()} {
      for (Subheap* subheap : subheaps_) subheap->lock.lock();
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      for (Subheap* subheap : subheaps_) subheap->lock.unlock();
    }

   private:
    boost::container::small_vector<Subheap*, 16> subheaps_;
  };

  SubheapSet();

  /// Returns what is probably the stream's subheap. Subheaps are recycled and never freed, so the caller may
  /// lock the result and then compare its stream_id.
  [[nodiscard]] Subheap& hint(std::uint64_t stream_id) const noexcept {
    return *hints_[stream_id % hints_.size()].load(std::memory_order_acquire);
  }

  [[nodiscard]] Subheap& common() const noexcept { return *active_.front(); }
  [[nodiscard]] std::span<Subheap* const> all() const noexcept { return active_; }

  /// Finds or makes the subheap of a stream or, during a capture, of its branch of the graph.
  Subheap& subheap_for(const ActiveStream& stream);
  /// Tells whether so many subheaps were made since the last sweep that the idle ones should be retired.
  [[nodiscard]] bool is_sweep_due() const noexcept { return active_.size() >= sweep_at_; }
  void note_sweep() noexcept { sweep_at_ = active_.size() + subheaps_between_sweeps; }
  /// The subheap is locked and empty.
  void recycle(Subheap& subheap);

  /// Returns the subheap in which a block lives, or null. No subheap may be locked.
  [[nodiscard]] Subheap* owner_of(Address address);

  /// Decides which subheaps are busy, as seen by the thread that has come to the slow path with `requester`.
  ///
  /// Threads that run side by side would take memory back and forth for ever. A subheap that keeps coming
  /// back for what another thread took is therefore left alone for as long as it keeps working, unless the
  /// budget leaves no other way.
  void observe(Subheap& requester);
  [[nodiscard]] bool any_is_busy() const noexcept { return any_is_busy_; }
  static void note_taken_from(Subheap& subheap) noexcept {
    subheap.activity.lost_memory =
        subheap.activity.lost_memory || subheap.activity.thread != std::this_thread::get_id();
  }

  /// Raises the subheap's share of the peak to its live bytes at least, and tells if that is a new peak.
  ///
  /// A shared counter of live bytes would make all threads contend. Instead the shares of all subheaps add up
  /// to the peak, and only a subheap that outgrows its share comes here. It takes what others do not use, and
  /// any rest is a new peak. Busy subheaps keep their shares, which makes the peak an upper bound.
  bool extend_peak_share(Subheap& subheap, bool are_all_locked);
  [[nodiscard]] std::size_t peak_live_bytes() const noexcept { return peak_live_bytes_; }

  /// The subheaps and the peak count these bytes of sleeping blocks as live, though they need no memory.
  [[nodiscard]] std::size_t sleeping_bytes() const noexcept { return sleeping_bytes_; }
  void note_asleep(std::size_t bytes) noexcept { sleeping_bytes_ += bytes; }
  void note_awake(std::size_t bytes) noexcept { sleeping_bytes_ -= bytes; }

  // The next three need every subheap locked.
  void reset_peak();
  /// This and the next leave sleeping blocks out.
  [[nodiscard]] std::size_t live_bytes() const noexcept;
  /// Returns the live bytes, and what busy subheaps have shown that they need.
  [[nodiscard]] std::size_t demand_bytes() const noexcept;
  [[nodiscard]] std::size_t metadata_bytes() const noexcept;

 private:
  static constexpr std::size_t subheaps_between_sweeps = 64;

  mutable std::array<std::atomic<Subheap*>, 1024> hints_;
  std::deque<Subheap> storage_;
  std::vector<Subheap*> active_;
  std::vector<Subheap*> spare_;
  std::size_t sweep_at_ = subheaps_between_sweeps;
  Subheap* last_owner_ = nullptr;
  Subheap* last_extended_ = nullptr;
  bool any_is_busy_ = false;
  std::size_t peak_live_bytes_ = 0;
  std::size_t sleeping_bytes_ = 0;
};

}  // namespace plimsoll::detail

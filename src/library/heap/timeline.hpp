#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>
#include <cstdint>

#include <memory>
#include <mutex>
#include <vector>

#include "library/driver/driver.hpp"
#include "support/base/spin_lock.hpp"

namespace plimsoll::detail {

/// An epoch numbers one period of a stream's work. Epoch zero has always finished.
using Epoch = std::uint64_t;

/// Tracks how far one stream's work has got, in epochs. A free is stamped with the open epoch. A fence ends
/// that epoch, and once the fence is done the epoch has finished.
///
/// While an owner guarantees that the stream is alive, a free only reads a counter, and the fence is
/// recorded if and when somebody else wants the memory. Without one the handle may die at any time, so
/// each free records the same fence again. An epoch that could get no fence at all (the record failed, or
/// a raw stream was capturing) finishes only by a wait for the whole device.
///
/// A graph pool has a timeline without a stream. Its owners are graphs, and its epoch finishes when the
/// last of them has ended.
///
/// It is thread-safe. Its lock comes after every other, and is not held while blocking.
class Timeline {
 public:
  /// Says when a fence may be recorded.
  enum class Fencing : std::uint8_t {
    freely,
    /// This is for CUDA's legacy stream, where a record makes all blocking streams wait for each other.
    at_need,
    /// This is for a BlockCache, whose memory any stream may touch until a wait for the whole device.
    never,
  };

  /// Makes the timeline of a graph pool.
  Timeline() noexcept = default;
  explicit Timeline(std::shared_ptr<Driver> driver, Fencing fencing = Fencing::freely) noexcept
      : driver_{std::move(driver)}, fencing_{fencing} {}

  /// Makes a timeline for one point in work that has no stream, or none that could be recognised again.
  Timeline(std::shared_ptr<Driver> driver, std::shared_ptr<const Fence> fence);

  [[nodiscard]] bool is_single_point() const noexcept { return is_single_point_; }
  [[nodiscard]] bool is_graph_pool() const noexcept { return driver_ == nullptr; }

  [[nodiscard]] bool is_of(const Driver& driver) const noexcept { return driver_.get() == &driver; }
  [[nodiscard]] Fencing fencing() const noexcept { return fencing_; }

  void add_owner(NativeStream stream = nullptr) noexcept;
  void remove_owner() noexcept;
  [[nodiscard]] bool has_owner() const noexcept { return owners_ != 0; }
  /// Tells whether it had owners, and nothing has been freed on it since the last one went.
  [[nodiscard]] bool is_closed() const noexcept { return closed_; }

  /// Makes the fence that stamp_now will record, so that a free needs nothing from the driver.
  void prepare_for_raw_use();

  /// Returns the epoch of all work queued so far. The caller holds an owner.
  [[nodiscard]] Epoch open_epoch() const noexcept { return open_.load(std::memory_order_acquire); }
  /// Does the same for a caller who knows only that `stream` is alive now. A null one cannot be fenced.
  Epoch stamp_now(NativeStream stream) noexcept;
  /// Returns the epoch of all work queued while the stream was owned, or before the last call of stamp_now.
  [[nodiscard]] Epoch latest_epoch() const noexcept;

  [[nodiscard]] bool is_finished(Epoch epoch) const noexcept { return epoch <= finished_; }
  [[nodiscard]] bool is_fenced(Epoch epoch) const noexcept { return epoch <= fenced_; }
  /// Tells whether only a wait for the whole device can finish the epoch.
  [[nodiscard]] bool needs_device_wait(Epoch epoch) const noexcept {
    return !is_graph_pool() && (!has_owner() || fencing_ == Fencing::never) && !is_fenced(epoch);
  }

  [[nodiscard]] bool can_be_awaited(Epoch epoch) const noexcept {
    return is_fenced(epoch) || needs_device_wait(epoch);
  }

  /// Ends `epoch` with a fence if that is needed and possible, and asks the driver which fences are done. It
  /// returns false if the driver would not say.
  bool refresh(Epoch epoch) noexcept;
  /// Only ends it with a fence.
  void fence(Epoch epoch) noexcept;
  /// Does what refresh does, for a caller who can do without the memory. It makes no stream wait for another.
  void poll(Epoch epoch) noexcept;
  /// Holds `stream` back until a fenced epoch has finished.
  void order_after(Epoch epoch, Driver& driver, NativeStream stream);
  /// Blocks until an epoch has finished. can_be_awaited must be true of it.
  void wait(Epoch epoch);
  /// Blocks until all work queued on `stream` has finished.
  void synchronize(NativeStream stream);

  /// Ends the open epoch, before a wait that covers all its work. The caller passes the result to
  /// note_finished after that wait.
  [[nodiscard]] Epoch end_epoch() noexcept;
  void note_finished(Epoch epoch) noexcept;
  /// Takes a fence that was recorded after end_epoch.
  void note_fenced(Epoch epoch, std::shared_ptr<const Fence> fence);

 private:
  struct EpochFence {
    Epoch epoch = 0;
    std::shared_ptr<const Fence> fence;
    /// It is the same fence, if this timeline made it and may record it again.
    Fence* own = nullptr;
  };

  void fence_open_epoch();
  [[nodiscard]] std::shared_ptr<Fence> take_fence();
  void push_fence(EpochFence fence);
  void finish(Epoch epoch) noexcept;
  [[nodiscard]] std::shared_ptr<const Fence> fence_for(Epoch epoch) const;
  /// It returns false if the driver would not say.
  bool finish_done_epochs() noexcept;

  std::atomic<Epoch> open_{1};
  std::atomic<Epoch> fenced_{0};
  std::atomic<Epoch> finished_{0};
  std::atomic<unsigned> owners_{0};
  std::atomic<bool> closed_{false};

  mutable SpinLock lock_;
  std::shared_ptr<Driver> driver_;
  Fencing fencing_ = Fencing::freely;
  NativeStream stream_ = nullptr;
  Epoch last_stamp_ = 0;
  /// To make a fence and drop it costs twice as much as to record it.
  boost::container::static_vector<std::shared_ptr<Fence>, 8> spare_fences_;
  std::shared_ptr<Fence> raw_fence_;
  /// raw_fence_ was recorded after every free of the open epoch.
  bool raw_fence_covers_ = false;
  bool is_single_point_ = false;
  std::vector<EpochFence> fences_;
};

/// Names work that may still touch some memory.
struct SyncPoint {
  std::shared_ptr<Timeline> timeline;
  Epoch epoch = 0;

  [[nodiscard]] bool is_finished() const noexcept { return timeline->is_finished(epoch); }
  [[nodiscard]] bool is_fenced() const noexcept { return timeline->is_fenced(epoch); }
};

/// Holds at most one sync point for each timeline, apart from single points. There may be very many of those,
/// so they come last and are not searched.
class SyncPoints {
 public:
  /// Keeps the later of two sync points on one timeline, and none that has finished.
  void add(const std::shared_ptr<Timeline>& timeline, Epoch epoch);
  void add(const SyncPoints& points);
  void refresh() const noexcept;
  /// Polls until all that have a fence are finished, but no longer than `longest_wait`. A new fence on an
  /// idle stream needs a few microseconds to read as done.
  void poll_briefly(std::chrono::microseconds longest_wait) const noexcept;
  /// Blocks until one has finished. Timeline::can_be_awaited must be true of each.
  void wait_for_any(Driver& driver) const;
  /// Makes one wait for the whole device, which finishes them all. None is of a graph pool.
  void wait_for_device(Driver& driver) const;
  void drop_finished() noexcept;

  [[nodiscard]] bool empty() const noexcept { return points_.empty(); }
  [[nodiscard]] auto begin() const noexcept { return points_.begin(); }
  [[nodiscard]] auto end() const noexcept { return points_.end(); }
  /// Tells whether there is exactly one sync point, and it is on `timeline`.
  [[nodiscard]] bool is_only(const Timeline* timeline) const noexcept {
    return points_.size() == 1 && points_.front().timeline.get() == timeline;
  }

 private:
  boost::container::small_vector<SyncPoint, 2> points_;
};

}  // namespace plimsoll::detail

#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

class DeviceCore;

/// Tracks work that has not been seen to finish, in parts that each end at a fence and have a weight.
///
/// Queued work may be waiting for the program, and nothing tells that from work that is slow. So each wait
/// here lasts only while parts keep finishing. It is thread-safe.
class QueuedWork {
 public:
  enum class Order : std::uint8_t { one_stream, any_streams };

  struct Limit {
    std::size_t weight = 0;
    /// This much is let in beyond the limit when the work first stands still.
    std::size_t first_excess = 0;
    /// The more work is queued, the longer each part of it takes.
    bool slows_with_depth = false;
  };

  explicit QueuedWork(Order order) noexcept : order_{order} {}

  void add(DeviceCore& device, std::shared_ptr<const Fence> end, std::size_t weight = 0);
  /// Adds what the stream has been given so far, unless it is capturing.
  void add_stream(DeviceCore& device, NativeStream stream, std::size_t weight = 0);

  /// If `weight` more would pass the limit, waits until half of the limit is free. The limit rises for as
  /// long as the work stands still, and falls again once the work is seen to move.
  void make_room(std::size_t weight, Limit limit);
  /// Waits for its present parts and forgets them. It returns false if none ends for `longest_stall`.
  bool finish(std::chrono::milliseconds longest_stall);

 private:
  struct Part {
    std::weak_ptr<DeviceCore> device;
    std::shared_ptr<const Fence> end;
    std::size_t weight = 0;
    std::uint64_t number = 0;
  };
  class Patience;
  using Lock = std::unique_lock<std::mutex>;

  void drop_finished() noexcept;
  /// Unlocks while it sleeps. It returns false if no part finished before its patience ran out.
  template <class Condition>
  bool wait_until(Lock& lock, Patience patience, Condition is_met);

  Order order_;
  std::mutex mutex_;
  std::deque<Part> parts_;
  std::size_t weight_ = 0;
  std::uint64_t added_count_ = 0;
  std::size_t sweep_at_ = 0;
  /// These are the limit while it is raised, and how often in a row it has been.
  std::size_t raised_weight_ = 0;
  unsigned raises_ = 0;
};

/// Bounds the unfinished submissions of one stream. A limit that the program has set is exact. The default
/// one gives way when the stream stands still, as its work may be waiting for the program. It is thread-safe.
class Backlog {
 public:
  void set_limit(std::size_t submissions);
  /// Waits until there is room for `submissions`, and counts them. The caller then makes them.
  void pace(DeviceCore& device, NativeStream stream, std::size_t submissions);
  /// Call it after a wait for the whole stream. A loop that keeps waiting then needs no fences by default.
  void note_wait();

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Records a fence after each half of the limit and then waits for the one before, so the device has work
  /// left while the host sleeps.
  void keep_to(std::size_t limit, Driver& driver, NativeStream stream, std::size_t submissions, Lock& lock);
  void keep_to_default(DeviceCore& device, NativeStream stream, std::size_t submissions, Lock& lock);

  std::mutex mutex_;
  std::optional<std::size_t> limit_;
  /// It counts the submissions since the last fence.
  std::size_t count_ = 0;
  std::shared_ptr<const Fence> fence_;
  QueuedWork work_{QueuedWork::Order::one_stream};
};

}  // namespace plimsoll::detail

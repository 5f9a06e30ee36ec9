#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>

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
  using Lock = std::unique_lock<std::mutex>;

  void drop_finished() noexcept;
  /// Unlocks while it sleeps. It returns false if no part finished for `longest_stall`.
  template <class Condition>
  bool wait_until(Lock& lock, std::chrono::milliseconds longest_stall, Condition is_met);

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

}  // namespace plimsoll::detail

#pragma once

#include <future>
#include <mutex>

#include "library/driver/sycl/module/sycl_queue.hpp"

namespace plimsoll::detail {

/// A fence that `record_soon` has not placed yet is pending, and will cover the work that is queued
/// meanwhile.
class SyclFence final : public Fence {
 public:
  /// `idle_queue` is one for SyclQueue::refuse_unexpected_group.
  SyclFence(SharedPlace place, std::shared_ptr<SyclQueue> default_queue,
            std::shared_ptr<SyclQueue> idle_queue, SyclEvent event = nullptr)
      : place_{std::move(place)},
        default_queue_{std::move(default_queue)},
        idle_queue_{std::move(idle_queue)},
        point_{std::move(event)} {}

  void record(NativeStream stream) override;
  /// See CommandGroups::record_soon.
  void record_soon(NativeStream stream, bool is_for_task);
  [[nodiscard]] bool is_done() const override;
  void wait() const override;

  [[nodiscard]] const SharedPlace& place() const noexcept { return place_; }
  /// It waits until the fence has its place. The result is null before the first record.
  [[nodiscard]] SyclEvent event() const;

 private:
  /// It has one of the two, at most.
  struct Point {
    SyclEvent event;
    std::shared_future<SyclEvent> late_event{};
  };

  template <class Mark>
  void move_to(NativeStream stream, Mark mark);
  [[nodiscard]] Point point() const;

  SharedPlace place_;
  std::shared_ptr<SyclQueue> default_queue_;
  std::shared_ptr<SyclQueue> idle_queue_;
  mutable std::mutex mutex_;
  Point point_;
};

}  // namespace plimsoll::detail

#include "library/heap/timeline.hpp"

#include <algorithm>
#include <span>

#include "library/driver/command_groups.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

/// A later fence stands in for a dropped one, so this bounds the events of a stream that is far behind.
constexpr std::size_t most_fences = 32;

}  // namespace

Timeline::Timeline(std::shared_ptr<Driver> driver, std::shared_ptr<const Fence> fence)
    : driver_{std::move(driver)}, last_stamp_{open_++}, is_single_point_{true} {
  push_fence({last_stamp_, std::move(fence)});
}

void Timeline::add_owner(NativeStream stream) noexcept {
  const std::lock_guard lock{lock_};
  stream_ = stream;
  raw_fence_covers_ = false;
  closed_ = false;
  ++owners_;
}

void Timeline::remove_owner() noexcept {
  const std::lock_guard lock{lock_};
  if (owners_ == 1) {
    last_stamp_ = open_;
    if (is_graph_pool()) {
      finish(open_++);
    } else {
      attempt([&] { fence_open_epoch(); });
    }
    closed_ = true;
  }
  --owners_;
}

void Timeline::prepare_for_raw_use() {
  const std::lock_guard lock{lock_};
  if (!raw_fence_) raw_fence_ = driver_->make_fence();
}

Epoch Timeline::stamp_now(NativeStream stream) noexcept {
  if (is_single_point_) return last_stamp_;
  const std::lock_guard lock{lock_};
  const Epoch epoch = open_.load(std::memory_order_relaxed);
  if (has_owner()) return epoch;
  closed_.store(false, std::memory_order_relaxed);
  last_stamp_ = epoch;
  raw_fence_covers_ = stream != nullptr && attempt([&] {
                        if (!raw_fence_) raw_fence_ = driver_->make_fence();
                        raw_fence_->record(stream);
                      });
  return epoch;
}

Epoch Timeline::latest_epoch() const noexcept {
  const std::lock_guard lock{lock_};
  return has_owner() ? open_.load() : last_stamp_;
}

void Timeline::fence_open_epoch() {
  if (driver_->is_gone()) {
    finish(open_++);
  } else if (has_owner()) {
    if (fencing_ == Fencing::never || driver_->is_capturing(stream_)) return;
    const auto fence = take_fence();
    // The epoch ends first, so every free that carries it was queued before the record.
    const Epoch epoch = open_++;
    record_soon(*driver_, *fence, stream_);
    // Another thread may just have begun a capture, and a captured event must never be queried.
    if (!driver_->is_capturing(stream_)) push_fence({epoch, fence, fence.get()});
  } else if (raw_fence_covers_) {
    push_fence({open_++, raw_fence_, raw_fence_.get()});
    raw_fence_covers_ = false;
    raw_fence_ = nullptr;
    raw_fence_ = take_fence();
  }
}

std::shared_ptr<Fence> Timeline::take_fence() {
  if (spare_fences_.empty()) return driver_->make_fence();
  std::shared_ptr<Fence> fence = std::move(spare_fences_.back());
  spare_fences_.pop_back();
  return fence;
}

void Timeline::push_fence(EpochFence fence) {
  if (fences_.size() == most_fences) fences_.pop_back();
  fenced_ = fences_.emplace_back(std::move(fence)).epoch;
}

void Timeline::finish(Epoch epoch) noexcept {
  finished_ = std::max(finished_.load(), epoch);
  fenced_ = std::max(fenced_.load(), epoch);
  const auto unfinished = std::ranges::upper_bound(fences_, epoch, {}, &EpochFence::epoch);
  for (const EpochFence& done : std::span{fences_.begin(), unfinished}) {
    // Whoever else holds the fence may still wait for it.
    if (done.own != nullptr && done.fence.use_count() == 1 && spare_fences_.size() < spare_fences_.capacity())
      spare_fences_.emplace_back(done.fence, done.own);
  }
  fences_.erase(fences_.begin(), unfinished);
}

bool Timeline::refresh(Epoch epoch) noexcept {
  if (is_finished(epoch) || is_graph_pool()) return true;
  const std::lock_guard lock{lock_};
  // A failure leaves the epoch unfinished, which is safe. A wait for it then reports the cause.
  if (!is_fenced(epoch)) attempt([&] { fence_open_epoch(); });
  return finish_done_epochs();
}

void Timeline::fence(Epoch epoch) noexcept {
  const std::lock_guard lock{lock_};
  if (!is_fenced(epoch)) attempt([&] { fence_open_epoch(); });
}

void Timeline::poll(Epoch epoch) noexcept {
  if (fencing_ != Fencing::at_need) {
    refresh(epoch);
  } else if (!is_finished(epoch)) {
    const std::lock_guard lock{lock_};
    finish_done_epochs();
    if (is_fenced(epoch) || !has_owner()) return;
    const Epoch ended = open_++;
    attempt([&] {
      if (driver_->is_idle(stream_)) finish(ended);
    });
  }
}

bool Timeline::finish_done_epochs() noexcept {
  return attempt([&] {
    while (!fences_.empty() && fences_.front().fence->is_done()) finish(fences_.front().epoch);
  });
}

std::shared_ptr<const Fence> Timeline::fence_for(Epoch epoch) const {
  const std::lock_guard lock{lock_};
  const auto fence_open_epoch = std::ranges::lower_bound(fences_, epoch, {}, &EpochFence::epoch);
  return is_finished(epoch) || fence_open_epoch == fences_.end() ? nullptr : fence_open_epoch->fence;
}

void Timeline::order_after(Epoch epoch, Driver& driver, NativeStream stream) {
  if (const auto fence = fence_for(epoch)) driver.order_after(stream, fence);
}

Epoch Timeline::end_epoch() noexcept {
  const std::lock_guard lock{lock_};
  return open_++;
}

void Timeline::note_finished(Epoch epoch) noexcept {
  const std::lock_guard lock{lock_};
  finish(epoch);
}

void Timeline::note_fenced(Epoch epoch, std::shared_ptr<const Fence> fence) {
  const std::lock_guard lock{lock_};
  if (!is_fenced(epoch)) push_fence({epoch, std::move(fence)});
}

void Timeline::wait(Epoch epoch) {
  if (const auto fence = fence_for(epoch)) {
    fence->wait();
    note_finished(epoch);
  } else if (!is_finished(epoch)) {
    const Epoch ended = end_epoch();
    driver_->wait_for_all_work();
    note_finished(ended);
  }
}

void Timeline::synchronize(NativeStream stream) {
  const Epoch ended = end_epoch();
  driver_->synchronize(stream);
  note_finished(ended);
}

void SyncPoints::add(const std::shared_ptr<Timeline>& timeline, Epoch epoch) {
  if (!timeline || timeline->is_finished(epoch)) return;
  const auto same = timeline->is_single_point()
                        ? points_.end()
                        : std::ranges::find_if(points_, [&](const SyncPoint& point) {
                            return point.timeline == timeline || point.timeline->is_single_point();
                          });
  if (same == points_.end() || same->timeline != timeline) {
    points_.insert(same, {timeline, epoch});
  } else {
    same->epoch = std::max(same->epoch, epoch);
  }
}

void SyncPoints::add(const SyncPoints& points) {
  for (const SyncPoint& point : points) add(point.timeline, point.epoch);
}

void SyncPoints::refresh() const noexcept {
  for (const SyncPoint& point : points_) point.timeline->refresh(point.epoch);
}

void SyncPoints::poll_briefly(std::chrono::microseconds longest_wait) const noexcept {
  const auto may_finish = [](const SyncPoint& point) { return point.is_fenced() && !point.is_finished(); };
  const auto deadline = std::chrono::steady_clock::now() + longest_wait;
  do {
    for (const SyncPoint& point : points_) point.timeline->poll(point.epoch);
  } while (std::ranges::any_of(points_, may_finish) && std::chrono::steady_clock::now() < deadline);
}

void SyncPoints::wait_for_any(Driver& driver) const {
  if (points_.empty()) return;
  // No driver can block on several fences at once, and to pick one could mean waiting for a stream that in
  // turn waits for the caller.
  constexpr std::chrono::microseconds longest_pause{200};
  std::chrono::microseconds pause{5};
  for (; std::ranges::count_if(points_, &SyncPoint::is_fenced) > 1;
       pause = std::min(2 * pause, longest_pause)) {
    for (const auto& [timeline, epoch] : points_) {
      if (!timeline->refresh(epoch)) timeline->wait(epoch);  // This throws the driver's error.
      if (timeline->is_finished(epoch)) return;
    }
    driver.pause(pause);
  }
  if (const auto fenced = std::ranges::find_if(points_, &SyncPoint::is_fenced); fenced != points_.end()) {
    fenced->timeline->wait(fenced->epoch);
  } else {
    wait_for_device(driver);
  }
}

void SyncPoints::wait_for_device(Driver& driver) const {
  // A block may have been declared for a stream of another device, whose timeline waits by itself.
  std::vector<SyncPoint> ended;
  for (const auto& [timeline, epoch] : points_) {
    if (!timeline->is_of(driver)) {
      timeline->wait(epoch);
    } else if (!timeline->is_finished(epoch)) {
      ended.push_back({timeline, timeline->end_epoch()});
    }
  }
  if (!ended.empty()) driver.wait_for_all_work();
  for (const auto& [timeline, epoch] : ended) timeline->note_finished(epoch);
}

void SyncPoints::drop_finished() noexcept {
  const auto finished = std::ranges::remove_if(points_, &SyncPoint::is_finished);
  points_.erase(finished.begin(), finished.end());
}

}  // namespace plimsoll::detail

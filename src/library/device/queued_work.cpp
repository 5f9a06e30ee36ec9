#include "library/device/queued_work.hpp"

#include <algorithm>
#include <ctime>

#include "library/device/device_core.hpp"
#include "library/device/user_task.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

using Clock = std::chrono::steady_clock;

QueuedWork::Limit default_limit(const Driver& driver) {
  if (!driver.capabilities().slows_with_queue_depth) return {.weight = 2048, .first_excess = 128};
  return {.weight = 128, .first_excess = 128, .slows_with_depth = true};
}

}  // namespace

/// Tells when work has stood still for so long that it may be waiting for the program.
///
/// Where a deeper backlog is slower, to take slow work for held work would make it slower yet, without end.
/// Such work runs on this process's threads. So it is given more time for as long as the process is busy.
class QueuedWork::Patience {
 public:
  Patience(std::chrono::milliseconds longest_stall, bool grows_while_busy)
      : longest_stall_{longest_stall}, most_extra_{grows_while_busy ? 4.0 : 0.0} {}

  void restart() noexcept {
    since_ = Clock::now();
    processor_since_ = std::clock();
  }

  [[nodiscard]] bool has_run_out() const noexcept {
    const Seconds past = Clock::now() - since_ - longest_stall_;
    if (past < Seconds{}) return false;
    // On a loaded machine a busy process may get only a small part of one processor.
    const Seconds busy{static_cast<double>(std::clock() - processor_since_) / CLOCKS_PER_SEC};
    return past >= std::min(8 * busy, most_extra_);
  }

 private:
  using Seconds = std::chrono::duration<double>;

  Seconds longest_stall_;
  Seconds most_extra_;
  Clock::time_point since_ = Clock::now();
  std::clock_t processor_since_ = std::clock();
};

void QueuedWork::add(DeviceCore& device, std::shared_ptr<const Fence> end, std::size_t weight) {
  const Lock lock{mutex_};
  // The parts may be of a driver that must not be called from its tasks.
  if (parts_.size() >= sweep_at_ && !UserTask::is_on_this_thread()) {
    drop_finished();
    sweep_at_ = (2 * parts_.size()) + 4;
  }
  parts_.push_back({device.weak_from_this(), std::move(end), weight, ++added_count_});
  weight_ += weight;
}

void QueuedWork::add_stream(DeviceCore& device, NativeStream stream, std::size_t weight) {
  if (device.driver().is_gone_or_capturing(stream)) return;
  const auto end = device.driver().make_fence();
  end->record(stream);
  add(device, end, weight);
}

void QueuedWork::drop_finished() noexcept {
  const auto is_finished = [&](const Part& part) {
    // The work of a device that has failed or was destroyed is over too.
    bool is_done = true;
    if (const auto device = part.device.lock()) attempt([&] { is_done = part.end->is_done(); });
    if (is_done) weight_ -= part.weight;
    return is_done;
  };
  if (order_ == Order::any_streams) {
    std::erase_if(parts_, is_finished);
  } else {
    while (!parts_.empty() && is_finished(parts_.front())) parts_.pop_front();
  }
}

template <class Condition>
bool QueuedWork::wait_until(Lock& lock, Patience patience, Condition is_met) {
  constexpr std::chrono::microseconds shortest_pause{5};
  constexpr std::chrono::microseconds longest_pause{1000};
  const auto start = Clock::now();
  while (!parts_.empty() && !is_met()) {
    const std::uint64_t finished_count = added_count_ - parts_.size();
    const auto waited = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start);
    auto device = parts_.front().device.lock();
    lock.unlock();
    if (device) device->driver().pause(std::clamp(waited / 8, shortest_pause, longest_pause));
    device = nullptr;
    lock.lock();
    drop_finished();
    if (added_count_ - parts_.size() != finished_count) patience.restart();
    if (patience.has_run_out()) return false;
  }
  return true;
}

void QueuedWork::make_room(std::size_t weight, Limit limit) {
  constexpr std::chrono::milliseconds first_longest_stall{250};
  constexpr unsigned most_raises = 10;
  Lock lock{mutex_};
  const auto allowed_weight = [&] { return std::max(limit.weight, raised_weight_); };
  if (weight_ + weight > allowed_weight()) drop_finished();
  if (parts_.empty() || weight_ + weight <= allowed_weight()) return;

  const std::uint64_t oldest = parts_.front().number;
  const auto has_room = [&] {
    // Only the oldest part shows that nothing is held up. Another may be of a stream that never was.
    if (parts_.front().number != oldest) raised_weight_ = raises_ = 0;
    return weight_ + (limit.weight / 2) <= allowed_weight();
  };
  if (wait_until(lock, {first_longest_stall * (1U << raises_), limit.slows_with_depth}, has_room)) {
    if (parts_.empty()) raised_weight_ = raises_ = 0;
    return;
  }
  // Each wait is twice as long as the last and lets in eight times as much. So a million submissions get past
  // a held stream within seconds, while a device that is only slow gains few.
  raised_weight_ = weight_ + weight + (limit.first_excess << (3 * raises_));
  raises_ = std::min(raises_ + 1, most_raises);
}

bool QueuedWork::finish(std::chrono::milliseconds longest_stall) {
  Lock lock{mutex_};
  const std::uint64_t newest = added_count_;
  drop_finished();
  // Later parts are left out, so that other threads' progress cannot keep the wait going.
  QueuedWork awaited{order_};
  awaited.parts_ = parts_;
  awaited.weight_ = weight_;
  awaited.added_count_ = added_count_;
  lock.unlock();
  Lock own{awaited.mutex_};
  const bool has_finished = awaited.wait_until(own, {longest_stall, false}, [] { return false; });
  own.unlock();
  lock.lock();
  for (; !parts_.empty() && parts_.front().number <= newest; parts_.pop_front())
    weight_ -= parts_.front().weight;
  return has_finished;
}

void Backlog::set_limit(std::size_t submissions) {
  const std::lock_guard lock{mutex_};
  limit_ = submissions;
}

void Backlog::pace(DeviceCore& device, NativeStream stream, std::size_t submissions) {
  if (UserTask::is_on_this_thread() || submissions == 0) return;
  Lock lock{mutex_};
  if (!limit_) {
    keep_to_default(device, stream, submissions, lock);
  } else if (*limit_ != 0) {
    keep_to(*limit_, device.driver(), stream, submissions, lock);
  }
}

void Backlog::note_wait() {
  const std::lock_guard lock{mutex_};
  // An exact limit must not forget what other threads have submitted during the wait.
  if (!limit_) count_ = 0;
}

void Backlog::keep_to(std::size_t limit, Driver& driver, NativeStream stream, std::size_t submissions,
                      Lock& lock) {
  submissions = std::min(submissions, limit);
  if (submissions <= excess(limit / 2, count_)) {
    count_ += submissions;
    return;
  }
  if (driver.is_gone_or_capturing(stream)) return;
  const auto fence = driver.make_fence();
  fence->record(stream);
  const bool is_half_enough =
      std::exchange(count_, submissions) <= limit - submissions && submissions <= limit / 2;
  const auto older = std::exchange(fence_, fence);
  lock.unlock();
  if (const auto& awaited = is_half_enough ? older : fence) awaited->wait();
}

void Backlog::keep_to_default(DeviceCore& device, NativeStream stream, std::size_t submissions, Lock& lock) {
  // The stream is seen to move only at its fences.
  constexpr std::size_t submissions_per_fence = 64;
  if (submissions <= excess(submissions_per_fence, count_)) {
    count_ += submissions;
    return;
  }
  if (device.driver().is_gone_or_capturing(stream)) return;
  const QueuedWork::Limit limit = default_limit(device.driver());
  submissions = std::min(submissions, limit.weight);
  work_.add_stream(device, stream, std::exchange(count_, submissions));
  lock.unlock();
  work_.make_room(std::max(submissions, submissions_per_fence), limit);
}

}  // namespace plimsoll::detail

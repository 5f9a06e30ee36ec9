#include "library/device/backlog.hpp"

#include "library/device/device_core.hpp"
#include "library/device/user_task.hpp"

namespace plimsoll::detail {
namespace {

QueuedWork::Limit default_limit(const Driver& driver) {
  return {.weight = driver.capabilities().slows_with_queue_depth ? 128U : 2048U, .first_excess = 128};
}

}  // namespace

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

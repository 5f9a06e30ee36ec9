#include "device/backlog.hpp"

#include "device/user_task.hpp"

namespace plimsoll::detail {

void Backlog::set_limit(std::size_t submissions) {
  const std::lock_guard lock{mutex_};
  limit_ = submissions;
}

void Backlog::pace(Driver& driver, NativeStream stream, std::size_t submissions) {
  if (UserTask::is_on_this_thread() || submissions == 0) return;
  std::unique_lock lock{mutex_};
  if (limit_ == 0) return;
  submissions = std::min(submissions, limit_);
  if (submissions <= excess(limit_ / 2, count_)) {
    count_ += submissions;
    return;
  }
  if (driver.is_gone_or_capturing(stream)) return;
  const auto fence = driver.make_fence();
  fence->record(stream);
  const bool is_half_enough =
      std::exchange(count_, submissions) <= limit_ - submissions && submissions <= limit_ / 2;
  const auto older = std::exchange(fence_, fence);
  lock.unlock();
  if (const auto& awaited = is_half_enough ? older : fence) awaited->wait();
}

}  // namespace plimsoll::detail

#include "library/driver/opencl/opencl_queues.hpp"

#include <atomic>

#include "library/driver/opencl/opencl_order.hpp"

namespace plimsoll::detail::ocl {

cl_command_queue Queues::add(const Owned<cl_command_queue>& queue) {
  static std::atomic<std::uint64_t> last_id{0};
  const std::lock_guard lock{mutex_};
  Entry& entry = entries_[queue.get()];
  if (entry.use_count == 0) entry = {queue, ++last_id};
  ++entry.use_count;
  return queue.get();
}

void Queues::remove(Driver& driver, cl_command_queue queue) noexcept {
  if (is_gone()) return;
  const std::lock_guard lock{mutex_};
  const auto entry = entries_.find(queue);
  if (entry == entries_.end() || --entry->second.use_count != 0) return;
  // Under the lock, so that synchronize finds the queue in one place or the other.
  retired_.add(driver, queue, std::move(entry->second.queue));
  entries_.erase(entry);
}

std::uint64_t Queues::id_of(cl_command_queue queue) const {
  const std::lock_guard lock{mutex_};
  const auto entry = entries_.find(queue);
  return entry == entries_.end() ? 0 : entry->second.id;
}

void Queues::synchronize() const {
  std::unique_lock lock{mutex_};
  const auto entries = entries_;
  lock.unlock();
  std::vector<Owned<cl_event>> ends;
  ends.reserve(entries.size());
  for (const auto& [queue, entry] : entries) ends.push_back(end_of(queue));
  for (const Owned<cl_event>& end : ends) await(end);
  retired_.wait();
}

}  // namespace plimsoll::detail::ocl

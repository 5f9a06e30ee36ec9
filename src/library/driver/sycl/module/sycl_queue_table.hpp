#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "library/driver/sycl/module/sycl_queue.hpp"

namespace plimsoll::detail {

/// The queues that one driver has created or adopted. Equal queues share an entry. Thread-safe.
class SyclQueueTable {
 public:
  NativeStream add(std::shared_ptr<SyclQueue> queue) {
    const std::lock_guard lock{mutex_};
    return insert(std::move(queue));
  }

  NativeStream adopt(const sycl::queue& theirs) {
    const std::lock_guard lock{mutex_};
    for (auto& [handle, entry] : entries_) {
      if (*entry.queue != theirs) continue;
      ++entry.uses;
      return handle;
    }
    return insert(sycl_runtime::own<SyclQueue>(theirs));
  }

  /// Undoes one add or adopt. Returns the queue if that was its last use.
  std::shared_ptr<SyclQueue> drop(NativeStream stream) noexcept {
    const std::lock_guard lock{mutex_};
    const auto found = entries_.find(stream);
    if (found == entries_.end() || --found->second.uses != 0) return nullptr;
    return std::move(entries_.extract(found).mapped().queue);
  }

  /// Null for a queue that is not, by its address, one of these.
  [[nodiscard]] std::shared_ptr<SyclQueue> find(NativeStream stream) const {
    const std::lock_guard lock{mutex_};
    const auto found = entries_.find(stream);
    return found == entries_.end() ? nullptr : found->second.queue;
  }

  [[nodiscard]] std::vector<std::shared_ptr<SyclQueue>> all() const {
    const std::lock_guard lock{mutex_};
    std::vector<std::shared_ptr<SyclQueue>> queues;
    queues.reserve(entries_.size());
    for (const auto& [handle, entry] : entries_) queues.push_back(entry.queue);
    return queues;
  }

 private:
  struct Entry {
    std::shared_ptr<SyclQueue> queue;
    std::size_t uses = 1;
  };

  NativeStream insert(std::shared_ptr<SyclQueue> queue) {
    NativeStream handle = queue->handle();
    entries_.emplace(handle, Entry{std::move(queue)});
    return handle;
  }

  mutable std::mutex mutex_;
  std::map<NativeStream, Entry> entries_;
};

}  // namespace plimsoll::detail

#include "library/driver/errands.hpp"

#include <thread>

namespace plimsoll::detail {

void Errands::push(std::uint64_t stream_id, std::function<void()> errand) {
  const std::lock_guard lock{mutex_};
  if (!by_stream_.contains(stream_id)) {
    std::thread{[self = shared_from_this(), stream_id] { self->work(stream_id); }}.detach();
  }
  by_stream_[stream_id].push_back(std::move(errand));
}

void Errands::work(std::uint64_t stream_id) {
  std::unique_lock lock{mutex_};
  for (auto& errands = by_stream_[stream_id]; !errands.empty(); lock.lock()) {
    std::function<void()> errand = std::move(errands.front());
    errands.pop_front();
    lock.unlock();
    errand();
    errand = nullptr;  // What it captured may push more.
  }
  by_stream_.erase(stream_id);
}

}  // namespace plimsoll::detail

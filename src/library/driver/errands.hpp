#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

namespace plimsoll::detail {

/// Host work, which may block, on behalf of streams. Each stream with errands has a thread for as long as it
/// has any, so one stream's wait never holds up another's. Thread-safe.
class Errands : public std::enable_shared_from_this<Errands> {
 public:
  /// Runs `errand` after the earlier ones of that stream.
  void push(std::uint64_t stream_id, std::function<void()> errand);

 private:
  void work(std::uint64_t stream_id);

  std::mutex mutex_;
  std::map<std::uint64_t, std::deque<std::function<void()>>> by_stream_;
};

}  // namespace plimsoll::detail

#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace plimsoll::detail {

/// Guards the process-wide tables. It is held across fork, so that a child finds them whole.
std::recursive_mutex& process_mutex();

/// Remembers the process that made an object. A forked child must not touch what its parent made: the
/// locks may be held, the threads are gone and the memory is the parent's.
class Origin {
 public:
  Origin();
  [[nodiscard]] bool is_inherited() const noexcept {
    return generation_ != forks.load(std::memory_order_relaxed);
  }

 private:
  friend std::recursive_mutex& process_mutex();
  static inline std::atomic<std::uint32_t> forks{0};
  std::uint32_t generation_;
};

}  // namespace plimsoll::detail

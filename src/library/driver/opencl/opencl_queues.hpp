#pragma once

#include <map>
#include <mutex>

#include "library/driver/opencl/opencl_api.hpp"
#include "library/driver/retired_queues.hpp"

namespace plimsoll::detail::ocl {

/// The queues that a driver uses, its own and its caller's alike. Thread-safe.
class Queues {
 public:
  /// Counts one more use.
  cl_command_queue add(const Owned<cl_command_queue>& queue);
  /// Undoes one add. It does not wait.
  void remove(Driver& driver, cl_command_queue queue) noexcept;
  /// Zero for a queue that is not in use.
  [[nodiscard]] std::uint64_t id_of(cl_command_queue queue) const;
  /// Waits for removed queues too.
  void synchronize() const;

 private:
  struct Entry {
    Owned<cl_command_queue> queue;
    std::uint64_t id = 0;
    std::size_t use_count = 0;
  };

  /// Taken before the lock of retired_.
  mutable std::mutex mutex_;
  std::map<cl_command_queue, Entry> entries_;
  RetiredQueues retired_;
};

}  // namespace plimsoll::detail::ocl

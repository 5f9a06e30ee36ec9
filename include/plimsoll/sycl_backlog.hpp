// SPDX-License-Identifier: Apache-2.0
// This header stands alone: it needs SYCL 2020 and nothing else of Plimsoll, and may be copied into any
// project.

#pragma once

#include <cstddef>
#include <stdexcept>
#include <sycl/sycl.hpp>
#include <utility>
#include <vector>

namespace plimsoll {

/// Keeps a loop that never waits flat in memory. A SYCL runtime holds every command until it has run, so a
/// host that submits faster than the device works grows without bound. The limiter blocks now and then, so
/// that at most `limit` tracked commands are unfinished while the device still has half of them to work on.
///
/// One thread at a time may use it. Events may come from any queues, in order or not.
class BacklogLimiter {
 public:
  explicit BacklogLimiter(std::size_t limit = 2048) : limit_{limit} {
    if (limit == 0) throw std::invalid_argument{"a backlog limit must be at least 1"};
  }

  /// Counts a command, or a library call, by its event. Returns that event.
  sycl::event track(sycl::event event) {
    newer_.push_back(event);
    if (newer_.size() >= (limit_ + 1) / 2) {
      // The last one first: in an in-order queue the host then sleeps once and not for each.
      for (; !older_.empty(); older_.pop_back()) older_.back().wait();
      std::swap(older_, newer_);
    }
    return event;
  }

  template <class CommandGroup>
  sycl::event submit(sycl::queue& queue, CommandGroup&& group) {
    return track(queue.submit(std::forward<CommandGroup>(group)));
  }

 private:
  std::size_t limit_;
  std::vector<sycl::event> older_;
  std::vector<sycl::event> newer_;
};

}  // namespace plimsoll

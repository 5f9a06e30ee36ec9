// SPDX-License-Identifier: Apache-2.0
// This header stands alone: it needs SYCL 2020 and nothing else of Plimsoll, and may be copied into any
// project.

#pragma once

#include <cstddef>
#include <optional>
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
    ordered_queue_.reset();
    count_one();
    return event;
  }

  /// The same for an event of `queue`. It is faster if that is in order, as only its last event is kept.
  sycl::event track(const sycl::queue& queue, sycl::event event) {
    if (ordered_queue_ == queue) {
      newer_.back() = event;
    } else {
      newer_.push_back(event);
      ordered_queue_ = queue.is_in_order() ? std::optional{queue} : std::nullopt;
    }
    count_one();
    return event;
  }

  template <class CommandGroup>
  sycl::event submit(sycl::queue& queue, CommandGroup&& group) {
    return track(queue, queue.submit(std::forward<CommandGroup>(group)));
  }

 private:
  void count_one() {
    if (++newer_count_ < limit_ - (limit_ / 2)) return;
    // The last one first: in an in-order queue the host then sleeps once and not for each.
    for (; !older_.empty(); older_.pop_back()) older_.back().wait();
    std::swap(older_, newer_);
    newer_count_ = 0;
    ordered_queue_.reset();
  }

  std::size_t limit_;
  std::vector<sycl::event> older_;
  std::vector<sycl::event> newer_;
  /// The commands that newer_ stands for.
  std::size_t newer_count_ = 0;
  /// Where the last of newer_ came from, if that is known to be in order.
  std::optional<sycl::queue> ordered_queue_;
};

}  // namespace plimsoll

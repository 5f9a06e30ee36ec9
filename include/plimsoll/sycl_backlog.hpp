// SPDX-License-Identifier: Apache-2.0
// This header stands alone: it needs SYCL 2020 and nothing else of Plimsoll, and may be copied into any
// project.

#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <sycl/sycl.hpp>
#include <thread>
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
  /// A limit of 2048 that gives way while no command finishes, as they may be waiting for the caller.
  BacklogLimiter() = default;
  /// An exact limit.
  explicit BacklogLimiter(std::size_t limit) : limit_{limit}, is_exact_{true} {
    if (limit == 0) throw std::invalid_argument{"a backlog limit must be at least 1"};
  }

  /// Counts a command, or a library call, by its event. Returns that event.
  sycl::event track(sycl::event event) {
    newer_.push_back(event);
    ordered_queue_.reset();
    count_one();
    return event;
  }

  /// The same for an event of `queue`. It is faster if that is in order, as few of its events are kept.
  sycl::event track(const sycl::queue& queue, sycl::event event) {
    if (ordered_queue_ == queue && newer_count_ % commands_per_event != 0) {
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
    if (++newer_count_ < limit_ - (limit_ / 2) + excess_) return;
    if (!is_exact_ && !await_older()) return;
    // The last one first: in an in-order queue the host then sleeps once and not for each.
    for (; !older_.empty(); older_.pop_back()) older_.back().wait();
    std::swap(older_, newer_);
    newer_count_ = 0;
    ordered_queue_.reset();
  }

  /// False if they stand still. More commands are then let in, and the next wait is longer.
  bool await_older() {
    using Clock = std::chrono::steady_clock;
    const auto is_pending = [](const sycl::event& event) {
      using Status = sycl::info::event_command_status;
      const Status status = event.get_info<sycl::info::event::command_execution_status>();
      return status == Status::submitted || status == Status::running;
    };
    for (auto last_progress = Clock::now();; std::this_thread::sleep_for(std::chrono::microseconds{100})) {
      // NOLINTNEXTLINE(modernize-use-ranges): this header is C++17.
      const auto pending = std::find_if(older_.begin(), older_.end(), is_pending);
      if (pending != older_.begin()) last_progress = Clock::now();
      older_.erase(older_.begin(), pending);
      if (older_.empty()) break;
      if (Clock::now() - last_progress < patience_) continue;
      excess_ = std::max<std::size_t>(128, 8 * excess_);
      patience_ *= 2;
      return false;
    }
    excess_ = 0;
    patience_ = first_patience;
    return true;
  }

  static constexpr std::size_t commands_per_event = 64;
  static constexpr std::chrono::milliseconds first_patience{250};

  std::size_t limit_ = 2048;
  bool is_exact_ = false;
  std::size_t excess_ = 0;
  std::chrono::milliseconds patience_ = first_patience;
  std::vector<sycl::event> older_;
  std::vector<sycl::event> newer_;
  /// The commands that newer_ stands for.
  std::size_t newer_count_ = 0;
  /// Where the last of newer_ came from, if that is known to be in order.
  std::optional<sycl::queue> ordered_queue_;
};

}  // namespace plimsoll

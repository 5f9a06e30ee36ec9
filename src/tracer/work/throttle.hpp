#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "tracer/work/work_count.hpp"

namespace plimsoll::tracer {

/// Enforces --max-in-flight on one stream or queue. Thread-safe, but threads that submit to it at the same
/// moment may each add one command beyond the limit.
///
/// It polls and never blocks in a driver, as queued work may be waiting for the very thread that is held.
/// When nothing finishes for a while it lets all submissions pass, until something does.
class Throttle {
 public:
  /// How many commands may lie between two whose end can be observed: `usual` without a limit, and at least
  /// one.
  static std::uint64_t marker_stride(std::uint64_t usual) noexcept;

  /// Call before each submission, with no lock held. `poll` makes sure that queued work has been flushed,
  /// tells `count` what has finished, and returns false if more polling cannot bring news.
  template <class Poll>
  void admit(const WorkCount& count, const Poll& poll) {
    if (is_full(count)) hold(count, std::cref(poll));
  }

 private:
  static constexpr std::uint64_t longest_timeout_ns = 1'000'000'000;
  static constexpr std::uint64_t not_stalled = ~std::uint64_t{0};

  static bool is_full(const WorkCount& count) noexcept {
    const std::uint64_t limit = run_settings().max_in_flight;
    const std::uint64_t finished = count.finished();
    return limit != 0 && count.submitted() - finished >= limit;
  }
  void hold(const WorkCount& count, const std::function<bool()>& poll);

  /// It shrinks with each stall, since a program that gates its work once does so in every round.
  std::atomic<std::uint64_t> timeout_ns_{longest_timeout_ns};
  /// How many commands had finished when a wait last timed out.
  std::atomic<std::uint64_t> stalled_at_{not_stalled};
};

}  // namespace plimsoll::tracer

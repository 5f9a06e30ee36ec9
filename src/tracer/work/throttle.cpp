#include "tracer/work/throttle.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace plimsoll::tracer {
namespace {

constexpr std::uint64_t shortest_timeout_ns = 60'000'000;
/// A sleep takes at least as long as this, which would starve a device with short commands.
constexpr std::uint64_t longest_spin_ns = 100'000;
constexpr std::uint64_t longest_sleep_ns = 1'000'000;

constinit std::atomic<std::uint64_t> unrecorded_hold_ns{0};

void pause_after(std::uint64_t idle_ns) {
  if (idle_ns < longest_spin_ns) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::nanoseconds{std::min(idle_ns / 8, longest_sleep_ns)});
  }
}

void report_held_back() noexcept {
  if (const std::uint64_t held_ns = unrecorded_hold_ns.exchange(0); held_ns != 0) {
    record({.kind = Event::Kind::notice, .memory = number_of(Event::Notice::held_back), .count = held_ns});
  }
}

}  // namespace

std::uint64_t Throttle::marker_stride(std::uint64_t usual) noexcept {
  const std::uint64_t limit = run_settings().max_in_flight;
  return limit == 0 ? usual : std::clamp<std::uint64_t>(limit / 4, 1, usual);
}

void Throttle::hold(const WorkCount& count, const std::function<bool()>& poll) {
  if (!poll() || !is_full(count) || count.finished() == stalled_at_) return;
  static constinit std::atomic_flag is_reported;
  if (!is_reported.test_and_set()) add_probe(report_held_back);

  const std::uint64_t timeout_ns = timeout_ns_;
  const std::uint64_t start_ns = now_ns();
  std::uint64_t progress_ns = start_ns;
  std::uint64_t finished = count.finished();
  bool has_stalled = false;
  do {
    const std::uint64_t time_ns = now_ns();
    if (count.finished() != finished) {
      finished = count.finished();
      progress_ns = time_ns;
    }
    has_stalled = time_ns - progress_ns > timeout_ns;
    pause_after(time_ns - progress_ns);
  } while (!has_stalled && poll() && is_full(count));
  unrecorded_hold_ns += now_ns() - start_ns;

  if (has_stalled) {
    stalled_at_ = finished;
    timeout_ns_ = std::max(timeout_ns / 4, shortest_timeout_ns);
    notify_once(
        Event::Notice::limit_passed,
        "submissions went past --max-in-flight, as no queued command finished for a second: they may be "
        "waiting for the program",
        true);
  } else {
    timeout_ns_ = std::min(timeout_ns + (now_ns() - start_ns), longest_timeout_ns);
  }
}

}  // namespace plimsoll::tracer

#include "tracer/hooks/cuda/paging/submissions.hpp"

#include <deque>
#include <vector>

#include "tracer/hooks/cuda/memory/context_tools.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// Beyond this many the oldest is dropped, as its stream may never get there.
constexpr std::size_t most_pending_timings = 4096;

using Askers = std::vector<const detail::PagerLink*>;

struct Timing {
  std::uint64_t kernel = 0;
  Askers askers;
  OwnedEvent start;
  OwnedEvent end{};
};

struct Timings {
  std::mutex mutex;
  /// The oldest first.
  std::deque<Timing> pending;
  std::atomic<bool> has_pending{false};
};
constexpr auto* timings = never_destroyed<Timings>;

/// Returns null if the stream is not of the thread's context.
OwnedEvent record_timing_event(cu::Handle stream) {
  const HiddenCalls hidden{tracker().api};
  cu::Handle made = nullptr;
  real::event_create(&made, 0);
  OwnedEvent event{made};
  if (event && real::event_record(made, stream) != cu::success) event.reset();
  return event;
}

void keep_timing(Timing timing) {
  const std::lock_guard lock{timings().mutex};
  if (timings().pending.size() == most_pending_timings) timings().pending.pop_front();
  timings().pending.push_back(std::move(timing));
  timings().has_pending = true;
}

struct Duration {
  std::uint64_t kernel = 0;
  Askers askers;
  std::chrono::duration<float, std::milli> time{};
};

std::vector<Duration> take_finished_timings() {
  std::vector<Duration> finished;
  const std::unique_lock lock{timings().mutex, std::try_to_lock};
  if (!lock) return finished;
  const HiddenCalls hidden{tracker().api};
  auto& pending = timings().pending;
  for (; !pending.empty(); pending.pop_front()) {
    const Timing& oldest = pending.front();
    if (real::event_query(oldest.end.get()) == cu::not_ready) break;
    if (float time = 0; real::event_elapsed(&time, oldest.start.get(), oldest.end.get()) == cu::success)
      finished.push_back({oldest.kernel, oldest.askers, decltype(Duration::time){time}});
  }
  timings().has_pending = !pending.empty();
  return finished;
}

}  // namespace

Status show_and_submit(const Next& next, cu::Handle handle, const detail::Submission& submission,
                       const std::function<Status()>& submit) {
  std::vector<Duration> durations;
  if (timings().has_pending.load(std::memory_order_relaxed)) durations = take_finished_timings();
  Askers askers;
  const auto show = [&](const pagers::Pager& pager) {
    for (const Duration& each : durations) {
      if (std::ranges::find(each.askers, pager.link) != each.askers.end())
        pager.link->note_duration(each.kernel, duration_cast<std::chrono::nanoseconds>(each.time));
    }
    if (pager.link->before_submission(submission)) askers.push_back(pager.link);
  };
  pagers::for_each(std::cref(show));
  if (askers.empty()) return submit();

  cu::Handle stream = tracker().stream_of(next, handle);
  Timing timing{submission.kernel, std::move(askers), record_timing_event(stream)};
  const Status status = submit();
  if (status == cu::success && timing.start) timing.end = record_timing_event(stream);
  if (timing.end) keep_timing(std::move(timing));
  return status;
}

void forget_kernels_and_timings() {
  forget_kernel_layouts();
  const std::lock_guard lock{timings().mutex};
  if (timings().pending.empty()) return;
  const HiddenCalls hidden{tracker().api};
  timings().pending.clear();
}

}  // namespace plimsoll::tracer::cuda

#include "library/buffer/uses.hpp"

#include "library/buffer/command_group.hpp"
#include "library/buffer/ordering.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

WorkEnd WorkEnd::of(const DeviceStream& stream, std::shared_ptr<Fence> spare) noexcept {
  WorkEnd end{.is_move = stream.is_temporary};
  const bool is_known = attempt([&] {
    end.point = sync_point_of(stream);
    if (stream.driver().is_gone_or_capturing(stream.ref.handle)) return;
    auto fence = spare ? std::move(spare) : stream.driver().make_fence();
    fence->record(stream.ref.handle);
    end.fence = std::move(fence);
  });
  // Without a fence the sync point still serves.
  if (!is_known && !end.point.timeline) attempt([&] { stream.driver().synchronize(stream.ref.handle); });
  return end;
}

bool Uses::Use::is_finished() const noexcept {
  bool is_done = end.point.is_finished();
  // After a failure a wait reports the cause.
  if (!is_done && end.fence) attempt([&] { is_done = end.fence->is_done(); });
  return is_done;
}

SyncPoints Uses::Use::points() const {
  SyncPoints result;
  result.add(end.point.timeline, end.point.epoch);
  return result;
}

void Uses::add(const WorkEnd& end, ByteInterval interval, Intent intent) noexcept {
  if (!end.point.timeline) return;
  uses_.for_each_meeting(range_of(interval), [&](const Use& old, auto place) {
    if (old.is_covered_by(end.point.timeline.get(), interval, intent)) uses_.erase(place);
  });
  if (uses_.size() > sweep_at_ + 16) {
    drop_finished();
    sweep_at_ = 2 * uses_.size();
  }
  uses_.insert(range_of(interval), {end, interval, intent != Intent::read});
}

void Uses::add(const DeviceStream& stream, ByteInterval interval, Intent intent) noexcept {
  // To make a fence costs more than to record one, so a loop keeps that of its last round.
  const Timeline* own = stream.timeline != nullptr ? stream.timeline->get() : nullptr;
  std::shared_ptr<Fence> spare;
  uses_.for_each_meeting(range_of(interval), [&](const Use& use, auto /*place*/) {
    if (use.end.point.timeline.get() == own && use.end.fence.use_count() == 1 &&
        use.is_covered_by(own, interval, intent))
      spare = use.end.fence;
  });
  add(WorkEnd::of(stream, std::move(spare)), interval, intent);
}

void Uses::add(const Uses& others) {
  others.uses_.for_each([&](const Use& use, auto /*place*/) { uses_.insert(range_of(use.interval), use); });
}

void Uses::hold_back(const DeviceStream& stream, ByteInterval interval, Intent intent) {
  if (uses_.empty()) return;
  // On an unordered queue each use has ended with a barrier, which no command group can pass.
  const bool keeps_order = !stream.ref.is_unordered || current_command_group != nullptr;
  const Timeline* own = keeps_order ? timeline_of(stream) : nullptr;
  uses_.for_each_meeting(range_of(interval), [&](const Use& use, auto place) {
    if (use.end.point.timeline.get() == own || !use.precedes(interval, intent)) return;
    if (use.is_finished()) {
      uses_.erase(place);
    } else if (use.end.fence) {
      stream.driver().order_after(stream.ref.handle, use.end.fence);
    } else {
      SyncPoints work = use.points();
      order_after(stream, work);
    }
  });
}

Uses Uses::before(ByteInterval interval, Intent intent) {
  Uses found;
  uses_.for_each_meeting(range_of(interval), [&](const Use& use, auto place) {
    if (!use.precedes(interval, intent)) return;
    if (use.is_finished()) {
      uses_.erase(place);
    } else {
      found.uses_.insert(range_of(use.interval), use);
    }
  });
  return found;
}

void Uses::wait() const {
  uses_.for_each([](const Use& use, auto /*place*/) {
    use.end.fence ? use.end.fence->wait() : wait_on_host(use.points());
  });
}

void Uses::drop_finished() noexcept {
  uses_.for_each([&](const Use& use, auto place) {
    if (use.is_finished()) uses_.erase(place);
  });
}

bool Uses::is_busy_beside(const Timeline* own) const noexcept {
  bool is_busy = false;
  uses_.for_each([&](const Use& use, auto /*place*/) {
    is_busy = is_busy || (!use.end.is_move && use.end.point.timeline.get() != own && !use.is_finished());
  });
  return is_busy;
}

SyncPoints Uses::points() const {
  SyncPoints work;
  uses_.for_each([&](const Use& use, auto /*place*/) { work.add(use.points()); });
  return work;
}

SyncPoints Uses::exact_points(const StreamTable& streams) const {
  SyncPoints work;
  uses_.for_each([&](const Use& use, auto /*place*/) {
    if (!use.end.fence) {
      work.add(use.points());
      return;
    }
    const ActiveStream point = streams.single_point(use.end.fence);
    work.add(point.timeline, point.stamp_now());
  });
  return work;
}

}  // namespace plimsoll::detail

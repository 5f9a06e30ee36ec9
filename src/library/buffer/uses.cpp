#include "library/buffer/uses.hpp"

#include <algorithm>

#include "library/buffer/ordering.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

WorkEnd WorkEnd::of(const Track& track, std::shared_ptr<Fence> spare) noexcept {
  WorkEnd end{.is_move = track.is_temporary};
  const bool is_known = attempt([&] {
    end.mark = mark_of(track);
    if (track.driver().is_gone_or_capturing(track.stream.handle)) return;
    auto fence = spare ? std::move(spare) : track.driver().make_fence();
    fence->record(track.stream.handle);
    end.fence = std::move(fence);
  });
  // Without a fence the mark still serves.
  if (!is_known && !end.mark.timeline) attempt([&] { track.driver().synchronize(track.stream.handle); });
  return end;
}

bool Uses::Use::is_finished() const noexcept {
  bool is_done = end.mark.is_finished();
  // After a failure a wait reports the cause.
  if (!is_done && end.fence) attempt([&] { is_done = end.fence->is_done(); });
  return is_done;
}

Marks Uses::Use::marks() const {
  Marks result;
  result.add(end.mark.timeline, end.mark.epoch);
  return result;
}

void Uses::add(const WorkEnd& end, Stretch stretch, Intent intent) noexcept {
  if (!end.mark.timeline) return;
  std::erase_if(uses_,
                [&](const Use& old) { return old.is_covered_by(end.mark.timeline.get(), stretch, intent); });
  if (uses_.size() > sweep_at_ + 16) {
    drop_finished();
    sweep_at_ = 2 * uses_.size();
  }
  uses_.push_back({end, stretch, intent != Intent::read});
}

void Uses::add(const Track& track, Stretch stretch, Intent intent) noexcept {
  // To make a fence costs more than to record one, so a loop keeps that of its last round.
  const Timeline* own = track.timeline != nullptr ? track.timeline->get() : nullptr;
  const auto last = std::ranges::find_if(uses_, [&](const Use& use) {
    return use.end.mark.timeline.get() == own && use.end.fence.use_count() == 1 &&
           use.is_covered_by(own, stretch, intent);
  });
  add(WorkEnd::of(track, last != uses_.end() ? last->end.fence : nullptr), stretch, intent);
}

void Uses::add(const Uses& others) { uses_.insert(uses_.end(), others.uses_.begin(), others.uses_.end()); }

void Uses::hold_back(const Track& track, Stretch stretch, Intent intent) {
  if (uses_.empty()) return;
  const Timeline* own = track.stream.is_unordered ? nullptr : timeline_of(track);
  const auto matters = [&](const Use& use) {
    return use.end.mark.timeline.get() != own && use.precedes(stretch, intent);
  };
  std::erase_if(uses_, [&](const Use& use) { return matters(use) && use.is_finished(); });
  for (const Use& use : uses_) {
    if (!matters(use)) continue;
    if (use.end.fence) {
      track.driver().order_after(track.stream.handle, use.end.fence);
    } else {
      Marks work = use.marks();
      order_after(track, work);
    }
  }
}

Uses Uses::before(Stretch stretch, Intent intent) {
  std::erase_if(uses_, [&](const Use& use) { return use.precedes(stretch, intent) && use.is_finished(); });
  Uses found;
  std::ranges::copy_if(uses_, std::back_inserter(found.uses_),
                       [&](const Use& use) { return use.precedes(stretch, intent); });
  return found;
}

void Uses::wait() const {
  for (const Use& use : uses_) use.end.fence ? use.end.fence->wait() : wait_on_host(use.marks());
}

void Uses::drop_finished() noexcept {
  std::erase_if(uses_, [](const Use& use) { return use.is_finished(); });
}

bool Uses::is_busy_beside(const Timeline* own) const noexcept {
  return std::ranges::any_of(uses_, [&](const Use& use) {
    return !use.end.is_move && use.end.mark.timeline.get() != own && !use.is_finished();
  });
}

Marks Uses::marks() const {
  Marks work;
  for (const Use& use : uses_) work.add(use.marks());
  return work;
}

Marks Uses::exact_marks(const StreamTable& streams) const {
  Marks work;
  for (const Use& use : uses_) {
    if (!use.end.fence) {
      work.add(use.marks());
      continue;
    }
    const ActiveStream point = streams.point(use.end.fence);
    work.add(point.timeline, point.mark());
  }
  return work;
}

}  // namespace plimsoll::detail

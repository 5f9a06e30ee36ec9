#include "library/buffer/ordering.hpp"

#include <algorithm>

#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

/// False once the mark has finished. Otherwise it has a fence.
bool is_pending(const Mark& mark) {
  if (mark.is_finished()) return false;
  mark.timeline->refresh(mark.epoch);
  if (!mark.is_fenced()) {
    if (!mark.timeline->is_orphaned(mark.epoch)) {
      fail(ErrorCode::driver_failure,
           "the data's last use is on a stream that cannot be fenced: it captures a graph, or its driver "
           "failed");
    }
    mark.timeline->wait(mark.epoch);
  }
  return !mark.is_finished();
}

/// Also forgets finished marks once there are many, as streams that come and go would pile up.
void add_mark(Marks& marks, const Mark& mark) {
  constexpr std::ptrdiff_t many = 16;
  const auto count = marks.end() - marks.begin();
  marks.add(mark.timeline, mark.epoch);
  if (count < many || marks.end() - marks.begin() == count) return;
  marks.refresh();
  marks.drop_finished();
}

}  // namespace

Mark mark_of(const Track& track) {
  if (track.timeline != nullptr) return {*track.timeline, (*track.timeline)->open_epoch()};
  const ActiveStream active = track.device.streams().activate_for_use(track.stream);
  return {active.timeline, active.mark()};
}

const Timeline* timeline_of(const Track& track) {
  return track.timeline != nullptr ? track.timeline->get()
                                   : track.device.streams().activate(track.stream).timeline.get();
}

void mark_or_wait(const Track& track, Marks& marks) noexcept {
  if (!attempt([&] { add_mark(marks, mark_of(track)); }))
    attempt([&] { track.driver().synchronize(track.stream.handle); });
}

void order_after(const Track& track, Marks& marks) {
  if (marks.empty()) return;
  const Timeline* own = timeline_of(track);
  for (const Mark& each : marks) {
    if (each.timeline.get() == own && !track.stream.is_unordered) continue;
    if (is_pending(each)) each.timeline->order_after(each.epoch, track.driver(), track.stream.handle);
  }
  marks.drop_finished();
}

void wait_on_host(const Marks& marks) {
  for (const Mark& each : marks) {
    if (is_pending(each)) each.timeline->wait(each.epoch);
  }
}

Track Carrier::on(DeviceCore& device, std::size_t bytes) {
  constexpr std::size_t least_overlapped_bytes = std::size_t{1} << 20U;
  // On an out-of-order queue a move would wait for all earlier work, which its user need not.
  const bool suits = caller_ != nullptr && &caller_->device == &device && !caller_->stream.is_unordered;
  if (suits && bytes < least_overlapped_bytes) return *caller_;
  auto known = std::ranges::find(streams_, &device, &decltype(streams_)::value_type::first);
  if (known == streams_.end()) known = streams_.emplace(known, &device, device.make_stream());
  return {device, known->second->ref(), nullptr, true};
}

}  // namespace plimsoll::detail

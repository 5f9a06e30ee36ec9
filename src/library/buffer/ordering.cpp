#include "library/buffer/ordering.hpp"

#include <algorithm>

#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

/// Returns false once the sync point has finished. Otherwise the point now has a fence.
bool is_pending(const SyncPoint& point) {
  if (point.is_finished()) return false;
  point.timeline->refresh(point.epoch);
  if (!point.is_fenced()) {
    if (!point.timeline->needs_device_wait(point.epoch)) {
      fail(ErrorCode::driver_failure,
           "the data's last use is on a stream that cannot be fenced: it captures a graph, or its driver "
           "failed");
    }
    point.timeline->wait(point.epoch);
  }
  return !point.is_finished();
}

/// Also forgets finished sync points once there are many, as streams that come and go would pile up.
void add_point(SyncPoints& points, const SyncPoint& point) {
  constexpr std::ptrdiff_t many = 16;
  const auto count = points.end() - points.begin();
  points.add(point.timeline, point.epoch);
  if (count < many || points.end() - points.begin() == count) return;
  points.refresh();
  points.drop_finished();
}

}  // namespace

SyncPoint sync_point_of(const DeviceStream& stream) {
  if (stream.timeline != nullptr) return {*stream.timeline, (*stream.timeline)->open_epoch()};
  const ActiveStream active = stream.device.streams().activate_for_use(stream.ref);
  return {active.timeline, active.stamp_now()};
}

const Timeline* timeline_of(const DeviceStream& stream) {
  return stream.timeline != nullptr ? stream.timeline->get()
                                    : stream.device.streams().activate(stream.ref).timeline.get();
}

void add_point_or_wait(const DeviceStream& stream, SyncPoints& points) noexcept {
  if (!attempt([&] { add_point(points, sync_point_of(stream)); }))
    attempt([&] { stream.driver().synchronize(stream.ref.handle); });
}

void order_after(const DeviceStream& stream, SyncPoints& points) {
  if (points.empty()) return;
  const Timeline* own = timeline_of(stream);
  for (const SyncPoint& each : points) {
    if (each.timeline.get() == own && !stream.ref.is_unordered) continue;
    if (is_pending(each)) each.timeline->order_after(each.epoch, stream.driver(), stream.ref.handle);
  }
  points.drop_finished();
}

void wait_on_host(const SyncPoints& points) {
  for (const SyncPoint& each : points) {
    if (is_pending(each)) each.timeline->wait(each.epoch);
  }
}

DeviceStream MoveStreams::on(DeviceCore& device, std::size_t bytes) {
  constexpr std::size_t least_overlapped_bytes = std::size_t{1} << 20U;
  // On an out-of-order queue a move would wait for all earlier work, which its user need not.
  const bool suits = caller_ != nullptr && &caller_->device == &device && !caller_->ref.is_unordered;
  if (suits && bytes < least_overlapped_bytes) return *caller_;
  auto known = std::ranges::find(streams_, &device, &decltype(streams_)::value_type::first);
  if (known == streams_.end()) known = streams_.emplace(known, &device, device.owned_streams().make());
  return {device, known->second->ref(), nullptr, true};
}

}  // namespace plimsoll::detail

#include "library/heap/stream_table.hpp"

#include <algorithm>

#include "library/driver/graphs.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

template <class Map>
void drop_expired(Map& map) {
  std::erase_if(map, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace

StreamTable::StreamTable(std::shared_ptr<Driver> driver)
    : driver_{std::move(driver)}, unknown_stream_{std::make_shared<Timeline>(driver_)} {}

std::shared_ptr<Timeline> StreamTable::timeline(std::uint64_t id, NativeStream handle) {
  const std::lock_guard lock{mutex_};
  if (const auto known = timelines_.find(id); known != timelines_.end()) {
    if (auto timeline = known->second.lock()) return timeline;
  }
  driver_->check_stream(handle);
  const bool is_legacy = driver_->capabilities().has_legacy_stream && handle == driver_->default_stream();
  auto timeline = add_timeline(id, is_legacy ? Timeline::Fencing::at_need : Timeline::Fencing::freely);
  last_seen_[handle] = {timeline};
  return timeline;
}

std::pair<StreamRef, std::shared_ptr<Timeline>> StreamTable::add_cache() {
  const std::lock_guard lock{mutex_};
  const std::uint64_t id = StreamRef::first_cache_id + cache_count_++;
  return {{.id = id}, add_timeline(id, Timeline::Fencing::never)};
}

std::shared_ptr<Timeline> StreamTable::add_timeline(std::uint64_t id, Timeline::Fencing fencing) {
  if (timelines_.size() >= sweep_at_) {
    drop_expired(timelines_);
    std::erase_if(last_seen_, [](const auto& entry) { return entry.second.timeline.expired(); });
    sweep_at_ = (2 * timelines_.size()) + 64;
  }
  auto timeline = std::make_shared<Timeline>(driver_, fencing);
  timelines_[id] = timeline;
  return timeline;
}

ActiveStream StreamTable::activate(const StreamRef& stream) {
  ActiveStream active{.handle = stream.handle, .id = stream.id, .has_owner = stream.id != 0};
  active.is_capturing = stream.can_capture && driver_->is_capturing(stream.handle);
  if (active.id == 0 && !active.is_capturing) active.id = driver_->stream_id(stream.handle);
  if (active.id != 0) active.timeline = timeline(active.id, stream.handle);
  if (active.is_capturing) join_capture(active);
  return active;
}

ActiveStream StreamTable::activate_for_use(StreamRef stream) {
  stream.id = stream.id_for_uses();
  ActiveStream active = activate(stream);
  if (active.timeline) return active;
  const auto fence = driver_->make_fence();
  fence->record(stream.handle);
  return single_point(fence);
}

void StreamTable::join_capture(ActiveStream& active) {
  const std::lock_guard lock{mutex_};
  const bool is_per_thread = driver_->kind_of(active.handle) == StreamKind::per_thread;
  LastSeen unshared;
  LastSeen& last_seen = is_per_thread ? unshared : last_seen_[active.handle];
  if (!active.timeline) {
    // A capturing stream cannot be asked for its id. If the handle's last stream is the same one, its next
    // fence covers the sync points that are made now. If that stream is dead, it never gets another, which is
    // safe.
    active.timeline = last_seen.timeline.lock();
    if (!active.timeline) active.timeline = unknown_stream_;
    active.timeline->refresh(active.timeline->latest_epoch());
  }
  if (const auto capture = driver_->graphs()->capture_of(active.handle)) {
    last_seen.capture_id = capture->id + 1;
    active.graph_pool = pool_of(capture->id, active.handle);
    active.branch = capture->branch;
  }
  active.capture_id = last_seen.capture_id;
}

std::shared_ptr<Timeline> StreamTable::pool_of(std::uint64_t capture_id, NativeStream handle) {
  if (const auto known = pools_[capture_id].lock()) return *known;
  drop_expired(pools_);

  const auto takes_part = [&](const auto& entry) {
    const auto& [attached, thread, pool] = entry.second;
    if (driver_->kind_of(attached) == StreamKind::per_thread && thread != std::this_thread::get_id())
      return false;
    const auto capture = driver_->graphs()->capture_of(attached);
    return capture && capture->id == capture_id;
  };
  const auto chosen = std::ranges::find_if(attachments_, takes_part);
  const auto pool = chosen != attachments_.end() ? chosen->second.pool : std::make_shared<Timeline>();
  pool->add_owner();
  ScopeExit undo{[&] { pool->remove_owner(); }};
  const auto entry = std::make_shared<std::shared_ptr<Timeline>>(pool);
  pools_[capture_id] = entry;
  driver_->graphs()->when_graph_ends(handle, [entry] { (*entry)->remove_owner(); });
  undo.dismiss();
  return *entry;
}

void StreamTable::attach(const void* key, NativeStream handle, std::shared_ptr<Timeline> pool) {
  const std::lock_guard lock{mutex_};
  attachments_[key] = {handle, std::this_thread::get_id(), std::move(pool)};
}

void StreamTable::detach(const void* key) noexcept {
  const std::lock_guard lock{mutex_};
  attachments_.erase(key);
}

std::size_t StreamTable::entry_count() const {
  const std::lock_guard lock{mutex_};
  return timelines_.size() + last_seen_.size() + pools_.size();
}

}  // namespace plimsoll::detail

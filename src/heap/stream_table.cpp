#include "heap/stream_table.hpp"

#include "base/scope_exit.hpp"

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
  if (timelines_.size() >= sweep_at_) {
    drop_expired(timelines_);
    sweep_at_ = (2 * timelines_.size()) + 64;
  }
  auto timeline = std::make_shared<Timeline>(driver_);
  timelines_[id] = timeline;
  return timeline;
}

ActiveStream StreamTable::activate(const StreamRef& stream) {
  ActiveStream active{.handle = stream.handle, .id = stream.id, .is_anchored = stream.id != 0};
  active.is_capturing = stream.can_capture && driver_->is_capturing(stream.handle);
  if (active.id == 0 && !active.is_capturing) active.id = driver_->stream_id(stream.handle);
  active.timeline = active.id != 0 ? timeline(active.id, stream.handle) : unknown_stream_;
  if (const auto capture = active.is_capturing ? driver_->capture_of(stream.handle) : std::nullopt) {
    active.graph_pool = pool_of(*capture, stream.handle);
    active.branch = capture->branch;
  }
  return active;
}

std::shared_ptr<Timeline> StreamTable::pool_of(const Capture& capture, NativeStream handle) {
  const std::lock_guard lock{mutex_};
  if (const auto known = pools_[capture.id].lock()) return *known;
  drop_expired(pools_);

  std::shared_ptr<Timeline> pool;
  if (const auto chosen = next_pools_.extract(handle)) pool = chosen.mapped().lock();
  if (!pool) pool = std::make_shared<Timeline>();
  pool->anchor();
  ScopeExit undo{[&] { pool->drop_anchor(); }};
  const auto entry = std::make_shared<std::shared_ptr<Timeline>>(pool);
  pools_[capture.id] = entry;
  driver_->when_graph_ends(handle, [entry] { (*entry)->drop_anchor(); });
  undo.dismiss();
  return pool;
}

void StreamTable::set_pool_for_next_capture(NativeStream handle, std::shared_ptr<Timeline> pool) {
  const std::lock_guard lock{mutex_};
  drop_expired(next_pools_);
  next_pools_[handle] = std::move(pool);
}

std::size_t StreamTable::entry_count() const {
  const std::lock_guard lock{mutex_};
  return timelines_.size() + pools_.size() + next_pools_.size();
}

}  // namespace plimsoll::detail

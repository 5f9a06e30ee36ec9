#include "library/heap/lane_set.hpp"

#include <algorithm>
#include <numeric>

namespace plimsoll::detail {
namespace {

constexpr unsigned comebacks_to_be_busy = 8;
constexpr std::chrono::milliseconds busy_for{200};
/// Rarer ones cost little. They are those of threads that take turns, as in each step of training.
constexpr std::chrono::milliseconds longest_between_comebacks{10};

void note_comeback(Activity& activity) {
  if (activity.comebacks >= comebacks_to_be_busy) return;
  const auto now = std::chrono::steady_clock::now();
  const bool is_soon = now - std::exchange(activity.came_back_at, now) < longest_between_comebacks;
  activity.comebacks = is_soon ? activity.comebacks + 1 : 1;
}

bool is_still_busy(Lane& lane) {
  Activity& activity = lane.activity;
  const auto now = std::chrono::steady_clock::now();
  const std::uint32_t operations = lane.operations.load(std::memory_order_relaxed);
  if (std::exchange(activity.seen_operations, operations) != operations) activity.seen_at = now;
  if (now - activity.seen_at < busy_for) return true;
  activity.comebacks = 0;
  return false;
}

}  // namespace

LaneSet::LaneSet() : active_{&storage_.emplace_back()}, last_owner_{&common()}, last_creditor_{&common()} {
  for (auto& hint : hints_) hint = &common();
}

Lane& LaneSet::lane_for(const ActiveStream& stream) {
  const auto& timeline = stream.is_capturing ? stream.graph_pool : stream.timeline;
  auto found = std::ranges::find_if(
      active_, [&](const Lane* lane) { return lane->timeline == timeline && lane->branch == stream.branch; });
  if (found == active_.end()) {
    if (!stream.is_capturing && !stream.is_anchored) timeline->prepare_for_raw_use();
    if (spare_.empty()) spare_.push_back(&storage_.emplace_back());
    found = active_.insert(active_.end(), spare_.back());
    spare_.pop_back();
    Lane& lane = **found;
    const std::lock_guard lock{lane.lock};
    lane.stream_id = stream.is_capturing ? 0 : stream.id;
    lane.timeline = timeline;
    lane.branch = stream.branch;
  }
  if (!stream.is_capturing && &hint(stream.id) != *found) hints_[stream.id % hints_.size()] = *found;
  return **found;
}

void LaneSet::recycle(Lane& lane) {
  spare_.push_back(&lane);
  std::erase(active_, &lane);
  last_creditor_ = &common();
  common().credit_bytes += std::exchange(lane.credit_bytes, 0);
  lane.stream_id = 0;
  lane.timeline = nullptr;
  lane.newest_stamp = 0;
  lane.has_lent = false;
  lane.activity = {.swept_operations = lane.operations};
  lane.predictor = {};
}

Lane* LaneSet::owner_of(Address address) {
  const auto owns = [&](Lane* lane) {
    const std::lock_guard lock{lane->lock};
    return lane->blocks.find(address) != nullptr;
  };
  if (owns(last_owner_)) return last_owner_;
  const auto found = std::ranges::find_if(active_, owns);
  return found == active_.end() ? nullptr : last_owner_ = *found;
}

void LaneSet::observe(Lane& visitor) {
  const auto thread = std::this_thread::get_id();
  visitor.activity.thread = thread;
  if (std::exchange(visitor.activity.was_robbed, false)) note_comeback(visitor.activity);
  any_is_busy_ = false;
  for (Lane* lane : active_) {
    Activity& activity = lane->activity;
    activity.is_busy =
        activity.comebacks >= comebacks_to_be_busy && activity.thread != thread && is_still_busy(*lane);
    any_is_busy_ = any_is_busy_ || activity.is_busy;
  }
}

bool LaneSet::extend_credit(Lane& lane, bool are_all_locked) {
  const auto suffices_after = [&](Lane* other) {
    if (other != &lane && !other->activity.is_busy) {
      std::unique_lock lock{other->lock, std::defer_lock};
      if (!are_all_locked) lock.lock();
      const std::size_t unused = excess(other->credit_bytes, other->live_bytes);
      if (unused != 0) note_taken_from(*other);
      other->credit_bytes -= unused;
      lane.credit_bytes += unused;
    }
    return lane.credit_bytes >= lane.live_bytes;
  };
  if (lane.credit_bytes >= lane.live_bytes || suffices_after(std::exchange(last_creditor_, &lane)) ||
      std::ranges::any_of(active_, suffices_after)) {
    return false;
  }
  peak_live_bytes_ += lane.live_bytes - lane.credit_bytes;
  lane.credit_bytes = lane.live_bytes;
  return true;
}

void LaneSet::reset_peak() {
  for (Lane* lane : active_) {
    lane->credit_bytes = lane->live_bytes;
    lane->activity.comebacks = 0;
  }
  peak_live_bytes_ = live_bytes();
}

std::size_t LaneSet::live_bytes() const noexcept {
  return std::transform_reduce(active_.begin(), active_.end(), std::size_t{0}, std::plus{},
                               [](const Lane* lane) { return lane->live_bytes; });
}

std::size_t LaneSet::demand_bytes() const noexcept {
  return std::transform_reduce(
      active_.begin(), active_.end(), std::size_t{0}, std::plus{},
      [](const Lane* lane) { return lane->activity.is_busy ? lane->credit_bytes : lane->live_bytes; });
}

std::size_t LaneSet::metadata_bytes() const noexcept {
  return std::transform_reduce(
      storage_.begin(), storage_.end(), sizeof(*this), std::plus{}, [](const Lane& lane) {
        return sizeof(lane) + lane.nodes.bytes() + lane.blocks.bytes() + lane.ranges.small.span_bytes() +
               lane.ranges.large.span_bytes() + (lane.extras.size() * sizeof(Extras));
      });
}

}  // namespace plimsoll::detail

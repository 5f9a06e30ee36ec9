#include "library/heap/subheap_set.hpp"

#include <algorithm>
#include <numeric>

namespace plimsoll::detail {
namespace {

constexpr unsigned returns_to_be_busy = 8;
constexpr std::chrono::milliseconds busy_for{200};
/// Returns to the slow path that are rarer than this cost little. They are those of threads that take turns,
/// as in each step of training.
constexpr std::chrono::milliseconds longest_between_returns{10};

void note_return(Activity& activity) {
  if (activity.returns >= returns_to_be_busy) return;
  const auto now = std::chrono::steady_clock::now();
  const bool is_soon = now - std::exchange(activity.returned_at, now) < longest_between_returns;
  activity.returns = is_soon ? activity.returns + 1 : 1;
}

bool is_still_busy(Subheap& subheap) {
  Activity& activity = subheap.activity;
  const auto now = std::chrono::steady_clock::now();
  const std::uint32_t operations = subheap.operations.load(std::memory_order_relaxed);
  if (std::exchange(activity.seen_operations, operations) != operations) activity.seen_at = now;
  if (now - activity.seen_at < busy_for) return true;
  activity.returns = 0;
  return false;
}

}  // namespace

SubheapSet::SubheapSet()
    : active_{&storage_.emplace_back()}, last_owner_{&common()}, last_extended_{&common()} {
  for (auto& hint : hints_) hint = &common();
}

Subheap& SubheapSet::subheap_for(const ActiveStream& stream) {
  const auto& timeline = stream.is_capturing ? stream.graph_pool : stream.timeline;
  auto found = std::ranges::find_if(active_, [&](const Subheap* subheap) {
    return subheap->timeline == timeline && subheap->branch == stream.branch;
  });
  if (found == active_.end()) {
    if (!stream.is_capturing && !stream.has_owner) timeline->prepare_for_raw_use();
    if (spare_.empty()) spare_.push_back(&storage_.emplace_back());
    found = active_.insert(active_.end(), spare_.back());
    spare_.pop_back();
    Subheap& subheap = **found;
    const std::lock_guard lock{subheap.lock};
    subheap.stream_id = stream.is_capturing ? 0 : stream.id;
    subheap.timeline = timeline;
    subheap.branch = stream.branch;
  }
  if (!stream.is_capturing && &hint(stream.id) != *found) hints_[stream.id % hints_.size()] = *found;
  return **found;
}

void SubheapSet::recycle(Subheap& subheap) {
  spare_.push_back(&subheap);
  std::erase(active_, &subheap);
  last_extended_ = &common();
  common().peak_share_bytes += std::exchange(subheap.peak_share_bytes, 0);
  subheap.stream_id = 0;
  subheap.timeline = nullptr;
  subheap.newest_stamp = 0;
  subheap.has_lent = subheap.frees_for_others = false;
  subheap.activity = {.swept_operations = subheap.operations};
  subheap.predictor.forget();
}

Subheap* SubheapSet::owner_of(Address address) {
  const auto owns = [&](Subheap* subheap) {
    const std::lock_guard lock{subheap->lock};
    return subheap->blocks.find(address) != nullptr;
  };
  if (owns(last_owner_)) return last_owner_;
  const auto found = std::ranges::find_if(active_, owns);
  return found == active_.end() ? nullptr : last_owner_ = *found;
}

void SubheapSet::observe(Subheap& requester) {
  const auto thread = std::this_thread::get_id();
  requester.activity.thread = thread;
  if (std::exchange(requester.activity.lost_memory, false)) note_return(requester.activity);
  any_is_busy_ = false;
  for (Subheap* subheap : active_) {
    Activity& activity = subheap->activity;
    activity.is_busy =
        activity.returns >= returns_to_be_busy && activity.thread != thread && is_still_busy(*subheap);
    any_is_busy_ = any_is_busy_ || activity.is_busy;
  }
}

bool SubheapSet::extend_peak_share(Subheap& subheap, bool are_all_locked) {
  const auto suffices_after = [&](Subheap* other) {
    if (other != &subheap && !other->activity.is_busy) {
      std::unique_lock lock{other->lock, std::defer_lock};
      if (!are_all_locked) lock.lock();
      const std::size_t unused = excess(other->peak_share_bytes, other->live_bytes);
      // To take all would soon bring the other here.
      const std::size_t taken = std::clamp(subheap.live_bytes - subheap.peak_share_bytes, unused / 2, unused);
      if (taken != 0) note_taken_from(*other);
      other->peak_share_bytes -= taken;
      subheap.peak_share_bytes += taken;
    }
    return subheap.peak_share_bytes >= subheap.live_bytes;
  };
  if (subheap.peak_share_bytes >= subheap.live_bytes ||
      suffices_after(std::exchange(last_extended_, &subheap)) ||
      std::ranges::any_of(active_, suffices_after)) {
    return false;
  }
  peak_live_bytes_ += subheap.live_bytes - subheap.peak_share_bytes;
  subheap.peak_share_bytes = subheap.live_bytes;
  return true;
}

void SubheapSet::reset_peak() {
  for (Subheap* subheap : active_) {
    subheap->peak_share_bytes = subheap->live_bytes;
    subheap->activity.returns = 0;
  }
  peak_live_bytes_ = live_bytes() + sleeping_bytes_;
}

std::size_t SubheapSet::live_bytes() const noexcept {
  return std::transform_reduce(active_.begin(), active_.end(), std::size_t{0}, std::plus{},
                               [](const Subheap* subheap) { return subheap->live_bytes; }) -
         sleeping_bytes_;
}

std::size_t SubheapSet::demand_bytes() const noexcept {
  return std::transform_reduce(active_.begin(), active_.end(), std::size_t{0}, std::plus{},
                               [](const Subheap* subheap) {
                                 return subheap->activity.is_busy ? subheap->peak_share_bytes
                                                                  : subheap->live_bytes;
                               }) -
         sleeping_bytes_;
}

std::size_t SubheapSet::metadata_bytes() const noexcept {
  return std::transform_reduce(
      storage_.begin(), storage_.end(), sizeof(*this), std::plus{}, [](const Subheap& subheap) {
        std::size_t bytes = sizeof(subheap) + subheap.nodes.bytes() + subheap.blocks.bytes() +
                            subheap.predictor.bytes() + (subheap.extras.size() * sizeof(Extras)) +
                            (subheap.by_label.size() * sizeof(LabelCount));
        for (const RangeIndex& ranges : subheap.ranges.all) bytes += ranges.metadata_bytes();
        return bytes;
      });
}

}  // namespace plimsoll::detail

#include "command/report/live_items.hpp"

namespace plimsoll::detail::report {
namespace {

std::uint64_t holder_key(const SiteKey& origin, std::uint64_t object) noexcept {
  return key_of_numbers({origin.stack, origin.label, origin.bytes, object});
}

}  // namespace

double Pending::climbing_share() const {
  if (climb.empty()) return 0;
  const auto first_at = [&](std::uint64_t height) {
    return *std::ranges::find_if(climb, [&](const auto& step) { return step.first >= height; });
  };
  // The last tenth is left out, as a level that wavers reaches it by chance, and late.
  const std::uint64_t top = climb.back().first;
  const auto [low, low_releases] = first_at(top / 2);
  const auto [high, high_releases] = first_at(top - (top / 10));
  return ratio(high_releases - low_releases, high - low) * ratio(top, releases);
}

void LiveItems::prefetch_holder(const SiteKey& origin) const noexcept {
  if (const std::uint32_t* index = holder_indices_.find(holder_key(origin, 0)))
    prefetch_object(holders_[*index]);
}

std::uint32_t LiveItems::holder_for(const SiteKey& origin, std::uint64_t object) {
  std::uint64_t key = holder_key(origin, object);
  for (;; key += 2) {
    const std::uint32_t* index = holder_indices_.find(key);
    if (index == nullptr) break;
    if (holders_[*index].origin == origin && holders_[*index].object == object) return *index;
  }
  if (!quotas_.sites.take()) return other_holder;
  const auto index = static_cast<std::uint32_t>(holders_.size());
  holders_.push_back({.origin = origin,
                      .object = object,
                      .callers = stacks_.callers(origin.stack),
                      .first_ns = activity_.clock.time_ns});
  holder_indices_.insert(key, index);
  return index;
}

std::uint32_t LiveItems::add(std::uint64_t key, Item item, const SiteKey& origin, std::uint64_t object) {
  item.holder = holder_for(origin, object);
  Holder& holder = holders_[item.holder];
  if (item.is_resident()) {
    prepare_to_change_resident(holder);
    holder.resident.add(item.bytes);
  }
  // What cannot be followed to its free must not look like a leak.
  if (!quotas_.blocks.take()) return item.holder;
  items_.insert(key, item);
  own(holder, item.bytes);
  if (holder.origin.bytes != 0) own(holders_[nameless_holder], item.bytes);
  return item.holder;
}

void LiveItems::own(Holder& holder, std::uint64_t bytes) {
  holder.owned_at_last_work.before_change(activity_.serial, holder.owned);
  if (holder.most_owned.count == 0) holder.first_bytes = bytes;
  holder.has_one_size = holder.has_one_size && bytes == holder.first_bytes;
  if (holder.owned.count == holder.most_owned.count) {
    holder.growth.add(activity_.clock, holder.owned);
    holder.loop_stack = activity_.last_kernel_stack;
    holder.torn_down = {};
  }
  holder.owned.add(bytes);
  raise_to(holder.most_owned.count, holder.owned.count);
  raise_to(holder.most_owned.bytes, holder.owned.bytes);
}

void LiveItems::disown(const Item& item) {
  const auto take_from = [&](Holder& holder) {
    holder.owned_at_last_work.before_change(activity_.serial, holder.owned);
    holder.owned.remove(item.bytes);
    if (activity_.is_tearing_down) holder.torn_down.add(item.bytes);
  };
  take_from(holders_[item.holder]);
  if (holders_[item.holder].origin.bytes != 0) take_from(holders_[nameless_holder]);
}

void LiveItems::release(std::uint64_t key) {
  Item* item = find(key);
  if (item == nullptr || item->is_released) return;
  item->is_released = true;
  disown(*item);
  Holder& holder = holders_[item->holder];
  raise_to(holder.most_pending, ++holder.pending);
  ++pending_.releases;
  pending_.now.add(item->bytes);
  raise_to(pending_.peak.count, pending_.now.count);
  raise_to(pending_.peak.bytes, pending_.now.bytes);
  const std::uint64_t top = pending_.climb.empty() ? 0 : pending_.climb.back().first;
  if (pending_.now.count > top + (top / 32))
    pending_.climb.emplace_back(pending_.now.count, pending_.releases);
}

std::optional<LiveItems::Item> LiveItems::remove(std::uint64_t key) {
  const Item* found = items_.find(key);
  if (found == nullptr) return std::nullopt;
  const Item item = *found;
  items_.erase(key);
  quotas_.blocks.give_back();
  Holder& holder = holders_[item.holder];
  if (item.is_released) {
    --holder.pending;
    pending_.now.remove(item.bytes);
  } else {
    disown(item);
    ++pending_.releases;
  }
  if (item.is_resident()) {
    prepare_to_change_resident(holder);
    holder.resident.remove(item.bytes);
  }
  using enum Event::Source;
  if (item.source != heap && item.source != pooled) {
    holder.returned.add(item.bytes);
    holder.last_return_ns = activity_.clock.time_ns;
  }
  return item;
}

void LiveItems::prepare_to_change_resident(Holder& holder) const {
  for (std::size_t index = 0; index < moments_.size(); ++index) {
    holder.resident_at.at(index).before_change(moments_.at(index), holder.resident);
  }
}

Amount LiveItems::resident_at(const Holder& holder, Moment moment) const {
  const auto index = static_cast<std::size_t>(moment);
  return holder.resident_at.at(index).at(moments_.at(index), holder.resident);
}

}  // namespace plimsoll::detail::report

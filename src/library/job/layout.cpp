#include "library/job/layout.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <plimsoll/planner.hpp>

#include "library/job/placed_items.hpp"
#include "library/math/shapes.hpp"

// The planner knows one line of time. On several streams an item is therefore shown to it as live until
// every stream has caught up with its last use. That is safe, and close where the streams often meet. Where
// they run apart it would forbid all reuse, so first fits on the true order compete with it.

namespace plimsoll::detail::job {
namespace {

using Indices = std::vector<std::size_t>;

/// The moment of the order of declaration at which most bytes of `candidates` are live.
Moment fullest_moment(std::span<const Item> items, const Indices& candidates) {
  std::vector<std::pair<std::uint64_t, std::int64_t>> changes;
  for (const std::size_t index : candidates) {
    const Lifetime& life = *items[index].lifetime;
    const auto bytes = static_cast<std::int64_t>(items[index].bytes);
    changes.emplace_back(life.first, bytes);
    changes.emplace_back(std::uint64_t{life.last} + 1, -bytes);
    if (life.first != 0 && life.last == never) changes.insert(changes.end(), {{0, bytes}, {1, -bytes}});
  }
  std::ranges::sort(changes);
  std::int64_t bytes = 0;
  std::int64_t most_bytes = 0;
  Moment fullest = 0;
  for (const auto& [moment, change] : changes) {
    bytes += change;
    if (bytes <= most_bytes) continue;
    most_bytes = bytes;
    fullest = static_cast<Moment>(moment);
  }
  return fullest;
}

bool is_live_at(const Lifetime& life, Moment moment) {
  return moment == 0 ? life.is_there_between_runs() : life.first <= moment && moment <= life.last;
}

/// Adds the candidates that can be live beside the members and each other, a fullest moment at a time.
Indices joined_by(Indices members, std::span<const Item> items, Indices candidates) {
  for (std::size_t compared = 0;;) {
    std::vector<const Lifetime*> lifetimes;
    for (; compared < members.size(); ++compared) lifetimes.push_back(items[members[compared]].lifetime);
    const LifetimeTree newcomers{std::move(lifetimes)};
    std::erase_if(candidates,
                  [&](std::size_t index) { return !newcomers.meets_all(*items[index].lifetime); });
    if (candidates.empty()) return members;
    const Moment moment = fullest_moment(items, candidates);
    const auto live = std::ranges::stable_partition(
        candidates, [&](std::size_t index) { return !is_live_at(*items[index].lifetime, moment); });
    members.insert(members.end(), live.begin(), live.end());
    candidates.erase(live.begin(), live.end());
  }
}

std::size_t bytes_in(const Indices& members, std::span<const Item> items) {
  std::size_t bytes = 0;
  for (const std::size_t index : members) bytes += items[index].bytes;
  return bytes;
}

/// With the items of one stream together, each stream gets a band of its own.
std::size_t band_of(const Lifetime& life) {
  return life.starts.size() == 1 && !life.is_there_between_runs() ? life.starts[0].stream + 1 : 0;
}

template <class Key>
std::vector<Item> first_fits(std::vector<Item> items, Key key) {
  Indices order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return key(items[index]); });
  std::vector<const Lifetime*> lifetimes(items.size());
  std::ranges::transform(items, lifetimes.begin(), &Item::lifetime);
  PlacedItems placed_items{lifetimes};
  for (const std::size_t index : order) items[index].offset = placed_items.place(index, items[index].bytes);
  return items;
}

/// Gives each item the offset that it would have if its band were alone in the arena, and had one stream.
std::vector<Item> planned_by_band(std::vector<Item> items, std::uint64_t work_limit) {
  std::map<std::size_t, std::vector<Item*>> bands;
  for (Item& item : items) bands[band_of(*item.lifetime)].push_back(&item);
  for (const auto& [band, members] : bands) {
    std::vector<PlanBuffer> buffers;
    buffers.reserve(members.size());
    for (const Item* item : members) {
      const Lifetime& life = *item->lifetime;
      buffers.push_back({{life.first, std::int64_t{life.last} + 1}, item->bytes, workspace_alignment});
    }
    const plimsoll::Plan plan = make_plan(buffers, {.work_limit = 1 + (work_limit / bands.size())});
    for (std::size_t index = 0; index < members.size(); ++index) members[index]->offset = plan.offsets[index];
  }
  return items;
}

std::vector<PlanBuffer> on_one_line(std::span<const Item> items) {
  std::vector<PlanBuffer> buffers;
  buffers.reserve(items.size());
  for (const Item& item : items) {
    const Lifetime& life = *item.lifetime;
    PlanBuffer& buffer =
        buffers.emplace_back(PlanBuffer{{life.first, life.release}, item.bytes, workspace_alignment});
    if (life.last != never) continue;
    buffer.lifetime.lower = 0;
    if (life.first > 1) buffer.gaps = {{1, life.first}};
  }
  return buffers;
}

/// For items that have bytes and are not permanent.
void pack_temporaries(std::vector<Item>& items, std::size_t room_bytes, std::uint64_t work_limit) {
  const std::size_t least_bytes = find_peak(items).bytes;
  std::size_t best_bytes = SIZE_MAX;
  const auto consider = [&](std::vector<Item> other) {
    if (top_of(other) >= best_bytes) return;
    best_bytes = top_of(other);
    items = std::move(other);
  };
  const auto is_exact = [](const Item& t) {
    return t.lifetime->last == never || t.lifetime->release == t.lifetime->last + 1;
  };
  if (!std::ranges::all_of(items, is_exact)) {
    consider(first_fits(items, [](const Item& t) { return ~t.bytes; }));
    if (best_bytes == least_bytes) return;
    consider(first_fits(planned_by_band(items, work_limit),
                        [](const Item& t) { return std::pair{band_of(*t.lifetime), t.offset}; }));
    if (best_bytes == least_bytes) return;
  }

  const std::vector<PlanBuffer> buffers = on_one_line(items);
  const auto search = [&](std::optional<std::size_t> capacity_bytes) {
    const plimsoll::Plan plan = make_plan(
        buffers, {.capacity_bytes = capacity_bytes,
                  .work_limit = work_limit,
                  .progress = [&](const PlanProgress& now) { return now.lower_bound_bytes < best_bytes; }});
    std::vector<Item> planned = items;
    for (std::size_t index = 0; index < planned.size(); ++index) planned[index].offset = plan.offsets[index];
    consider(std::move(planned));
    return plan.lower_bound_bytes;
  };
  // The same search comes first with or without a limit, so a job always meets the total that it has told.
  if (search(std::nullopt) <= room_bytes && best_bytes > room_bytes) search(room_bytes);
}

}  // namespace

std::size_t top_of(std::span<const Item> items) noexcept {
  std::size_t top = 0;
  for (const Item& item : items) {
    if (item.bytes != 0) top = std::max(top, item.offset + item.bytes);
  }
  return top;
}

Peak find_peak(std::span<const Item> items) {
  Indices permanent;
  Indices temporaries;
  std::map<std::size_t, Indices> by_stream;
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Lifetime& life = *items[index].lifetime;
    if (items[index].bytes == 0) continue;
    (life.is_permanent() ? permanent : temporaries).push_back(index);
    if (!life.starts.empty()) by_stream[life.starts[0].stream].push_back(index);
  }
  Indices members = joined_by({}, items, temporaries);

  // Streams need not keep in step, so each in turn moves to its own fullest moment.
  constexpr int most_rounds = 3;
  bool has_risen = by_stream.size() > 1;
  for (int round = 0; round < most_rounds && std::exchange(has_risen, false); ++round) {
    for (const auto& entry : by_stream) {
      const Indices& own = entry.second;
      Indices others = members;
      std::erase_if(others, [&](std::size_t index) { return std::ranges::binary_search(own, index); });
      Indices moved = joined_by(std::move(others), items, own);
      if (bytes_in(moved, items) <= bytes_in(members, items)) continue;
      members = std::move(moved);
      has_risen = true;
    }
  }
  members.insert(members.end(), permanent.begin(), permanent.end());
  return {members, bytes_in(members, items)};
}

void lay_out(std::span<Item> items, std::size_t room_bytes, std::uint64_t work_limit) {
  const auto is_temporary = [](const Item& t) { return t.bytes != 0 && !t.lifetime->is_permanent(); };
  std::size_t base = 0;
  std::vector<Item> temporaries;
  for (Item& item : items) {
    if (is_temporary(item)) {
      temporaries.push_back(item);
    } else {
      item.offset = base;
      base += item.bytes;
    }
  }
  if (!temporaries.empty())
    pack_temporaries(temporaries, room_bytes - std::min(base, room_bytes), work_limit);
  auto next = temporaries.begin();
  for (Item& item : items) {
    if (is_temporary(item)) item.offset = base + (next++)->offset;
  }
}

}  // namespace plimsoll::detail::job

#include "library/job/layout.hpp"

#include <algorithm>
#include <map>
#include <plimsoll/planner.hpp>

#include "library/math/shapes.hpp"

// The planner knows one line of time. On several streams a tenant is therefore shown to it as live until
// every stream has caught up with its last use. That is safe, and close where the streams often meet. Where
// they run apart it would forbid all reuse, so first fits on the true order compete with it.

namespace plimsoll::detail::job {
namespace {

using Indices = std::vector<std::size_t>;

/// The moment of the order of declaration at which most bytes of `candidates` are live.
Moment fullest_moment(std::span<const Tenant> tenants, const Indices& candidates) {
  std::vector<std::pair<std::uint64_t, std::int64_t>> changes;
  for (const std::size_t index : candidates) {
    const Lifetime& life = *tenants[index].lifetime;
    const auto bytes = static_cast<std::int64_t>(tenants[index].bytes);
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
Indices joined_by(Indices members, std::span<const Tenant> tenants, Indices candidates) {
  for (std::size_t compared = 0;;) {
    const auto newcomers = std::span{members}.subspan(std::exchange(compared, members.size()));
    std::erase_if(candidates, [&](std::size_t index) {
      return !std::ranges::all_of(newcomers, [&](std::size_t member) {
        return tenants[index].lifetime->meets(*tenants[member].lifetime);
      });
    });
    if (candidates.empty()) return members;
    const Moment moment = fullest_moment(tenants, candidates);
    const auto live = std::ranges::stable_partition(
        candidates, [&](std::size_t index) { return !is_live_at(*tenants[index].lifetime, moment); });
    members.insert(members.end(), live.begin(), live.end());
    candidates.erase(live.begin(), live.end());
  }
}

std::size_t bytes_in(const Indices& members, std::span<const Tenant> tenants) {
  std::size_t bytes = 0;
  for (const std::size_t index : members) bytes += tenants[index].bytes;
  return bytes;
}

/// With the tenants of one stream together, each stream gets a band of its own.
std::size_t band_of(const Lifetime& life) {
  return life.starts.size() == 1 && !life.is_there_between_runs() ? life.starts[0].stream + 1 : 0;
}

template <class Key>
std::vector<Tenant> first_fits(std::vector<Tenant> tenants, Key key) {
  std::vector<Tenant*> order;
  order.reserve(tenants.size());
  for (Tenant& tenant : tenants) order.push_back(&tenant);
  std::ranges::stable_sort(order, {}, [&](const Tenant* tenant) { return key(*tenant); });
  Floor floor;
  for (Tenant* tenant : order) floor.place(*tenant);
  return tenants;
}

/// Gives each tenant the offset that it would have if its band were alone in the arena, and had one stream.
std::vector<Tenant> planned_by_band(std::vector<Tenant> tenants, std::uint64_t work_limit) {
  std::map<std::size_t, std::vector<Tenant*>> bands;
  for (Tenant& tenant : tenants) bands[band_of(*tenant.lifetime)].push_back(&tenant);
  for (const auto& [band, members] : bands) {
    std::vector<PlanBuffer> buffers;
    buffers.reserve(members.size());
    for (const Tenant* tenant : members) {
      const Lifetime& life = *tenant->lifetime;
      buffers.push_back({{life.first, std::int64_t{life.last} + 1}, tenant->bytes, workspace_alignment});
    }
    const plimsoll::Plan plan = make_plan(buffers, {.work_limit = 1 + (work_limit / bands.size())});
    for (std::size_t index = 0; index < members.size(); ++index) members[index]->offset = plan.offsets[index];
  }
  return tenants;
}

std::vector<PlanBuffer> on_one_line(std::span<const Tenant> tenants) {
  std::vector<PlanBuffer> buffers;
  buffers.reserve(tenants.size());
  for (const Tenant& tenant : tenants) {
    const Lifetime& life = *tenant.lifetime;
    PlanBuffer& buffer =
        buffers.emplace_back(PlanBuffer{{life.first, life.release}, tenant.bytes, workspace_alignment});
    if (life.last != never) continue;
    buffer.lifetime.lower = 0;
    if (life.first > 1) buffer.gaps = {{1, life.first}};
  }
  return buffers;
}

/// For tenants that have bytes and are not permanent.
void pack_passing(std::vector<Tenant>& tenants, std::size_t room_bytes, std::uint64_t work_limit) {
  const std::size_t least_bytes = find_peak(tenants).bytes;
  std::size_t best_bytes = SIZE_MAX;
  const auto consider = [&](std::vector<Tenant> other) {
    if (top_of(other) >= best_bytes) return;
    best_bytes = top_of(other);
    tenants = std::move(other);
  };
  const auto is_exact = [](const Tenant& t) {
    return t.lifetime->last == never || t.lifetime->release == t.lifetime->last + 1;
  };
  if (!std::ranges::all_of(tenants, is_exact)) {
    consider(first_fits(tenants, [](const Tenant& t) { return ~t.bytes; }));
    if (best_bytes == least_bytes) return;
    consider(first_fits(planned_by_band(tenants, work_limit),
                        [](const Tenant& t) { return std::pair{band_of(*t.lifetime), t.offset}; }));
    if (best_bytes == least_bytes) return;
  }

  const std::vector<PlanBuffer> buffers = on_one_line(tenants);
  const auto search = [&](std::optional<std::size_t> capacity_bytes) {
    const plimsoll::Plan plan = make_plan(
        buffers, {.capacity_bytes = capacity_bytes,
                  .work_limit = work_limit,
                  .progress = [&](const PlanProgress& now) { return now.lower_bound_bytes < best_bytes; }});
    std::vector<Tenant> planned = tenants;
    for (std::size_t index = 0; index < planned.size(); ++index) planned[index].offset = plan.offsets[index];
    consider(std::move(planned));
    return plan.lower_bound_bytes;
  };
  // The same search comes first with or without a limit, so a job always meets the total that it has told.
  if (search(std::nullopt) <= room_bytes && best_bytes > room_bytes) search(room_bytes);
}

}  // namespace

std::size_t top_of(std::span<const Tenant> tenants) noexcept {
  std::size_t top = 0;
  for (const Tenant& tenant : tenants) {
    if (tenant.bytes != 0) top = std::max(top, tenant.offset + tenant.bytes);
  }
  return top;
}

Peak find_peak(std::span<const Tenant> tenants) {
  Indices permanent;
  Indices passing;
  std::map<std::size_t, Indices> by_stream;
  for (std::size_t index = 0; index < tenants.size(); ++index) {
    const Lifetime& life = *tenants[index].lifetime;
    if (tenants[index].bytes == 0) continue;
    (life.is_permanent() ? permanent : passing).push_back(index);
    if (!life.starts.empty()) by_stream[life.starts[0].stream].push_back(index);
  }
  Indices members = joined_by({}, tenants, passing);

  // Streams need not keep in step, so each in turn moves to its own fullest moment.
  constexpr int most_rounds = 3;
  bool has_risen = by_stream.size() > 1;
  for (int round = 0; round < most_rounds && std::exchange(has_risen, false); ++round) {
    for (const auto& entry : by_stream) {
      const Indices& own = entry.second;
      Indices others = members;
      std::erase_if(others, [&](std::size_t index) { return std::ranges::binary_search(own, index); });
      Indices moved = joined_by(std::move(others), tenants, own);
      if (bytes_in(moved, tenants) <= bytes_in(members, tenants)) continue;
      members = std::move(moved);
      has_risen = true;
    }
  }
  members.insert(members.end(), permanent.begin(), permanent.end());
  return {members, bytes_in(members, tenants)};
}

void lay_out(std::span<Tenant> tenants, std::size_t room_bytes, std::uint64_t work_limit) {
  const auto is_passing = [](const Tenant& t) { return t.bytes != 0 && !t.lifetime->is_permanent(); };
  std::size_t base = 0;
  std::vector<Tenant> passing;
  for (Tenant& tenant : tenants) {
    if (is_passing(tenant)) {
      passing.push_back(tenant);
    } else {
      tenant.offset = base;
      base += tenant.bytes;
    }
  }
  if (!passing.empty()) pack_passing(passing, room_bytes - std::min(base, room_bytes), work_limit);
  auto next = passing.begin();
  for (Tenant& tenant : tenants) {
    if (is_passing(tenant)) tenant.offset = base + (next++)->offset;
  }
}

Floor::Plot::Plot(const Tenant& placed) noexcept
    : offset{placed.offset},
      end{placed.offset + placed.bytes},
      tenant{&placed},
      lifetime{placed.lifetime},
      first{lifetime->is_there_between_runs() ? 0 : lifetime->first},
      release{lifetime->release} {}

Floor::Floor(std::span<const Tenant> placed) {
  for (const Tenant& tenant : placed) {
    if (tenant.bytes != 0) plots_.emplace_back(tenant);
  }
  std::ranges::stable_sort(plots_, {}, &Plot::offset);
}

void Floor::place(Tenant& tenant) {
  const Plot own{tenant};
  std::size_t offset = 0;
  for (const Plot& plot : plots_) {
    if (plot.offset >= offset + tenant.bytes) break;
    if (plot.end <= offset || plot.release <= own.first || own.release <= plot.first) continue;
    if (tenant.lifetime->meets(*plot.lifetime)) offset = plot.end;
  }
  tenant.offset = offset;
  add(tenant);
}

void Floor::add(const Tenant& tenant) {
  if (tenant.bytes == 0) return;
  plots_.insert(std::ranges::upper_bound(plots_, tenant.offset, {}, &Plot::offset), Plot{tenant});
}

void Floor::remove(const Tenant& tenant) {
  if (tenant.bytes == 0) return;
  const auto first = std::ranges::lower_bound(plots_, tenant.offset, {}, &Plot::offset);
  plots_.erase(std::ranges::find(first, plots_.end(), &tenant, &Plot::tenant));
}

}  // namespace plimsoll::detail::job

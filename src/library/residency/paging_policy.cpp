#include "library/residency/paging_policy.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace plimsoll::detail {
namespace {

// Costs are in the units of InPlaceCosts. A page that is loaded and evicted again crosses the link twice.
constexpr float round_trip_cost = 2;
// A swap also makes the other page's next use cost something.
constexpr float swap_cost = 3;

/// Where nothing can be predicted, the resident set changes only for a difference in heat that chance cannot
/// explain. To keep the most recent pages would move everything in each pass over the data.
constexpr float heat_of_chance = 12;

/// A gate stops the device for a moment however little it moves, so each moves about this much. In a steady
/// cycle a guess is seldom wrong, and one gate moves all that is due.
constexpr std::size_t largest_batch_bytes = std::size_t{256} << 20U;

/// Returns the vacant pages that followed `last` when it was needed before.
PageList successors_of(const MovablePage& last, const PageList& known, std::size_t count) {
  PageList found;
  std::unordered_set<const MovablePage*> seen{known.begin(), known.end()};
  auto page = last.successor.lock();
  for (std::size_t steps = 0; page && found.size() < count && steps < 4 * count; ++steps) {
    if (seen.insert(page.get()).second && page->memory == nullptr && page->parts.empty() &&
        !page->places.empty())
      found.push_back(page.get());
    page = page->successor.lock();
  }
  return found;
}

}  // namespace

std::size_t total_bytes_of(const PageList& pages) noexcept {
  return std::accumulate(pages.begin(), pages.end(), std::size_t{0},
                         [](std::size_t sum, const MovablePage* page) { return sum + page->bytes; });
}

bool PagingPolicy::is_pinned(const MovablePage& page) noexcept {
  return std::ranges::any_of(page.parts, &BlockPart::is_pinned) || (page.is_on_host() && is_asleep(page));
}

bool PagingPolicy::is_asleep(const MovablePage& page) noexcept {
  const auto sleeps = [](const BlockPart* part) { return part->is_asleep && !part->is_waking; };
  return !page.parts.empty() && std::ranges::all_of(page.parts, sleeps);
}

std::size_t PagingPolicy::batch_count() const {
  return std::max<std::size_t>(std::min(capacity_bytes() / 16, largest_batch_bytes) / page_bytes_, 1);
}

std::size_t PagingPolicy::lacking_count(const PageList& wanted) const {
  const std::size_t room_bytes = device_.spare_bytes() + device_.room_bytes();
  return round_up(excess(total_bytes_of(wanted), room_bytes), page_bytes_) / page_bytes_;
}

PageList PagingPolicy::dead_pages() const {
  PageList dead;
  for (const auto& page : pages_.all()) {
    if (page->is_on_device() && page->bytes == page_bytes_ && blocks_.is_dead(*page))
      dead.push_back(page.get());
  }
  std::ranges::stable_sort(dead, {}, &MovablePage::emptied_at);
  return dead;
}

PageList PagingPolicy::dead_host_pages() const {
  PageList dead;
  for (const auto& page : pages_.all()) {
    if (page->is_on_host() && blocks_.is_dead(*page)) dead.push_back(page.get());
  }
  return dead;
}

/// Pages that have just been freed hold temporaries, and will soon do so again. The others are stale.
std::size_t PagingPolicy::count_stale(const PageList& dead) const {
  constexpr std::uint64_t recent_requests = 64;
  const auto is_stale = [&](const MovablePage* page) { return blocks_.idle_count(*page) > recent_requests; };
  return static_cast<std::size_t>(std::ranges::count_if(dead, is_stale));
}

bool PagingPolicy::is_cheap_on_host(const BlockPart& part) const noexcept {
  const LaunchHistory::Forecast forecast = history_.forecast(part.trail);
  return forecast.lasts && forecast.cost < round_trip_cost;
}

PagingPolicy::Ranked PagingPolicy::rank(MovablePage& page) const {
  Ranked ranked{&page, UINT64_MAX};
  for (const BlockPart* part : page.parts) {
    // What can stay on the host need never come back, so it leaves before anything else.
    const Tick delay = is_cheap_on_host(*part) ? 2 * part->trail.period : 0;
    ranked.next_use = std::min(ranked.next_use, history_.expected_use(part->trail) + delay);
    ranked.heat = std::max(ranked.heat, history_.heat(part->trail));
  }
  return ranked;
}

std::vector<PagingPolicy::Ranked> PagingPolicy::evictable_pages() const {
  const auto must_stay = [&](const BlockPart* part) { return part->is_pinned || blocks_.is_named(*part); };
  std::vector<Ranked> ranked;
  for (const auto& page : pages_.all()) {
    if (page->is_on_device() && page->bytes == page_bytes_ &&
        (!page->parts.empty() || blocks_.is_left_to_another_thread(*page)) &&
        std::ranges::none_of(page->parts, must_stay)) {
      ranked.push_back(rank(*page));
    }
  }
  std::ranges::stable_sort(ranked, std::greater{}, &Ranked::next_use);
  return ranked;
}

PagingPlan PagingPolicy::free_pages(std::size_t count, Tick idle_until) const {
  if (count == 0) return {};
  PagingPlan plan{.dropped = dead_pages()};
  plan.dropped.resize(std::min(count, plan.dropped.size()));
  add_evictions(plan, 0, count - plan.dropped.size(), idle_until);
  return plan;
}

void PagingPolicy::add_evictions(PagingPlan& plan, std::size_t least_count, std::size_t count,
                                 Tick idle_until) const {
  if (count == 0 || idle_until == no_eviction) return;
  for (const Ranked& victim : evictable_pages() | std::views::take(count)) {
    if (victim.next_use <= idle_until && plan.evicted.size() >= least_count) break;
    plan.evicted.push_back(victim.page);
    plan.evicted_until = victim.next_use;
  }
}

/// A new block that is no hotter than the others does as well on the host, and needs no gate there.
bool PagingPolicy::is_eviction_worth_it() const noexcept {
  return history_.predicts() || !blocks_.lacks_temporaries();
}

PagingPlan PagingPolicy::for_block(PageList blank, std::size_t lacking_count, bool may_evict) const {
  if (lacking_count == 0) return {.blank = std::move(blank)};
  PagingPlan plan{.dropped = dead_pages()};
  // While more must be evicted before the peak anyway, to take the temporaries' pages would only bring
  // another gate.
  const std::size_t stale_count = count_stale(plan.dropped);
  const std::size_t peak_bytes =
      history_.live_bytes() + history_.growth_bytes(UINT64_MAX, 2 * batch_count() * page_bytes_);
  std::size_t due_count = excess(peak_bytes, capacity_bytes() + on_host_bytes()) / page_bytes_;
  if (due_count * page_bytes_ > host_.spare_bytes())
    due_count = std::min(due_count, (host_.spare_bytes() + host_.room_bytes()) / page_bytes_);
  const std::size_t least_evicted_count = std::max(excess(lacking_count, plan.dropped.size()),
                                                   std::min(due_count, excess(lacking_count, stale_count)));
  if (least_evicted_count != 0 && !may_evict) return {.blank = std::move(blank)};

  if (least_evicted_count != 0 && history_.is_in_steady_cycle()) {
    add_evictions(plan, least_evicted_count, std::max(least_evicted_count, due_count),
                  history_.when_above(excess(peak_bytes, page_bytes_)));
  } else if (least_evicted_count != 0 && is_eviction_worth_it()) {
    const std::size_t likely_count =
        history_.period() != 0 ? due_count : least_evicted_count + (batch_count() / 4);
    const std::size_t wanted_count = excess(lacking_count + batch_count(), stale_count);
    add_evictions(plan, 0, std::max(least_evicted_count, std::min(likely_count, wanted_count)), 0);
  }
  // It costs little to map the next blocks' pages now, beside the copies.
  const std::size_t more_count =
      excess(std::min(stale_count, lacking_count + batch_count()) + plan.evicted.size(), lacking_count);
  const PageList ahead =
      blank.back()->bytes == page_bytes_ ? successors_of(*blank.back(), blank, more_count) : PageList{};
  plan.dropped.resize(
      std::min(plan.dropped.size(), excess(lacking_count + ahead.size(), plan.evicted.size())));
  plan.blank = std::move(blank);
  plan.blank.insert(plan.blank.end(), ahead.begin(), ahead.end());
  return plan;
}

/// To load the page would only make another leave, and that would cost more than its uses where it is.
bool PagingPolicy::should_stay_on_host(const MovablePage& page, std::size_t loaded_bytes) const {
  const std::size_t rest_on_host = excess(on_host_bytes(), loaded_bytes + page.bytes);
  return std::ranges::all_of(page.parts, [&](const BlockPart* part) { return is_cheap_on_host(*part); }) &&
         history_.peak_bytes() > capacity_bytes() + rest_on_host;
}

/// There is room for lasting data now, but it is needed again before the uses have paid for a round trip.
bool PagingPolicy::would_leave_too_soon(const PagedBlocks::Operand& operand, std::size_t loaded_bytes) const {
  const LaunchHistory::Trail& trail = operand.part->trail;
  if (!history_.forecast(trail).lasts) return false;
  const Tick shortage = history_.when_above(capacity_bytes() + excess(on_host_bytes(), loaded_bytes));
  return shortage != 0 &&
         (history_.present_cost() * operand.share) + history_.forecast(trail, shortage - 1).cost <
             round_trip_cost;
}

/// Finds live pages that should give their place to an operand's.
class PagingPolicy::Swaps {
 public:
  explicit Swaps(const PagingPolicy& policy)
      : history_{policy.history_}, last_needed_{policy.evictable_pages()} {
    coldest_ = last_needed_;
    std::ranges::stable_sort(coldest_, std::greater{}, &Ranked::heat);
    std::ranges::reverse(last_needed_);
  }

  /// Returns a page that is not needed until the operand's uses have paid for the swap, or null.
  MovablePage* needed_later_than(const PagedBlocks::Operand& operand) {
    const Ranked* late = best_of(last_needed_);
    if (late == nullptr) return nullptr;
    const float cost = (history_.present_cost() * operand.share) +
                       history_.forecast(operand.part->trail, late->next_use).cost;
    return cost >= swap_cost ? take(*late) : nullptr;
  }

  MovablePage* much_colder_than(const PagedBlocks::Operand& operand) {
    const Ranked* cold = best_of(coldest_);
    const bool is_much_colder =
        cold != nullptr && history_.heat(operand.part->trail) > (2 * cold->heat) + heat_of_chance;
    return is_much_colder ? take(*cold) : nullptr;
  }

  MovablePage* victim_for(const PagedBlocks::Operand& operand, bool must_be_colder) {
    MovablePage* victim = must_be_colder ? nullptr : needed_later_than(operand);
    return victim != nullptr ? victim : much_colder_than(operand);
  }

  [[nodiscard]] Tick soonest_use() const noexcept { return soonest_use_; }

 private:
  const Ranked* best_of(std::vector<Ranked>& pages) const {
    while (!pages.empty() && taken_.contains(pages.back().page)) pages.pop_back();
    return pages.empty() ? nullptr : &pages.back();
  }
  MovablePage* take(const Ranked& victim) {
    soonest_use_ = std::min(soonest_use_, victim.next_use);
    return *taken_.insert(victim.page).first;
  }

  const LaunchHistory& history_;
  /// In both the best victim is at the back.
  std::vector<Ranked> last_needed_;
  std::vector<Ranked> coldest_;
  std::unordered_set<MovablePage*> taken_;
  Tick soonest_use_ = UINT64_MAX;
};

PagingPlan PagingPolicy::for_operands(std::span<const PagedBlocks::Operand> operands) const {
  struct Wanted {
    MovablePage* page;
    const PagedBlocks::Operand* operand;
    bool needs_colder_page;
  };
  std::vector<Wanted> wanted;
  std::unordered_set<const MovablePage*> seen;
  std::size_t wanted_bytes = 0;
  for (const PagedBlocks::Operand& operand : operands) {
    for (const auto& page : operand.part->pages) {
      if (!page->is_on_host() || is_pinned(*page) || !seen.insert(page.get()).second) continue;
      const bool stays = should_stay_on_host(*page, wanted_bytes);
      if (!stays) wanted_bytes += page->bytes;
      if (!stays || history_.heat(operand.part->trail) > heat_of_chance)
        wanted.push_back({page.get(), &operand, stays});
    }
  }
  if (wanted.empty()) return {};

  PagingPlan plan{.dropped = dead_pages()};
  std::size_t room_bytes = device_.spare_bytes() + device_.room_bytes() + total_bytes_of(plan.dropped);
  std::optional<Swaps> swaps;
  std::size_t loaded_bytes = 0;
  for (const auto& [page, operand, needs_colder_page] : wanted) {
    if (room_bytes < page->bytes || needs_colder_page) {
      if (!swaps) swaps.emplace(*this);
      MovablePage* victim = swaps->victim_for(*operand, needs_colder_page);
      if (victim == nullptr) continue;
      plan.evicted.push_back(victim);
      plan.evicted_until = swaps->soonest_use();
      room_bytes += victim->bytes;
    } else if (would_leave_too_soon(*operand, loaded_bytes + page->bytes)) {
      continue;
    }
    plan.loaded.push_back(page);
    loaded_bytes += page->bytes;
    room_bytes -= page->bytes;
  }
  if (!plan.loaded.empty() && !swaps) {
    const std::size_t recent_bytes = (plan.dropped.size() - count_stale(plan.dropped)) * page_bytes_;
    add_pages_needed_soon(plan.loaded, excess(room_bytes, recent_bytes));
  }
  plan.dropped.resize(std::min(plan.dropped.size(), lacking_count(plan.loaded)));
  return plan;
}

void PagingPolicy::add_pages_needed_soon(PageList& loaded, std::size_t room_bytes) const {
  std::vector<Ranked> soonest;
  for (const auto& page : pages_.all()) {
    if (!page->is_on_host() || page->bytes != page_bytes_ || is_pinned(*page)) continue;
    Tick next_use = UINT64_MAX;
    for (const BlockPart* part : page->parts) {
      // The operands have been decided on.
      const Tick predicted = blocks_.is_named(*part) ? 0 : history_.predicted_use(part->trail);
      if (predicted != 0 && !is_cheap_on_host(*part)) next_use = std::min(next_use, predicted);
    }
    if (next_use != UINT64_MAX) soonest.push_back({page.get(), next_use});
  }
  std::ranges::stable_sort(soonest, {}, &Ranked::next_use);
  const std::size_t count = history_.is_in_steady_cycle() ? SIZE_MAX : batch_count();
  const std::unordered_set<const MovablePage*> known{loaded.begin(), loaded.end()};
  for (const Ranked& next : soonest) {
    if (loaded.size() >= count || room_bytes < page_bytes_ + history_.growth_bytes(next.next_use)) break;
    if (known.contains(next.page)) continue;
    loaded.push_back(next.page);
    room_bytes -= page_bytes_;
  }
}

PagingPlan PagingPolicy::for_unused_room(std::size_t bytes) const {
  std::vector<Ranked> hottest;
  for (const auto& page : pages_.all()) {
    if (page->is_on_host() && !is_pinned(*page) && !blocks_.is_dead(*page) &&
        !(page->parts.empty() && blocks_.is_left_to_another_thread(*page)))
      hottest.push_back(rank(*page));
  }
  std::ranges::stable_sort(hottest, std::greater{}, &Ranked::heat);
  PageList loaded;
  for (const Ranked& next : hottest) {
    if (next.page->bytes > bytes) continue;
    bytes -= next.page->bytes;
    loaded.push_back(next.page);
  }
  PagingPlan plan = free_pages(lacking_count(loaded), no_eviction);
  plan.loaded = std::move(loaded);
  return plan;
}

PagingPlan PagingPolicy::for_demand(PageList loaded) const {
  PagingPlan plan = free_pages(lacking_count(loaded), 0);
  plan.loaded = std::move(loaded);
  return plan;
}

}  // namespace plimsoll::detail

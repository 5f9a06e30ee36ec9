#include "library/buffer/spill_queue.hpp"

#include <ranges>

#include "support/base/scope_exit.hpp"
#include "support/os/pages.hpp"

namespace plimsoll::detail {
namespace {

std::size_t most_page_bytes(const EvictionState& state) noexcept {
  return round_up(state.bytes, os::large_page_bytes) + os::large_page_bytes;
}

}  // namespace

SpillQueue::Rank SpillQueue::Entry::rank() const noexcept {
  const EvictionState known = state.value_or(EvictionState{});
  // Spilling a buffer whose host copy is up to date costs one move, to bring it back. Any other costs two.
  // The time is counted from the start, so that ranks from different moments can be compared.
  return {-std::int64_t{known.priority}, !known.is_busy_elsewhere,
          known.now + ((known.time_to_next_use + 1) * (known.is_clean ? 2 : 1)), ~number};
}

SpillQueue::Entries::iterator SpillQueue::find_or_add(std::weak_ptr<BufferCore> buffer, Replica& replica) {
  if (const auto known = by_replica_.find(&replica); known != by_replica_.end()) return known->second;
  Entries made{{std::move(buffer), &replica, ++last_number_}};
  by_replica_.emplace(&replica, made.begin());
  changed_.splice(changed_.end(), made);
  return std::prev(changed_.end());
}

void SpillQueue::set_changed(Entries::iterator entry, bool is_changed) noexcept {
  Entries& from = list_of(*entry);
  entry->is_changed = is_changed;
  list_of(*entry).splice(list_of(*entry).end(), from, entry);
}

void SpillQueue::unrank(Entries::iterator entry) noexcept {
  if (!entry->state) return;
  const EvictionState state = *entry->state;
  ranking_.erase(entry->rank());
  totals_.page_bytes -= most_page_bytes(state);
  totals_.bytes -= state.bytes;
  const auto allocation = allocations_.find(state.first_chunk.address);
  if (allocation != allocations_.end() && allocation->second.ranking.erase(entry->rank()) != 0) {
    allocation->second.used_bytes -= state.bytes;
    update_waste(state.first_chunk);
  }
  entry->state.reset();
}

void SpillQueue::update_waste(Range chunk) noexcept {
  auto& [used_bytes, wasted_bytes, ranking] = allocations_.find(chunk.address)->second;
  auto place = by_waste_.extract({wasted_bytes, chunk.address});
  totals_.wasted_bytes -= wasted_bytes;
  if (ranking.empty()) {
    allocations_.erase(chunk.address);
    return;
  }
  wasted_bytes = round_down(excess(chunk.bytes, used_bytes), os::large_page_bytes);
  totals_.wasted_bytes += wasted_bytes;
  place.value().first = wasted_bytes;
  by_waste_.insert(std::move(place));
}

void SpillQueue::note_change(std::weak_ptr<BufferCore> buffer, Replica& replica) {
  const std::lock_guard lock{mutex_};
  set_changed(find_or_add(std::move(buffer), replica), true);
}

void SpillQueue::rank(std::weak_ptr<BufferCore> buffer, Replica& replica, const EvictionState& state) {
  const std::lock_guard lock{mutex_};
  const auto entry = find_or_add(std::move(buffer), replica);
  unrank(entry);
  entry->state = state;
  totals_.page_bytes += most_page_bytes(state);
  totals_.bytes += state.bytes;
  ScopeExit undo{[&] { unrank(entry); }};
  ranking_.emplace(entry->rank(), &*entry);
  if (state.first_chunk.bytes != 0) {
    Allocation& allocation = allocations_[state.first_chunk.address];
    by_waste_.emplace(allocation.wasted_bytes, state.first_chunk.address);
    allocation.ranking.emplace(entry->rank(), &*entry);
    allocation.used_bytes += state.bytes;
    update_waste(state.first_chunk);
  }
  undo.dismiss();
  set_changed(entry, false);
}

void SpillQueue::remove(const Replica& replica) noexcept {
  const std::lock_guard lock{mutex_};
  const auto known = by_replica_.extract(&replica);
  if (!known) return;
  unrank(known.mapped());
  list_of(*known.mapped()).erase(known.mapped());
}

void SpillQueue::append(const Entry& entry, std::vector<Candidate>& candidates) {
  // A buffer removes its replicas before it ends, so this is neither null nor its last owner.
  candidates.push_back({entry.buffer.lock(), entry.replica});
}

std::vector<SpillQueue::Candidate> SpillQueue::outdated() {
  constexpr std::size_t few = 256;
  constexpr std::size_t sample = 8;
  std::vector<Candidate> candidates;
  const std::lock_guard lock{mutex_};
  for (const Entry& entry : changed_) append(entry, candidates);
  if (unchanged_.size() <= few) {
    for (const Entry& entry : unchanged_) append(entry, candidates);
    return candidates;
  }
  for (const Entry& entry : unchanged_ | std::views::take(sample)) append(entry, candidates);
  for (const auto& [rank, entry] : ranking_ | std::views::take(sample)) append(*entry, candidates);
  return candidates;
}

std::vector<SpillQueue::Candidate> SpillQueue::first(std::size_t count, bool wasteful_first) {
  std::vector<Candidate> candidates;
  const std::lock_guard lock{mutex_};
  for (const auto& [wasted_bytes, address] : by_waste_) {
    if (!wasteful_first || wasted_bytes == 0 || candidates.size() == count) break;
    for (const auto& [rank, entry] : allocations_.at(address).ranking) {
      if (candidates.size() == count) break;
      append(*entry, candidates);
    }
  }
  for (const auto& [rank, entry] : ranking_) {
    if (candidates.size() == count) break;
    append(*entry, candidates);
  }
  return candidates;
}

SpillQueue::Totals SpillQueue::totals() {
  const std::lock_guard lock{mutex_};
  return totals_;
}

}  // namespace plimsoll::detail

#include "library/heap/slow_path.hpp"

#include <algorithm>

#include "library/heap/alias_cache.hpp"
#include "library/heap/fit_estimate.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

SyncPoints uses_of_crowded_aliases(Backing& backing) {
  const AliasCache* aliases = backing.aliases();
  return aliases != nullptr && aliases->is_crowded() ? aliases->awaitable_uses() : SyncPoints{};
}

}  // namespace

SlowPath::SlowPath(HeapState& heap, const Request& request, const ActiveStream& stream,
                   std::size_t ceiling_bytes)
    : heap_{heap},
      request_{request},
      stream_{stream},
      subheap_{heap.subheap_for(stream)},
      ceiling_bytes_{std::min(ceiling_bytes, heap.account.balance().budget_bytes)},
      can_wait_on_device_{request.may_wait_on_device && !stream.is_capturing} {}

Outcome SlowPath::run() {
  if (take_from_own_subheap()) return Outcome::granted();
  const SubheapSet::Lock subheaps{heap_.subheaps};
  // A wait could deadlock a program whose streams wait for each other, so it is added only to a request that
  // would otherwise be refused.
  return find_without_waits() ? Outcome::granted() : find_with_waits();
}

/// The stream's own subheap may have room in a capture, after it has started over, or after a wait.
bool SlowPath::take_from_own_subheap() {
  std::unique_lock lock{subheap_.lock};
  if (subheap_.is_starting_over() && !stream_.is_capturing) {
    lock.unlock();
    start_over();
    lock.lock();
  }
  Node* block = subheap_.take(request_);
  if (block == nullptr) return false;
  grant(heap_.begin_block(subheap_, block, request_));
  return true;
}

/// Once nothing is live, the subheap takes back all that it has lent.
void SlowPath::start_over() {
  constexpr std::chrono::microseconds longest_poll{200};
  const SubheapSet::Lock subheaps{heap_.subheaps};
  subheap_.has_lent = false;
  subheap_.started_over_at = subheap_.operations;
  if (heap_.subheaps.live_bytes() != 0 || heap_.subheaps.any_is_busy()) return;
  SyncPoints others;
  for (const auto& [timeline, epoch] : heap_.pending_work(true)) {
    if (timeline != subheap_.timeline) others.add(timeline, epoch);
  }
  others.poll_briefly(longest_poll);
  heap_.poll_and_settle(subheap_, true);
  Borrower{heap_, heap_.sharing.includes(subheap_, SizeClass::large) ? heap_.subheaps.common() : subheap_,
           nullptr, SizeClass::large, true}
      .take_all(Reach::finished);
}

bool SlowPath::find_in_common() {
  if (heap_.subheaps.any_is_busy()) heap_.sharing.stop();
  if (!heap_.sharing.includes(subheap_, request_.size_class)) return false;
  Subheap& common = heap_.subheaps.common();
  heap_.sharer = &subheap_;
  const ScopeExit done{[&] { heap_.sharer = nullptr; }};
  const auto search_common = [&](Search::Step way) {
    Node* block = Search{heap_, common, nullptr, request_, ceiling_bytes_}.run(way);
    if (block == nullptr) return false;
    block->stream_id = subheap_.stream_id;
    heap_.sharing.note_shared_block(subheap_);
    grant_found(common, block);
    return true;
  };
  if (search_common(&Search::in_all_finished_ranges)) return true;
  // The device is behind if the stream has ranges of its own now. They come before new pages.
  heap_.detach_foreign_frees(subheap_);
  heap_.settle(subheap_);
  return heap_.joinable_nodes(subheap_, request_.size_class).empty() && search_common(&Search::without_waits);
}

bool SlowPath::find_without_waits() {
  if (find_in_common()) return true;
  for (const Request& variant : heap_.in_each_size_class(request_)) {
    if (search(variant, &Search::without_waits)) return true;
    // A BlockCache's large pages never finish by themselves, so its small blocks would come here for ever.
    // The allocators that it replaces wait at this point too.
    if (subheap_.serves_cache()) break;
  }
  return false;
}

Outcome SlowPath::find_with_waits() {
  heap_.detach_all_foreign_frees();
  heap_.pending_work().refresh();
  std::size_t least_needed_bytes = SIZE_MAX;
  for (const Request& variant : heap_.in_each_size_class(request_)) {
    if (search(variant, &Search::wait_for_one_range)) return Outcome::granted();
    // A request that is refused all the same must leave no wait behind, so an estimate comes first.
    const std::size_t needed_bytes = FitEstimate{heap_}.held_bytes_for(variant, can_wait_on_device_);
    least_needed_bytes = std::min(least_needed_bytes, needed_bytes);
    if (needed_bytes > ceiling_bytes_) continue;
    if (SyncPoints uses = uses_of_crowded_aliases(*heap_.backing); !uses.empty())
      return Outcome::after(std::move(uses));
    if (search(variant, &Search::after_any_waits)) return Outcome::granted();
    return Outcome::after(FitEstimate{heap_}.pending(&variant));
  }
  return Outcome::refused(least_needed_bytes);
}

bool SlowPath::search(const Request& request, Search::Step way) {
  // A capture cannot wait for other streams, and its graph should hold no more than its blocks.
  Subheap& searcher = stream_.is_capturing ? heap_.subheaps.common() : subheap_;
  Search search{heap_, searcher, can_wait_on_device_ ? stream_.handle : nullptr, request, ceiling_bytes_};
  Node* block = search.run(way);
  if (block == nullptr) return false;
  if (stream_.is_capturing) block = heap_.move_block(searcher, block, subheap_, 0);
  grant_found(subheap_, block);
  return true;
}

void SlowPath::grant_found(Subheap& owner, Node* block) {
  heap_.extend_peak_share(owner, true);
  heap_.account.note_peak();
  grant(block);
}

void SlowPath::grant(Node* block) {
  if (stream_.is_capturing) {
    subheap_.newest_stamp = block->stamp = stream_.graph_pool->open_epoch();
    subheap_.extras_of(block).capture_id = stream_.capture_id;
  }
  address_ = block->range.address;
}

}  // namespace plimsoll::detail

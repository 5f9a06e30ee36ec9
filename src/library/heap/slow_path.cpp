#include "library/heap/slow_path.hpp"

#include <algorithm>
#include <boost/container/static_vector.hpp>

#include "library/heap/alias_cache.hpp"
#include "library/heap/fit_estimate.hpp"
#include "library/heap/search.hpp"

namespace plimsoll::detail {
namespace {

/// When no page can be had, a small block may still fit between large ones.
boost::container::static_vector<Request, 2> in_each_size_class(const Request& request) {
  boost::container::static_vector<Request, 2> variants{request};
  if (request.size_class == SizeClass::small) variants.emplace_back(request).size_class = SizeClass::large;
  return variants;
}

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
  subheap_.begin_block(block, request_);
  heap_.extend_peak_share(subheap_, false);
  grant(block);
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
  Borrower{heap_, subheap_, nullptr, SizeClass::large, true}.take_all(Reach::finished);
}

bool SlowPath::find_without_waits() {
  for (const Request& variant : in_each_size_class(request_)) {
    if (search(variant, &Search::without_waits)) return true;
    // A BlockCache's large pages never finish by themselves, so its small blocks would come here for ever.
    // The allocators that it replaces wait at this point too.
    if (subheap_.serves_cache()) break;
  }
  return false;
}

Outcome SlowPath::find_with_waits() {
  heap_.pending_work().refresh();
  std::size_t least_needed_bytes = SIZE_MAX;
  for (const Request& variant : in_each_size_class(request_)) {
    if (search(variant, &Search::after_one_wait)) return Outcome::granted();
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

template <class Way>
bool SlowPath::search(const Request& request, Way way) {
  // A capture cannot wait for other streams, and its graph should hold no more than its blocks.
  Subheap& searcher = stream_.is_capturing ? heap_.subheaps.common() : subheap_;
  Search search{heap_, searcher, can_wait_on_device_ ? stream_.handle : nullptr, request, ceiling_bytes_};
  Node* block = search.run(way);
  if (block == nullptr) return false;
  if (stream_.is_capturing) block = heap_.move_block(searcher, block, subheap_, 0);
  heap_.extend_peak_share(subheap_, true);
  heap_.account.note_peak();
  grant(block);
  return true;
}

void SlowPath::grant(Node* block) {
  if (stream_.is_capturing) {
    subheap_.newest_stamp = block->stamp = stream_.graph_pool->open_epoch();
    subheap_.extras_of(block).capture_id = stream_.capture_id;
  }
  address_ = block->range.address;
}

}  // namespace plimsoll::detail

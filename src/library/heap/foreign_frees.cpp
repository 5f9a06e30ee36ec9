// This file has a heap's frees of blocks on another stream than their subheap's.

#include "library/heap/heap_state.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

bool HeapState::try_free_foreign(Subheap& freer, Address address, NativeStream raw_stream) noexcept {
  Subheap* owner = subheaps.owner_of(address);
  if (owner == nullptr || owner == &freer || owner->serves_graph() || owner->serves_cache()) return false;
  {
    const std::lock_guard lock{owner->lock};
    Node*& link = owner->blocks.find(address);
    if (link == nullptr || (link->flags & Subheap::has_extras) != 0) return false;
    const Epoch epoch =
        raw_stream != nullptr ? freer.timeline->stamp_now(raw_stream) : freer.timeline->open_epoch();
    if (!attempt([&] { freer.foreign_frees.push_back({owner, link, epoch}); })) return false;
    freer.unfenced_bytes += owner->end_block(link)->range.bytes;
  }
  // The best fit is only as good as the choice of free ranges, so memory must not wait for a miss to return.
  // A fence is seldom done at once, so it is asked about when the next one is due.
  constexpr std::size_t fences_per_heap = 128;
  if (freer.unfenced_bytes > backing->pages().bytes() / fences_per_heap) {
    if (Subheap* last = std::exchange(last_fenced_, &freer);
        last != nullptr && !last->foreign_frees.empty()) {
      last->timeline->refresh(last->foreign_frees.front().epoch);
      return_foreign_frees(*last, false);
    }
    freer.unfenced_bytes = 0;
    if (!freer.foreign_frees.empty()) freer.timeline->fence(freer.foreign_frees.back().epoch);
  }
  return true;
}

void HeapState::return_foreign_frees(Subheap& freer, bool are_all_locked) noexcept {
  std::vector<ForeignFree>& frees = freer.foreign_frees;
  auto next = frees.begin();
  for (; next != frees.end() && freer.timeline->is_finished(next->epoch); ++next) {
    std::unique_lock lock{next->owner->lock, std::defer_lock};
    if (!are_all_locked) lock.lock();
    // The bytes were ready only in the order of the owner's stream, so they keep that stamp.
    next->owner->give(next->node, Subheap::class_of(*next->node), next->node->stamp);
  }
  frees.erase(frees.begin(), next);
  if (frees.empty()) freer.unfenced_bytes = 0;
}

void HeapState::detach_foreign_frees(Subheap& freer) {
  return_foreign_frees(freer, true);
  for (auto& frees = freer.foreign_frees; !frees.empty(); frees.pop_back()) {
    const auto [owner, node, epoch] = frees.back();
    PendingFree pending_free{node->range, Subheap::class_of(*node), {}, nullptr, owner};
    pending_free.points.add(freer.timeline, epoch);
    pending_free.points.add(owner->timeline, node->stamp);
    pending_frees.push_back(std::move(pending_free));
    owner->ranges[pending_frees.back().size_class].detach(node);
  }
}

}  // namespace plimsoll::detail

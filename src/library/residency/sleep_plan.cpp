#include "library/residency/sleep_plan.hpp"

#include <algorithm>
#include <set>

namespace plimsoll::detail {
namespace {

/// Adds up what lets each page sleep.
class PageTally {
 public:
  struct Entry {
    /// These bytes are free or asleep.
    std::size_t idle_bytes = 0;
    /// Without this the page is only cache, which a trim releases.
    bool is_in_use = false;
    bool has_contents = false;
  };

  explicit PageTally(const PageTable& pages) noexcept : pages_{pages} {}

  void add(Range range, bool is_in_use, bool has_contents) {
    for (const auto& [home, page] : pages_.touching(range)) {
      Entry& entry = entries_[home];
      entry.idle_bytes += std::min(range.end(), home + page.bytes) - std::max(range.address, home);
      entry.is_in_use = entry.is_in_use || is_in_use;
      entry.has_contents = entry.has_contents || has_contents;
    }
  }

  [[nodiscard]] const std::map<Address, Entry>& entries() const noexcept { return entries_; }

 private:
  const PageTable& pages_;
  std::map<Address, Entry> entries_;
};

void mark_blocks_of(HeapState& heap, Subheap& subheap, LabelId label, bool discards, SleepPlan& plan) {
  static const Extras none;
  for (Node* block : subheap.blocks.all()) {
    const Address address = block->range.address;
    const auto found = subheap.extras.find(block);
    const Extras& extras = found != subheap.extras.end() ? found->second : none;
    if ((label != 0 && block->label != label) || extras.stays_awake || heap.sleeping_blocks.contains(address))
      continue;

    SleepingBlock sleeping{block->range.bytes, Subheap::live_bytes_of(*block), block->label, discards};
    if (extras.alias == nullptr) sleeping.pieces.push_back(block->range);
    for (const Node* piece : extras.pieces) sleeping.pieces.push_back(piece->range);
    for (const auto& [timeline, epoch] : extras.uses)
      plan.work.add(timeline, epoch != 0 ? epoch : timeline->latest_epoch());
    plan.blocks.push_back(address);
    heap.subheaps.note_asleep(
        heap.sleeping_blocks.emplace(address, std::move(sleeping)).first->second.live_bytes);
    block->flags |= Subheap::has_extras;
  }
}

/// Calls `visit` with each free range of the subheaps, as a pending free, and with its subheap and its node.
template <class Visit>
void for_each_free_node(const HeapState& heap, Visit visit) {
  for (Subheap* subheap : heap.subheaps.all()) {
    for (const SizeClass size_class : size_classes) {
      for (Node* node : subheap->ranges[size_class].free_nodes()) {
        PendingFree free{node->range, size_class, {}};
        if (subheap->timeline) free.points.add(subheap->timeline, node->stamp);
        visit(free, *subheap, node);
      }
    }
  }
}

void close_idle_pages(HeapState& heap, LabelId label, bool discards, SleepPlan& plan) {
  heap.detach_all_foreign_frees();
  const PageTable& pages = heap.backing->pages();
  PageTally tally{pages};
  for (const auto& [address, block] : heap.sleeping_blocks) {
    for (const Range piece : block.pieces) tally.add(piece, true, !block.is_discarded);
  }
  const auto add_free = [&](const PendingFree& free, const auto&... /*holder*/) {
    // A graph that has nothing to do with the label may still be launched.
    const bool is_graphs = free.is_held_by_graph();
    if (!is_graphs || label == 0) tally.add(free.range, is_graphs, is_graphs && !discards);
  };
  std::ranges::for_each(heap.pending_frees, add_free);
  for_each_free_node(heap, add_free);

  for (const auto& [home, entry] : tally.entries()) {
    const std::size_t bytes = pages.find(home)->second.bytes;
    if (!entry.is_in_use || entry.idle_bytes != bytes || heap.closed_pages.contains(home)) continue;
    plan.pages.push_back({{home, bytes}, entry.has_contents});
    heap.closed_pages.emplace(home, ClosedPage{bytes});
  }
}

void withhold_free_ranges(HeapState& heap, SleepPlan& plan) {
  for (const PendingFree& pending_free : std::exchange(heap.pending_frees, {}))
    heap.add_or_withhold(pending_free);
  for_each_free_node(heap, [&](const PendingFree& free, Subheap& subheap, Node* node) {
    const auto closed = heap.closed_pages.lower_bound(heap.backing->pages().floor(free.range.address));
    if (closed == heap.closed_pages.end() || closed->first >= free.range.end()) return;
    HeapState::remove_free(subheap, free.size_class, node, free.range);
    heap.add_or_withhold(free);
  });
  for (const SleepPage& page : plan.pages) {
    for (const PendingFree& free : heap.closed_pages.at(page.home.address).frees) plan.work.add(free.points);
  }
}

}  // namespace

std::size_t bytes_of_contents(std::span<const SleepPage> pages) noexcept {
  std::size_t bytes = 0;
  for (const SleepPage& page : pages) bytes += page.has_contents ? page.home.bytes : 0;
  return bytes;
}

void mark_sleeping_blocks(HeapState& heap, LabelId label, bool discards, SleepPlan& plan) {
  for (Subheap* subheap : heap.subheaps.all()) mark_blocks_of(heap, *subheap, label, discards, plan);
}

void close_sleeping_pages(HeapState& heap, LabelId label, bool discards, SleepPlan& plan) {
  close_idle_pages(heap, label, discards, plan);
  withhold_free_ranges(heap, plan);
}

SleepPlan plan_wake(const HeapState& heap, LabelId label) {
  SleepPlan plan;
  std::set<Address> needed;
  for (const auto& [address, block] : heap.sleeping_blocks) {
    if (label != 0 && block.label != label) continue;
    plan.blocks.push_back(address);
    for (const Range piece : block.pieces) {
      for (const auto& [home, page] : heap.backing->pages().touching(piece)) needed.insert(home);
    }
  }
  for (const auto& [home, closed] : heap.closed_pages) {
    // What a graph holds has no label, and any graph may be launched next.
    if (needed.contains(home) || closed.is_held_by_graph())
      plan.pages.push_back({{home, closed.bytes}, closed.contents != nullptr, closed.contents});
  }
  return plan;
}

void carry_out_wake(HeapState& heap, const SleepPlan& plan) {
  for (const SleepPage& page : plan.pages) {
    if (const auto closed = heap.closed_pages.extract(page.home.address))
      std::ranges::move(closed.mapped().frees, std::back_inserter(heap.pending_frees));
  }
  for (const Address address : plan.blocks) {
    const auto sleeping = heap.sleeping_blocks.extract(address);
    if (!sleeping) continue;
    heap.subheaps.note_awake(sleeping.mapped().live_bytes);
    for (Subheap* subheap : heap.subheaps.all()) {
      Node* block = subheap->blocks.find(address);
      if (block != nullptr && !subheap->extras.contains(block))
        block->flags &= static_cast<std::uint8_t>(~Subheap::has_extras);
    }
  }
}

}  // namespace plimsoll::detail

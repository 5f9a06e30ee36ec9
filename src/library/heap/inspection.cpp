#include "library/heap/inspection.hpp"

#include <algorithm>

#include "library/heap/alias_cache.hpp"
#include "support/base/invariant.hpp"

namespace plimsoll::detail {
namespace {

/// The subheaps have counted the sleeping blocks as live. What of them is still in memory is stranded.
void correct_for_sleep(const HeapState& state, Statistics& statistics) {
  const std::size_t bytes = state.subheaps.sleeping_bytes();
  statistics.sleeping_bytes += bytes;
  statistics.live_bytes -= bytes;
  statistics.live_blocks -= state.sleeping_blocks.size();
  statistics.stranded_bytes += bytes;
  for (const auto& [home, closed] : state.closed_pages) {
    statistics.stranded_bytes += closed.free_bytes;
    if (state.backing->pages().find(home)->second.is_asleep) statistics.stranded_bytes -= closed.bytes;
  }
}

}  // namespace

void add_statistics(const HeapState& state, Statistics& statistics) {
  Backing& backing = *state.backing;
  statistics.peak_live_bytes += state.subheaps.peak_live_bytes();
  statistics.metadata_bytes += state.subheaps.metadata_bytes() +
                               (state.pending_frees.capacity() * sizeof(PendingFree)) +
                               (backing.pages().size() * 2 * sizeof(Page));
  statistics.mapping_calls += backing.driver_calls();
  if (const AliasCache* aliases = backing.aliases()) {
    statistics.pages_moved += aliases->pages_moved();
    statistics.metadata_bytes += aliases->metadata_bytes();
  }

  std::vector<Range> finished;
  for (const Subheap* subheap : state.subheaps.all()) {
    statistics.live_bytes += subheap->live_bytes;
    statistics.live_blocks += subheap->blocks.size();
    statistics.stranded_bytes += subheap->taken_bytes - subheap->live_bytes;
    for (const SizeClass size_class : size_classes) {
      for (const Node* node : subheap->ranges[size_class].free_nodes()) {
        if (subheap->is_finished(*node)) {
          finished.push_back(node->range);
        } else {
          (subheap->serves_graph() ? statistics.graph_bytes : statistics.waiting_bytes) += node->range.bytes;
        }
      }
    }
  }
  for (const PendingFree& pending_free : state.pending_frees) {
    (pending_free.is_held_by_graph() ? statistics.graph_bytes : statistics.waiting_bytes) +=
        pending_free.range.bytes;
  }
  for (const Range run : backing.joined(std::move(finished))) {
    // An arena gives no page back, so all that is free in it counts as cache.
    const std::size_t cached_bytes =
        backing.is_fixed() ? run.bytes : backing.pages().whole_pages_in(run).bytes;
    statistics.cached_bytes += cached_bytes;
    statistics.stranded_bytes += run.bytes - cached_bytes;
  }
  correct_for_sleep(state, statistics);
}

void add_by_label(const HeapState& state, std::map<LabelId, Holder>& by_label) {
  for (const Subheap* subheap : state.subheaps.all()) {
    for (const Node* block : subheap->blocks.all()) {
      if (state.sleeping_blocks.contains(block->range.address)) continue;
      Holder& holder = by_label[block->label];
      holder.live_bytes += Subheap::live_bytes_of(*block);
      ++holder.live_blocks;
    }
  }
}

void validate_state(const HeapState& state) {
  const PageTable& pages = state.backing->pages();
  std::vector<Range> ranges;
  const auto add = [&](Range range, SizeClass size_class) {
    const auto page = pages.find(range.address);
    require(page != pages.end() && page->second.size_class == size_class,
            "a range lies in pages of its class");
    ranges.push_back(range);
  };
  for (const PendingFree& pending_free : state.pending_frees)
    add(pending_free.range, pending_free.size_class);
  std::vector<Range> offered = ranges;
  for (const auto& [home, closed] : state.closed_pages) {
    for (const PendingFree& withheld : closed.frees) add(withheld.range, withheld.size_class);
  }

  std::size_t peak_share_bytes = 0;
  for (const Subheap* subheap : state.subheaps.all()) {
    std::size_t taken_bytes = 0;
    for (const SizeClass size_class : size_classes) {
      for (const Node* node : subheap->ranges[size_class].validate()) {
        add(node->range, size_class);
        if (node->is_free()) offered.push_back(node->range);
        if (!node->is_free()) taken_bytes += node->range.bytes;
        require(node->stamp <= subheap->newest_stamp, "a subheap knows its newest stamp");
      }
    }
    std::size_t live_bytes = 0;
    for (const Node* block : subheap->blocks.all()) live_bytes += Subheap::live_bytes_of(*block);
    require(taken_bytes == subheap->taken_bytes, "every taken range belongs to a block");
    require(live_bytes == subheap->live_bytes, "a subheap knows its live bytes");
    require(live_bytes <= subheap->peak_share_bytes, "a subheap stays within its share");
    peak_share_bytes += subheap->peak_share_bytes;
  }
  require(peak_share_bytes == state.subheaps.peak_live_bytes(), "the shares add up to the peak");

  for (const Range range : offered) {
    const auto closed = state.closed_pages.lower_bound(pages.floor(range.address));
    require(closed == state.closed_pages.end() || closed->first >= range.end(),
            "a closed page withholds its free ranges");
  }

  if (const AliasCache* aliases = state.backing->aliases()) aliases->validate();

  std::vector<Range> backed;
  for (const auto& [address, page] : pages) backed.push_back({address, page.bytes});
  require(state.backing->joined(ranges) == state.backing->joined(backed), "the ranges tile the pages");
}

}  // namespace plimsoll::detail

#include "library/heap/inspection.hpp"

#include <algorithm>

#include "library/heap/alias_cache.hpp"
#include "support/base/invariant.hpp"

namespace plimsoll::detail {
namespace {

/// Small holes between live blocks may be millions. They are passed over if all their work has finished, or
/// if there may be too many.
bool has_holes_to_visit(const Subheap& subheap) {
  constexpr std::size_t most_blocks = 4096;
  return subheap.timeline && !subheap.timeline->is_finished(subheap.newest_stamp) &&
         (subheap.serves_graph() || subheap.blocks.size() <= most_blocks);
}

/// Sorts the free memory that is not merely stranded.
Statistics sort_free_memory(const HeapState& state) {
  Statistics free;
  std::vector<Range> finished;
  for (const Subheap* subheap : state.subheaps.all()) {
    const bool is_graphs = subheap->serves_graph();
    for (const SizeClass size_class : size_classes) {
      for (const Node* node : has_holes_to_visit(*subheap) ? subheap->ranges[size_class].free_nodes()
                                                           : state.joinable_nodes(*subheap, size_class)) {
        if (subheap->is_finished(*node)) {
          finished.push_back(node->range);
        } else {
          (is_graphs ? free.graph_bytes : free.waiting_bytes) += node->range.bytes;
        }
      }
    }
  }
  for (const PendingFree& pending_free : state.pending_frees)
    (pending_free.is_held_by_graph() ? free.graph_bytes : free.waiting_bytes) += pending_free.range.bytes;
  for (const Range run : state.backing->joined(std::move(finished)))
    free.cached_bytes += state.backing->pages().whole_pages_in(run).bytes;
  return free;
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

  std::size_t taken_bytes = 0;
  for (const Subheap* subheap : state.subheaps.all()) {
    taken_bytes += subheap->taken_bytes;
    statistics.live_blocks += subheap->blocks.size();
  }
  const Statistics free = sort_free_memory(state);
  const std::size_t idle_bytes = backing.pages().bytes() - free.graph_bytes - free.waiting_bytes;
  // An arena gives no page back, so all that is free in it counts as cache.
  const std::size_t cached_bytes = backing.is_fixed() ? idle_bytes - taken_bytes : free.cached_bytes;
  statistics.live_blocks -= state.sleeping_blocks.size();
  statistics.live_bytes += state.subheaps.live_bytes();
  statistics.sleeping_bytes += state.subheaps.sleeping_bytes();
  statistics.graph_bytes += free.graph_bytes;
  statistics.waiting_bytes += free.waiting_bytes;
  statistics.cached_bytes += cached_bytes;
  statistics.stranded_bytes += idle_bytes - cached_bytes - state.subheaps.live_bytes();
}

void add_by_label(const HeapState& state, std::vector<LabelCount>& by_label) {
  for (const Subheap* subheap : state.subheaps.all()) {
    by_label.resize(std::max(by_label.size(), subheap->by_label.size()));
    for (LabelId label = 0; label < subheap->by_label.size(); ++label) {
      by_label[label].live_bytes += subheap->by_label[label].live_bytes;
      by_label[label].blocks += subheap->by_label[label].blocks;
    }
  }
  for (const auto& [address, block] : state.sleeping_blocks) {
    by_label[block.label].live_bytes -= block.live_bytes;
    --by_label[block.label].blocks;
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

  std::map<const Subheap*, std::size_t> foreign_bytes;
  for (const Subheap* subheap : state.subheaps.all()) {
    for (const ForeignFree& free : subheap->foreign_frees)
      foreign_bytes[free.owner] += free.node->range.bytes;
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
    require(taken_bytes == subheap->taken_bytes + foreign_bytes[subheap],
            "every taken range belongs to a block or a foreign free");
    std::size_t labelled_bytes = 0;
    for (const LabelCount& count : subheap->by_label) labelled_bytes += count.live_bytes;
    require(labelled_bytes == live_bytes, "the labels' counts add up");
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

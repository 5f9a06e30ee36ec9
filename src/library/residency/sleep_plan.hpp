#pragma once

#include <span>
#include <vector>

#include "library/heap/heap_state.hpp"

// These functions decide which blocks and pages of a heap sleep or wake, and keep its books. They call no
// driver. The caller holds the group's mutex and every subheap's lock. The label zero stands for all blocks.

namespace plimsoll::detail {

/// Describes a page that gives up its memory, or gets it back.
struct SleepPage {
  Range home;
  bool has_contents = false;
  /// This is the copy in host memory.
  std::shared_ptr<void> contents{};
  /// This is the memory that a waking page has got.
  std::optional<PageHandle> handle{};
};

[[nodiscard]] std::size_t bytes_of_contents(std::span<const SleepPage> pages) noexcept;

struct SleepPlan {
  std::vector<Address> blocks;
  std::vector<SleepPage> pages;
  /// The program has said that this work touches the blocks or the pages.
  SyncPoints work;
};

// These two fill `plan` as they go, so that carry_out_wake can undo any part.
void mark_sleeping_blocks(HeapState& heap, LabelId label, bool discards, SleepPlan& plan);
/// Closes the pages on which nothing is awake any more.
void close_sleeping_pages(HeapState& heap, LabelId label, bool discards, SleepPlan& plan);

/// Lists the label's sleeping blocks and the closed pages that they need. It changes nothing.
[[nodiscard]] SleepPlan plan_wake(const HeapState& heap, LabelId label);

/// Opens the plan's pages, which have memory, and marks those of its blocks as awake that were not freed.
void carry_out_wake(HeapState& heap, const SleepPlan& plan);

}  // namespace plimsoll::detail

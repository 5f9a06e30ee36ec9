#pragma once

#include <plimsoll/statistics.hpp>
#include <vector>

#include "library/heap/heap_state.hpp"

// These functions walk a whole heap. They change nothing, and need every subheap locked.

namespace plimsoll::detail {

/// Adds the figures that a heap knows, which are not those of its account.
void add_statistics(const HeapState& state, Statistics& statistics);

/// Adds the live blocks to the counts of their labels.
void add_by_label(const HeapState& state, std::vector<LabelCount>& by_label);

/// Checks that every byte of every page is in exactly one place, and throws std::logic_error if not.
void validate_state(const HeapState& state);

}  // namespace plimsoll::detail

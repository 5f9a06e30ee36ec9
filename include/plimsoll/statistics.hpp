#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace plimsoll {

/// A picture of all that draws on the budget of a device, or of an arena. The parts add up:
/// held = live + cached + waiting + stranded + graph + reserved.
struct Statistics {
  /// The device's total memory when no budget is set. For an arena, its capacity.
  std::size_t budget_bytes = 0;
  /// Physical memory that Plimsoll holds.
  std::size_t held_bytes = 0;

  /// Asked for and not yet freed.
  std::size_t live_bytes = 0;
  /// Whole free pages that no queued work can touch. trim() gives them back.
  std::size_t cached_bytes = 0;
  /// Free, but queued work may still touch them, or a free neighbour with which they have merged.
  std::size_t waiting_bytes = 0;
  /// Free parts of part-used pages, the rounding of blocks to 256 bytes, and debug guards.
  std::size_t stranded_bytes = 0;
  /// Freed, and kept for a captured graph that still exists.
  std::size_t graph_bytes = 0;
  /// Held by reservations, whose own statistics say what is live inside them.
  std::size_t reserved_bytes = 0;

  /// Beside the budget: device memory used by the driver's context, other libraries and other processes.
  std::size_t outside_bytes = 0;

  /// Exact for one kind of memory, unless several threads keep allocating at once. Otherwise it adds their
  /// separate peaks.
  std::size_t peak_live_bytes = 0;
  std::size_t peak_held_bytes = 0;

  std::size_t live_blocks = 0;
  /// Host memory that describes the blocks, free ranges and pages.
  std::size_t metadata_bytes = 0;
  /// Free pages that were mapped at a new address to serve a request.
  std::uint64_t pages_moved = 0;
  /// Driver calls that took, mapped, unmapped or released memory or addresses.
  std::uint64_t mapping_calls = 0;

  /// Beside the budget: the live blocks that overflowed to host memory, and how many ever did.
  std::size_t overflow_bytes = 0;
  std::uint64_t overflows = 0;
  /// How often a buffer has left under pressure, and the sum of their sizes.
  std::uint64_t spills = 0;
  std::uint64_t spilled_bytes = 0;
  /// The blocks that sleep. They count neither as live nor among the holders, but they do in the peak.
  std::size_t sleeping_bytes = 0;
};

/// The live blocks that carry one label.
struct Holder {
  /// Empty for blocks without a label.
  std::string label;
  std::size_t live_bytes = 0;
  std::size_t live_blocks = 0;
};

}  // namespace plimsoll

#pragma once

#include "tracer/hooks/cuda/paging/pagers.hpp"

/// The blocks of heaps that the program links, of which the driver knows only the pages. It is thread-safe.
namespace plimsoll::tracer::cuda::linked_blocks {

/// What the program has learnt or chosen of a block.
struct Marks {
  /// No other block at its address will have this number.
  std::uint64_t serial = 0;
  bool synchronizes_copies = false;
};

/// It finds those that a pager has, and all others if the run has a heap. That may take microseconds.
std::optional<pagers::PagedBlock> around(Address address);
/// The library knows its own blocks, and may hold their locks when it asks.
inline std::optional<pagers::PagedBlock> around(const Next& next, Address address) {
  return next.is_from_plimsoll() ? std::nullopt : around(address);
}

/// These take the start of a block. The marks go when it is freed.
Marks marks_of(Address start);
void set_synchronizes_copies(Address start, bool value);
bool export_block(Address start, cu::IpcHandle& handle);

}  // namespace plimsoll::tracer::cuda::linked_blocks

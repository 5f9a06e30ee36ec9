#pragma once

#include "tracer/hooks/cuda/memory/device_memory.hpp"

namespace plimsoll::tracer::cuda {

/// Whether the address is one of a run's heap, in a block or not.
bool is_heap_address(Address address);
/// Gives the driver back the pages and addresses of a heap whose context has ended, and which cannot do so.
/// False if the driver has kept some.
bool release_pages_of(const detail::RunHeap* heap);

}  // namespace plimsoll::tracer::cuda

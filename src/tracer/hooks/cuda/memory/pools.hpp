#pragma once

#include "tracer/hooks/cuda/memory/device_memory.hpp"

/// The driver's stream-ordered pools, and its memory for graphs. They take and return memory by themselves,
/// so what they hold is read from the driver and charged in whole.
namespace plimsoll::tracer::cuda::pools {

/// Brings the charge up to date.
void recount(DeviceMemory& memory);
/// Has them return what is free now, unless another thread is at work on them.
void trim(DeviceMemory& memory);
/// Trims them after a wait for the queued frees. Returns false if that gave the budget nothing.
bool wait_and_trim(DeviceMemory& memory);
/// Makes the program's call to free memory that is no block of the run's heap. A block that the table does
/// not know may be one that a graph allocates.
Status free_drivers_block(const Next& next, Address address, bool is_known);
/// Returns nothing if the program has used none on the device, or while a thread is at work on them.
std::optional<std::size_t> held_bytes(int ordinal);

}  // namespace plimsoll::tracer::cuda::pools

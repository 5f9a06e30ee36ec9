#pragma once

#include "tracer/hooks/cuda/memory/allowance.hpp"

/// The driver's stream-ordered pools, and its memory for graphs. They take and return memory by themselves,
/// so what they hold is read from the driver and charged in whole.
namespace plimsoll::inject::cuda::pools {

/// Brings the charge up to date.
void recount(Allowance& allowance);
/// Has them return what is free now, unless another thread is at work on them.
void trim(Allowance& allowance);
/// The same after a wait for the frees that are queued. False if that gave the budget nothing.
bool wait_and_trim(Allowance& allowance);
/// The block was freed. It may be one that a graph allocates.
void forget_graph_block(Address address);
/// Nothing if the program has used none on the device, or while a thread is at work on them.
std::optional<std::size_t> held_bytes(int ordinal);

}  // namespace plimsoll::inject::cuda::pools

#pragma once

#include <array>
#include <functional>

#include "tracer/hooks/cuda/memory/device_memory.hpp"

/// The driver knows only the heap's pages. So what it does for a copy or a fill of its own blocks is done
/// here for the heap's.
namespace plimsoll::tracer::cuda {

/// What a command writes and reads. An end that is no linear memory of a device is empty.
using Reach = std::array<detail::Range, 2>;

/// The range runs from the first row's first byte to the last row's last. It is cut short at SIZE_MAX.
detail::Range rows_at(Address start, std::size_t row_bytes, std::size_t rows, std::size_t pitch);
Reach reach_of_volume(const cu::Copy3D* copy);

/// Returns false if an end begins in a heap and does not lie within one live block.
bool stays_in_blocks(const Reach& reach);

/// Refuses the command or calls `submit`. A command that was given no stream passes the one that it runs on,
/// and is waited for if the program has asked for that on one of its blocks.
Status submit_within_blocks(const Reach& reach, std::optional<cu::Handle> implied_stream,
                            const std::function<Status()>& submit);

/// The contexts of a copy's destination and source, if only cuMemcpyPeer can carry it: the driver stages its
/// own blocks between cards without peer access, but not mapped pages.
std::optional<std::array<cu::Handle, 2>> contexts_if_unreachable(Address to, Address from);

}  // namespace plimsoll::tracer::cuda

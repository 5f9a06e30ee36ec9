#pragma once

#include "tracer/hooks/cuda/memory/device_memory.hpp"

namespace plimsoll::tracer::cuda {

/// Unmaps another process's block, after the work that is queued.
void close_import(const TracedBlock& block);

}  // namespace plimsoll::tracer::cuda

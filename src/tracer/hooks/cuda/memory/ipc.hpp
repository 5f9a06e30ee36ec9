#pragma once

#include "tracer/hooks/cuda/memory/holdings.hpp"

namespace plimsoll::inject::cuda {

/// Unmaps another process's block, after the work that is queued.
void close_import(const Holding& holding);

}  // namespace plimsoll::inject::cuda

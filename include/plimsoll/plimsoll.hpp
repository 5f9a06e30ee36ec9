#pragma once

// The C++ interface, without math.hpp and job.hpp. The adaptors have headers of their own too: cuda.hpp,
// hip.hpp, opencl.hpp, sycl.hpp, pmr.hpp, thrust.hpp and cccl.hpp.

#include <plimsoll/arena.hpp>
#include <plimsoll/array.hpp>
#include <plimsoll/block_cache.hpp>
#include <plimsoll/buffer.hpp>
#include <plimsoll/device.hpp>
#include <plimsoll/error.hpp>
#include <plimsoll/graph_pool.hpp>
#include <plimsoll/planner.hpp>
#include <plimsoll/shared_range.hpp>
#include <plimsoll/size.hpp>
#include <plimsoll/statistics.hpp>
#include <plimsoll/stream.hpp>

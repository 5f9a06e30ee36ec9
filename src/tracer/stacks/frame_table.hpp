#pragma once

#include <span>

#include "tracer/stacks/native_walk.hpp"
#include "tracer/stacks/python_frames.hpp"
#include "tracer/stacks/stacks.hpp"

namespace plimsoll::tracer {

/// Merges the calling thread's frames into one stack, records those parts of it that the trace lacks, and
/// returns its number. `epoch` is the loader's. Thread-safe.
std::uint64_t number_stack(std::span<const NativeFrame> native, std::span<const PythonFrame> python,
                           std::uint64_t epoch, WriteEvent write);

}  // namespace plimsoll::tracer

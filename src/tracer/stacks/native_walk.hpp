#pragma once

#include <span>

#include "tracer/stacks/peek.hpp"

namespace plimsoll::tracer {

struct NativeFrame {
  Address return_address;
  /// The lowest address of the frame in which that call returns.
  Address stack_pointer;
};

/// Fills in the calling thread's innermost frames. `epoch` must change whenever code may have been unloaded.
std::span<NativeFrame> walk_native_stack(std::span<NativeFrame> frames, std::uint64_t epoch) noexcept;

/// Where the function that a call returns to begins, or zero.
Address function_around(Address return_address) noexcept;

}  // namespace plimsoll::tracer

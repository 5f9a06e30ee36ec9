#pragma once

#include <cstdint>

namespace plimsoll::inject {

/// The calling thread's stack, without the tracer's own frames, as a number for Event::stack. Records the
/// modules and frames that the trace does not have yet. Zero if there is none.
std::uint64_t current_stack() noexcept;

}  // namespace plimsoll::inject

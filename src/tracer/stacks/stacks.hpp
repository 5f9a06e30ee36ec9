#pragma once

#include "support/trace/event.hpp"

namespace plimsoll::tracer {

using WriteEvent = void (*)(detail::Event) noexcept;

/// The calling thread's stack, without the tracer's own frames, as a number for Event::stack. It gives
/// `write` the modules and frames that the trace does not have yet. Zero if there is none.
std::uint64_t current_stack(WriteEvent write) noexcept;

/// Call after a library may have been unloaded, as its addresses may then come to hold other code.
void forget_known_stacks() noexcept;

}  // namespace plimsoll::tracer

#pragma once

#include "library/driver/opencl/opencl_context.hpp"

/// Each queues commands in the form that the context's model needs. None flushes, or orders them in a queue
/// that is out of order.
namespace plimsoll::detail::ocl {

/// `range` lies in `chunk`, or is USM of the caller's.
void queue_fill(const Context& context, cl_command_queue queue, const Chunk& chunk, Range range,
                std::uint8_t value);

/// Where the model does not use buffers.
void queue_pointer_copy(const Context& context, cl_command_queue queue, const Copy& copy);

/// At least one side has a buffer.
void queue_buffer_copy(cl_command_queue queue, const Copy& copy, Location to, Location from);

}  // namespace plimsoll::detail::ocl

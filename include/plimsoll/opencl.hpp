#pragma once

#include <CL/cl.h>

#include <memory>
#include <plimsoll/plimsoll.hpp>

namespace plimsoll::opencl {

/// The queue's device, in the queue's context.
inline Device open(cl_command_queue queue, const DeviceOptions& options = {}) {
  return Device::open_for_queue("opencl", queue, options);
}

/// The result holds a reference to the queue, which may be out of order.
inline Stream wrap(const Device& device, cl_command_queue queue) { return device.wrap_stream(queue); }

/// Valid for as long as a copy of `stream`. The queue's context is the one to build kernels in.
inline cl_command_queue native(const Stream& stream) noexcept {
  return static_cast<cl_command_queue>(stream.native());
}

/// See Device::deallocate_after. It flushes the event's queue.
inline void deallocate(const Device& device, const Block& block, cl_event event) noexcept {
  device.deallocate_after(block, event);
}

/// Makes a block, or a pointer into a block or a SharedRange, a kernel's `global` argument, in whichever way
/// the device needs. Keep the result until the kernel is enqueued.
[[nodiscard]] inline std::shared_ptr<void> set_argument(const Device& device, cl_kernel kernel, cl_uint index,
                                                        Source place) {
  return device.bind_argument(kernel, index, place);
}

}  // namespace plimsoll::opencl

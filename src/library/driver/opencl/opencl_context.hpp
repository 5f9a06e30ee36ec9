#pragma once

#include "library/driver/opencl/opencl_model.hpp"

namespace plimsoll::detail::ocl {

/// A place in a buffer. Without a buffer, the place is in the host's memory.
struct Location {
  cl_mem buffer = nullptr;
  std::size_t offset = 0;
};

/// One device, or sub-device, in a context. It keeps both alive.
class Context {
 public:
  Context(Description description, cl_context context, cl_device_id device);

  [[nodiscard]] const DeviceInfo& info() const noexcept { return description_.info; }
  [[nodiscard]] const Facts& facts() const noexcept { return description_.facts; }
  [[nodiscard]] Model model() const noexcept { return description_.model; }
  [[nodiscard]] const Extensions& extensions() const noexcept { return extensions_; }
  [[nodiscard]] cl_context handle() const noexcept { return context_.get(); }
  [[nodiscard]] cl_device_id device() const noexcept { return device_.get(); }
  /// A queue for the driver's own short commands, which no work of the caller's holds up.
  [[nodiscard]] cl_command_queue internal_queue() const noexcept { return internal_queue_.get(); }

  [[nodiscard]] Owned<cl_command_queue> make_queue() const;
  /// Of a buffer with device addresses.
  [[nodiscard]] Address start_of(cl_mem buffer) const;
  /// Where the model uses buffers.
  [[nodiscard]] Location location_in(const Chunk& chunk, Address address) const;
  [[nodiscard]] ForeignMemory classify(Address address) const;

 private:
  Description description_;
  Extensions extensions_;
  Owned<cl_device_id> device_;
  Owned<cl_context> context_;
  Owned<cl_command_queue> internal_queue_;
  /// Among the context's devices.
  std::size_t position_ = 0;
};

// Each queues commands in the form that the context's model needs. None flushes, or orders them in a queue
// that is out of order.

/// `range` lies in `chunk`, or is USM of the caller's.
void queue_fill(const Context& context, cl_command_queue queue, const Chunk& chunk, Range range,
                std::uint8_t value);

/// Where the model does not use buffers.
void queue_pointer_copy(const Context& context, cl_command_queue queue, const Copy& copy);

/// At least one side has a buffer.
void queue_buffer_copy(cl_command_queue queue, const Copy& copy, Location to, Location from);

}  // namespace plimsoll::detail::ocl

#pragma once

// These are in namespace plimsoll itself: a namespace plimsoll::sycl would hide ::sycl from those who use
// ours.

#include <plimsoll/command_group.hpp>
#include <plimsoll/plimsoll.hpp>
#include <sycl/sycl.hpp>
#include <utility>

namespace plimsoll {

/// The queue's device, in the queue's context.
inline Device open_device(sycl::queue queue, const DeviceOptions& options = {}) {
  return Device::open_for_queue("sycl", &queue, options);
}

/// The result holds a copy of the queue, which may be out of order.
inline Stream wrap_queue(const Device& device, sycl::queue queue) { return device.wrap_stream(&queue); }

/// The queue behind a stream of a SYCL device.
inline sycl::queue queue_of(const Stream& stream) {
  // NOLINTNEXTLINE(modernize-use-starts-ends-with): this header is C++17.
  if (stream.device().info().name.substr(0, 5) != "sycl:") {
    throw Error{ErrorCode::invalid_argument, stream.device().info().name + " is not a SYCL device"};
  }
  return *static_cast<const sycl::queue*>(stream.native());
}

/// Submits a command group to the stream's queue, and paces the stream. Unlike queue::submit, it lets the
/// group open views on that stream, where accessors would go. They stay open until the command is queued, so
/// the group need keep only their pointers.
template <class Group>
sycl::event submit(const Stream& stream, Group&& group) {
  detail::CommandGroup views{stream};
  sycl::event command = static_cast<sycl::queue*>(stream.native())->submit(std::forward<Group>(group));
  views.close_after(&command);
  return command;
}

/// See Device::deallocate_after.
inline void deallocate(const Device& device, void* pointer, sycl::event event) noexcept {
  device.deallocate_after(pointer, &event);
}

}  // namespace plimsoll

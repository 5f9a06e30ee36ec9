#pragma once

#include <memory>
#include <sycl/queue.hpp>

/// What SYCL cannot say, for queues of its OpenCL backend. Call these where the runtime may be called.
namespace plimsoll::detail::sycl_opencl {

/// Sends queued commands off. On this backend ext_oneapi_prod would also wait for them.
void flush(const sycl::queue& queue);

struct UserEvent {
  /// The event happens when the last copy of this goes.
  std::shared_ptr<void> trigger;
  sycl::event event;
};

UserEvent make_user_event(const sycl::context& context);
/// For an exiting process: see PendingUserEvents.
void fail_user_events();

}  // namespace plimsoll::detail::sycl_opencl

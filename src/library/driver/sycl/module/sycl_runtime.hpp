#pragma once

#include <future>
#include <memory>
#include <sycl/device.hpp>
#include <sycl/exception.hpp>
#include <utility>
// From oneAPI 2026, the questions that only Intel's devices answer have a header of their own.
#if __has_include(<sycl/ext/intel/info/device.hpp>)
#include <sycl/ext/intel/info/device.hpp>
#endif

#include "library/driver/driver.hpp"
#include "support/base/error.hpp"

/// When the SYCL runtime may be called, and how its failures are told.
namespace plimsoll::detail::sycl_runtime {

/// Call once, before anything else here.
void watch_forks(bool (*is_inherited)()) noexcept;
/// Call once the runtime has loaded its backends, whose exit handlers must run after ours.
void watch_exit();

/// The process is exiting, or is a forked child.
[[nodiscard]] bool is_gone() noexcept;
void refuse_if_gone();
/// For those who poll. The events of a Level Zero device that has hung stay pending, and report no error.
void refuse_if_lost(const sycl::device& device);

/// While the result lives, an exiting process waits a little before it shuts the runtime down.
[[nodiscard]] std::shared_ptr<void> delay_exit();
/// It waits as long for the work in this driver's queues. Intel's CPU runtime does not, and then crashes.
void finish_at_exit(std::weak_ptr<Driver> driver);

[[noreturn]] void raise(const sycl::exception& error, std::string_view action);

/// `action` completes "SYCL failed to".
template <class Call>
auto checked(std::string_view action, Call&& call) {
  refuse_if_gone();
  try {
    return std::forward<Call>(call)();
  } catch (const sycl::exception& error) {
    raise(error, action);
  }
}

/// See CommandGroups::expect_group.
inline thread_local bool is_group_expected = false;

/// Like `checked`, for a call that queues something. SYCL forbids that to a thread which is building a
/// command group, so there another thread makes the call.
template <class Call>
auto queuing(std::string_view action, Call call) {
  const auto run = [&] { return checked(action, call); };
  return is_group_expected ? std::async(std::launch::async, run).get() : run();
}

/// For giving something back.
template <class Call>
void quietly(Call&& call) noexcept {
  if (!is_gone()) attempt(std::forward<Call>(call));
}

/// An owner for SYCL objects. Their destructors call the runtime, so it abandons them once that is gone.
template <class Object, class... Args>
std::shared_ptr<Object> own(Args&&... args) {
  return {new Object(std::forward<Args>(args)...), [](Object* object) { quietly([&] { delete object; }); }};
}

}  // namespace plimsoll::detail::sycl_runtime

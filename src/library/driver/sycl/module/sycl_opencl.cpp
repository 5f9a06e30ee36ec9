#include "library/driver/sycl/module/sycl_opencl.hpp"

#include <sycl/backend.hpp>
#include <sycl/backend/opencl.hpp>

#include "library/driver/pending_user_events.hpp"
#include "library/driver/sycl/module/sycl_runtime.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail::sycl_opencl {
namespace {

/// From the loader that the runtime uses. Linking one would make the other backends depend on it.
template <class Function>
void load(Function*& function, const char* name) {
  function = os::Library::if_loaded("libOpenCL.so.1").find<Function>(name);
  if (function == nullptr) fail(ErrorCode::driver_failure, "SYCL's OpenCL backend does not offer {}", name);
}

struct Api {
  Api() {
    load(flush, "clFlush");
    load(release_queue, "clReleaseCommandQueue");
    load(release_context, "clReleaseContext");
    load(create_event, "clCreateUserEvent");
    load(set_status, "clSetUserEventStatus");
    load(release_event, "clReleaseEvent");
  }

  decltype(&clFlush) flush = nullptr;
  decltype(&clReleaseCommandQueue) release_queue = nullptr;
  decltype(&clReleaseContext) release_context = nullptr;
  decltype(&clCreateUserEvent) create_event = nullptr;
  decltype(&clSetUserEventStatus) set_status = nullptr;
  decltype(&clReleaseEvent) release_event = nullptr;
};

const Api& api() {
  static const Api functions;
  return functions;
}

void check(cl_int status, std::string_view function) {
  if (status != CL_SUCCESS) fail(ErrorCode::driver_failure, "{} failed under SYCL with {}", function, status);
}

PendingUserEvents& pending_user_events() {
  static auto* const gates = new PendingUserEvents;  // Outlives the exit handler.
  return *gates;
}

void trigger(cl_event event) noexcept {
  sycl_runtime::quietly([&] {
    if (!pending_user_events().remove(event)) return;
    api().set_status(event, CL_COMPLETE);
    api().release_event(event);
  });
}

}  // namespace

void flush(const sycl::queue& queue) {
  const Api& cl = api();
  cl_command_queue native = sycl::get_native<sycl::backend::opencl>(queue);
  const ScopeExit release{[&] { cl.release_queue(native); }};
  check(cl.flush(native), "clFlush");
}

UserEvent make_user_event(const sycl::context& context) {
  const Api& cl = api();
  cl_context native = sycl::get_native<sycl::backend::opencl>(context);
  const ScopeExit release{[&] { cl.release_context(native); }};
  cl_int status = CL_SUCCESS;
  cl_event event = cl.create_event(native, &status);
  check(status, "clCreateUserEvent");
  pending_user_events().add(event);
  std::shared_ptr<void> owner{event, trigger};
  return {std::move(owner), sycl::make_event<sycl::backend::opencl>({event}, context)};
}

void fail_user_events() {
  for (void* event : pending_user_events().remove_all())
    api().set_status(static_cast<cl_event>(event), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
}

}  // namespace plimsoll::detail::sycl_opencl

#include "driver/sycl/module/sycl_opencl.hpp"

#include <dlfcn.h>

#include <sycl/backend.hpp>
#include <sycl/backend/opencl.hpp>

#include "base/scope_exit.hpp"
#include "driver/sycl/module/sycl_runtime.hpp"

namespace plimsoll::detail::sycl_opencl {
namespace {

/// From the loader that the runtime uses. Linking one would make the other backends depend on it.
void* find_function(const char* name) {
  static void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD);
  void* function = loader != nullptr ? dlsym(loader, name) : nullptr;
  if (function == nullptr) fail(ErrorCode::driver_failure, "SYCL's OpenCL backend does not offer {}", name);
  return function;
}

struct Api {
#define PLIMSOLL_FIND(member, function) \
  decltype(function)* member = reinterpret_cast<decltype(function)*>(find_function(#function))
  PLIMSOLL_FIND(flush, clFlush);
  PLIMSOLL_FIND(release_queue, clReleaseCommandQueue);
  PLIMSOLL_FIND(release_context, clReleaseContext);
  PLIMSOLL_FIND(create_event, clCreateUserEvent);
  PLIMSOLL_FIND(set_status, clSetUserEventStatus);
  PLIMSOLL_FIND(release_event, clReleaseEvent);
#undef PLIMSOLL_FIND
};

const Api& api() {
  static const Api functions;
  return functions;
}

void check(cl_int status, std::string_view function) {
  if (status != CL_SUCCESS) fail(ErrorCode::driver_failure, "{} failed under SYCL with {}", function, status);
}

void trigger(cl_event event) noexcept {
  sycl_runtime::quietly([&] {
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
  std::shared_ptr<void> owner{event, trigger};
  return {std::move(owner), sycl::make_event<sycl::backend::opencl>({event}, context)};
}

}  // namespace plimsoll::detail::sycl_opencl

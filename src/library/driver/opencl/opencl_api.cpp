#include "library/driver/opencl/opencl_api.hpp"

#include <thread>

#include "library/driver/exit_watch.hpp"
#include "support/os/fork.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail::ocl {
namespace {

using Exit = ExitWatch<Functions>;

std::atomic<unsigned> calls_in_progress{0};

template <class Signature>
void point(Function<Signature>& function, void* address) {
  function.call = reinterpret_cast<Signature*>(address);
}

Functions load_functions() {
  os::LoadFailure failure;
  const auto library = os::Library::load("libOpenCL.so.1", failure);
  if (!library) fail(ErrorCode::no_device, "no OpenCL loader was found ({})", failure.reason);
  Functions functions;
#define PLIMSOLL_LOAD(symbol) point(functions.symbol, library.find(#symbol));
  PLIMSOLL_OPENCL_FUNCTIONS(PLIMSOLL_LOAD)
#undef PLIMSOLL_LOAD
  if (const auto& since_1_2 = functions.clEnqueueBarrierWithWaitList; since_1_2.call == nullptr)
    fail(ErrorCode::no_device, "libOpenCL.so.1 lacks {}: OpenCL 1.2 or later is needed", since_1_2.name);
  return functions;
}

/// Of the process that first called OpenCL.
const Origin& origin() {
  static const Origin first;
  return first;
}

void stop_calls() {
  Exit::note_exit();
  if (origin().is_inherited()) return;
  for (void* blocker : pending_user_events().remove_all())
    api().clSetUserEventStatus.call(static_cast<cl_event>(blocker),
                                    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  // A call that waits for held work never returns.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds{100};
  while (calls_in_progress != 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::microseconds{100});
}

std::string name_of(cl_int status) {
  switch (status) {
    // clang-format off
#define X(error) case error: return #error;
    X(CL_DEVICE_NOT_FOUND) X(CL_DEVICE_NOT_AVAILABLE) X(CL_COMPILER_NOT_AVAILABLE)
    X(CL_MEM_OBJECT_ALLOCATION_FAILURE) X(CL_OUT_OF_RESOURCES) X(CL_OUT_OF_HOST_MEMORY)
    X(CL_MEM_COPY_OVERLAP) X(CL_BUILD_PROGRAM_FAILURE) X(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    X(CL_INVALID_VALUE) X(CL_INVALID_CONTEXT) X(CL_INVALID_COMMAND_QUEUE) X(CL_INVALID_MEM_OBJECT)
    X(CL_INVALID_KERNEL) X(CL_INVALID_ARG_INDEX) X(CL_INVALID_ARG_VALUE) X(CL_INVALID_ARG_SIZE)
    X(CL_INVALID_EVENT) X(CL_INVALID_OPERATION) X(CL_INVALID_BUFFER_SIZE) X(CL_PLATFORM_NOT_FOUND_KHR)
#undef X
        // clang-format on
        default : return fmt::format("OpenCL error {}", status);
  }
}

}  // namespace

const Functions& api() {
  static const Functions functions = load_functions();
  return functions;
}

Extensions extensions_of(cl_platform_id platform) {
  Extensions extensions;
#define PLIMSOLL_LOAD(symbol) \
  point(extensions.symbol, call(api().clGetExtensionFunctionAddressForPlatform, platform, #symbol));
  PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(PLIMSOLL_LOAD)
#undef PLIMSOLL_LOAD
  return extensions;
}

bool is_gone() noexcept { return Exit::is_exiting() || origin().is_inherited(); }

void refuse_if_gone() {
  if (origin().is_inherited()) refuse_inherited("OpenCL");
  Exit::refuse_if_exiting("OpenCL");
}

void watch_exit() { std::atexit(stop_calls); }

PendingUserEvents& pending_user_events() {
  static auto* const events = new PendingUserEvents;  // Outlives the exit handler.
  return *events;
}

CallInProgress::CallInProgress() noexcept { ++calls_in_progress; }
CallInProgress::~CallInProgress() { --calls_in_progress; }

void raise(cl_int status, const char* function) {
  const std::string message = fmt::format("{} failed with {}", function, name_of(status));
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
    throw DriverOutOfMemory{message};
  const bool is_callers = status == CL_INVALID_COMMAND_QUEUE || status == CL_INVALID_EVENT ||
                          status == CL_INVALID_KERNEL || status == CL_INVALID_ARG_INDEX ||
                          status == CL_INVALID_ARG_VALUE || status == CL_INVALID_ARG_SIZE;
  throw Error{is_callers ? ErrorCode::invalid_argument : ErrorCode::driver_failure, message};
}

}  // namespace plimsoll::detail::ocl

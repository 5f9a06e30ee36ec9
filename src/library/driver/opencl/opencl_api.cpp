#include "library/driver/opencl/opencl_api.hpp"

#include <dlfcn.h>

#include <thread>

#include "library/driver/lifetime.hpp"
#include "support/base/process.hpp"
#include "support/base/text.hpp"

namespace plimsoll::detail::ocl {
namespace {

using Exit = ExitWatch<Functions>;

std::atomic<unsigned> calls_in_progress{0};

template <class Signature>
void point(Function<Signature>& function, void* address) {
  function.call = reinterpret_cast<Signature*>(address);
}

template <class Signature>
void require(void* library, Function<Signature>& function) {
  point(function, dlsym(library, function.name));
  if (function.call == nullptr) {
    fail(ErrorCode::no_device, "libOpenCL.so.1 lacks {}: OpenCL 1.2 or later is needed", function.name);
  }
}

Functions load_functions() {
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);  // Never closed: runtimes start threads.
  if (library == nullptr) fail(ErrorCode::no_device, "no OpenCL loader was found ({})", dlerror());
  Functions functions;
#define PLIMSOLL_LOAD(member, symbol, result, parameters) require(library, functions.member);
  PLIMSOLL_OPENCL_FUNCTIONS(PLIMSOLL_LOAD)
#undef PLIMSOLL_LOAD
#define PLIMSOLL_LOAD(member, symbol, result, parameters) point(functions.member, dlsym(library, #symbol));
  PLIMSOLL_OPENCL_LATER_FUNCTIONS(PLIMSOLL_LOAD)
#undef PLIMSOLL_LOAD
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
  for (Handle gate : closed_gates().remove_all()) api().event_set.call(gate, event_failed);
  // A call that waits for held work never returns.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds{100};
  while (calls_in_progress != 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::microseconds{100});
}

std::string name_of(Int status) {
  switch (status) {
#define PLIMSOLL_NAME(name, value, theirs) \
  case name: return #theirs;
    PLIMSOLL_OPENCL_ERRORS(PLIMSOLL_NAME)
#undef PLIMSOLL_NAME
    default: return fmt::format("OpenCL error {}", status);
  }
}

}  // namespace

const Functions& api() {
  static const Functions functions = load_functions();
  return functions;
}

Extensions extensions_of(Handle platform) {
  Extensions extensions;
#define PLIMSOLL_LOAD(member, symbol, result, parameters) \
  point(extensions.member, call(api().find_extension, platform, #symbol));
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

ClosedGates& closed_gates() {
  static auto* const gates = new ClosedGates;  // Outlives the exit handler.
  return *gates;
}

CallInProgress::CallInProgress() noexcept { ++calls_in_progress; }
CallInProgress::~CallInProgress() { --calls_in_progress; }

void raise(Int status, const char* function) {
  const std::string message = fmt::format("{} failed with {}", function, name_of(status));
  if (status == allocation_failure || status == out_of_host_memory) throw DriverOutOfMemory{message};
  const bool is_callers = status == invalid_queue || status == invalid_event || status == invalid_kernel ||
                          status == invalid_argument_index || status == invalid_argument_value ||
                          status == invalid_argument_size;
  throw Error{is_callers ? ErrorCode::invalid_argument : ErrorCode::driver_failure, message};
}

std::string ask_text(const Query& query, Handle object, Uint what) {
  auto letters = ask_list<char>(query, object, what);
  letters.push_back('\0');
  return std::string{trimmed(letters.data())};
}

}  // namespace plimsoll::detail::ocl

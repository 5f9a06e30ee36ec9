#pragma once

#include <memory>
#include <string>
#include <vector>

#include "library/driver/pending_user_events.hpp"
#include "support/abi/opencl.hpp"
#include "support/base/error.hpp"
#include "support/base/text.hpp"

namespace plimsoll::detail::ocl {

template <class Signature>
struct Function {
  Signature* call = nullptr;
  const char* name = nullptr;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_DECLARE(symbol) Function<decltype(::symbol)> symbol{.name = #symbol};
struct Functions {
  PLIMSOLL_OPENCL_FUNCTIONS(PLIMSOLL_DECLARE)
};

struct Extensions {
  PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(PLIMSOLL_DECLARE)
};
#undef PLIMSOLL_DECLARE
// NOLINTEND(bugprone-macro-parentheses)
#pragma GCC diagnostic pop

/// The functions of libOpenCL.so.1, which is loaded on first use. Throws if there is none.
const Functions& api();
/// Those that the platform lacks are null.
Extensions extensions_of(cl_platform_id platform);

/// The process exits, or was forked from the one that loaded OpenCL. No function may be called then.
bool is_gone() noexcept;
void refuse_if_gone();
/// Call after each step in which a runtime may have registered exit handlers.
void watch_exit();
PendingUserEvents& pending_user_events();

/// Lasts for one call. An exiting process lets the calls of other threads return before the runtime ends.
class CallInProgress {
 public:
  CallInProgress() noexcept;
  CallInProgress(const CallInProgress&) = delete;
  CallInProgress& operator=(const CallInProgress&) = delete;
  ~CallInProgress();
};

[[noreturn]] void raise(cl_int status, const char* function);

inline void check(cl_int status, const char* function) {
  if (status != CL_SUCCESS) [[unlikely]] {
    raise(status, function);
  }
}

/// The arguments are cast because the constants of the headers are signed, and the parameters are not.
template <class Result, class... Parameters, class... Args>
Result call(const Function<Result(Parameters...)>& function, Args... args) {
  const CallInProgress in_progress;
  refuse_if_gone();
  if (function.call == nullptr) fail(ErrorCode::unsupported, "this OpenCL runtime lacks {}", function.name);
  return function.call(static_cast<Parameters>(args)...);
}

template <class Signature, class... Args>
void checked(const Function<Signature>& function, Args... args) {
  check(call(function, args...), function.name);
}

/// For giving things back, where a failure leaves nothing to do.
template <class Result, class... Parameters>
void quietly(const Function<Result(Parameters...)>& function,
             std::type_identity_t<Parameters>... args) noexcept {
  const CallInProgress in_progress;
  if (!is_gone() && function.call != nullptr) function.call(args...);
}

/// Queues a command that waits for no event and has none.
template <class Signature, class... Args>
void submit(const Function<Signature>& function, Args... args) {
  checked(function, args..., 0U, nullptr, nullptr);
}

/// Calls a function whose last parameter receives the status.
template <class Signature, class... Args>
auto* create(const Function<Signature>& function, Args... args) {
  cl_int status = CL_SUCCESS;
  auto* made = call(function, args..., &status);
  check(status, function.name);
  return made;
}

/// One reference to an OpenCL object.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle>
Owned<Handle> own(Handle handle, const Function<cl_int(Handle)>& release) {
  return {handle, [release](Handle owned) { quietly(release, owned); }};
}

template <class Handle>
Owned<Handle> share(Handle handle, const Function<cl_int(Handle)>& retain,
                    const Function<cl_int(Handle)>& release) {
  checked(retain, handle);
  return own(handle, release);
}

/// The driver interface passes queues as untyped pointers.
inline cl_command_queue as_queue(void* stream) noexcept { return static_cast<cl_command_queue>(stream); }

/// One of the clGet...Info functions.
template <class Handle>
using Query = Function<cl_int(Handle, cl_uint, std::size_t, void*, std::size_t*)>;

template <class Value, class Handle>
Value ask(const Query<Handle>& query, Handle object, cl_uint what) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the value may be a handle.
  checked(query, object, what, sizeof(Value), static_cast<void*>(&value), nullptr);
  return value;
}

template <class Value, class Handle>
std::vector<Value> ask_list(const Query<Handle>& query, Handle object, cl_uint what) {
  std::size_t bytes = 0;
  checked(query, object, what, std::size_t{0}, nullptr, &bytes);
  std::vector<Value> values(bytes / sizeof(Value));  // NOLINT(bugprone-sizeof-expression): as above.
  if (!values.empty()) checked(query, object, what, bytes, static_cast<void*>(values.data()), nullptr);
  return values;
}

template <class Handle>
std::string ask_text(const Query<Handle>& query, Handle object, cl_uint what) {
  auto letters = ask_list<char>(query, object, what);
  letters.push_back('\0');
  return std::string{trimmed(letters.data())};
}

}  // namespace plimsoll::detail::ocl

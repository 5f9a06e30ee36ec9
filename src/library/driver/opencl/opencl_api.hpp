#pragma once

#include <memory>
#include <string>
#include <vector>

#include "library/driver/closed_gates.hpp"
#include "support/abi/opencl_abi.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail::ocl {

/// The functions of libOpenCL.so.1, which is loaded on first use. Throws if there is none.
const Functions& api();
/// Those that the platform lacks are null.
Extensions extensions_of(Handle platform);

/// The process exits, or was forked from the one that loaded OpenCL. No function may be called then.
bool is_gone() noexcept;
void refuse_if_gone();
/// Call after each step in which a runtime may have registered exit handlers.
void watch_exit();
ClosedGates& closed_gates();

/// Lasts for one call. An exiting process lets the calls of other threads return before the runtime ends.
class CallInProgress {
 public:
  CallInProgress() noexcept;
  CallInProgress(const CallInProgress&) = delete;
  CallInProgress& operator=(const CallInProgress&) = delete;
  ~CallInProgress();
};

[[noreturn]] void raise(Int status, const char* function);

inline void check(Int status, const char* function) {
  if (status != success) [[unlikely]] {
    raise(status, function);
  }
}

template <class Signature, class... Args>
auto call(const Function<Signature>& function, Args... args) {
  const CallInProgress in_progress;
  refuse_if_gone();
  if (function.call == nullptr) fail(ErrorCode::unsupported, "this OpenCL runtime lacks {}", function.name);
  return function.call(args...);
}

template <class Signature, class... Args>
void checked(const Function<Signature>& function, Args... args) {
  check(call(function, args...), function.name);
}

/// For giving things back, where a failure leaves nothing to do.
template <class Signature, class... Args>
void quietly(const Function<Signature>& function, Args... args) noexcept {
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
void* create(const Function<Signature>& function, Args... args) {
  Int status = success;
  void* made = call(function, args..., &status);
  check(status, function.name);
  return made;
}

/// One reference to an OpenCL object.
using Owned = std::shared_ptr<void>;
using Counter = Function<Int(Handle)>;

inline Owned own(Handle handle, const Counter& release) {
  return {handle, [release](Handle owned) { quietly(release, owned); }};
}

inline Owned share(Handle handle, const Counter& retain, const Counter& release) {
  checked(retain, handle);
  return own(handle, release);
}

using Query = Function<Int PLIMSOLL_OPENCL_QUERY>;

template <class Value>
Value ask(const Query& query, Handle object, Uint what) {
  Value value{};
  checked(query, object, what, sizeof value, static_cast<void*>(&value), nullptr);
  return value;
}

template <class Value>
std::vector<Value> ask_list(const Query& query, Handle object, Uint what) {
  Size bytes = 0;
  checked(query, object, what, Size{0}, nullptr, &bytes);
  std::vector<Value> values(bytes / sizeof(Value));
  if (!values.empty()) checked(query, object, what, bytes, static_cast<void*>(values.data()), nullptr);
  return values;
}

std::string ask_text(const Query& query, Handle object, Uint what);

}  // namespace plimsoll::detail::ocl

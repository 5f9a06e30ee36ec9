#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <optional>
#include <utility>

namespace plimsoll::python {

/// Once the interpreter is exiting, Python ends a thread that asks for the GIL by unwinding it. That would
/// abort the process at the first destructor, so the thread sleeps instead.
template <class Acquire>
auto acquire_or_sleep(Acquire acquire) noexcept {
  try {
    return acquire();
  } catch (...) {
    for (;;) pause();
  }
}

/// Every call into the library has one: even those that never wait for work take locks, whose holder may be
/// waiting for a host task that needs the GIL.
class WithoutGil {
 public:
  WithoutGil() noexcept = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    acquire_or_sleep([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() noexcept = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = acquire_or_sleep(PyGILState_Ensure);
};

template <class Call>
auto without_gil(Call call) {
  const WithoutGil released;
  return call();
}

/// A handle of the library's inside a Python object. It is dropped without the GIL, and before `keeps`.
template <class T>
class Held {
 public:
  explicit Held(T value, nanobind::object keeps = {}) : keeps_{std::move(keeps)}, value_{std::move(value)} {}
  Held(Held&& other) noexcept : keeps_{std::move(other.keeps_)}, value_{std::exchange(other.value_, {})} {}
  Held& operator=(Held&&) = delete;
  ~Held() {
    if (value_) without_gil([this] { value_.reset(); });
  }

  // NOLINTBEGIN(bugprone-unchecked-optional-access): only a handle that was moved from is empty.
  const T& operator*() const noexcept { return *value_; }
  const T* operator->() const noexcept { return &*value_; }
  // NOLINTEND(bugprone-unchecked-optional-access)

 private:
  nanobind::object keeps_;
  std::optional<T> value_;
};

}  // namespace plimsoll::python

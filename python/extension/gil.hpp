#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace plimsoll::python {

/// Once the interpreter is exiting, Python ends a thread that asks for the GIL by unwinding it, which would
/// abort the process in our destructors. So the thread sleeps instead. `call` is a call of Python's C
/// interface that takes the GIL or runs Python code. Inlined in a noexcept function, the guard might not run.
template <class Call>
[[gnu::noinline]] void call_or_sleep(Call call) {
  struct Guard {
    bool is_unwinding = true;
    ~Guard() {
      while (is_unwinding) pause();  // NOLINT(bugprone-infinite-loop)
    }
  } guard;
  call();
  guard.is_unwinding = false;
}

template <class... Arguments>
nanobind::object call_python(nanobind::handle function, const Arguments&... arguments) {
  const std::array<nanobind::object, sizeof...(Arguments)> objects{nanobind::cast(arguments)...};
  std::array<PyObject*, sizeof...(Arguments)> pointers{};
  std::ranges::transform(objects, pointers.begin(), &nanobind::object::ptr);
  PyObject* result = nullptr;
  call_or_sleep(
      [&] { result = PyObject_Vectorcall(function.ptr(), pointers.data(), pointers.size(), nullptr); });
  if (result == nullptr) throw nanobind::python_error{};
  return nanobind::steal(result);
}

/// Keeps alive an object of the user's, whose destruction may run any Python code.
class Keepsake {
 public:
  explicit Keepsake(nanobind::object object) noexcept : object_{std::move(object)} {}
  Keepsake(Keepsake&&) noexcept = default;
  Keepsake& operator=(Keepsake&&) = delete;
  ~Keepsake() {
    call_or_sleep([object = object_.release().ptr()] { Py_XDECREF(object); });
  }

 private:
  nanobind::object object_;
};

/// Every call into the library has one: even those that never wait for work take locks, whose holder may be
/// waiting for a host task that needs the GIL.
class WithoutGil {
 public:
  WithoutGil() noexcept = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    call_or_sleep([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() noexcept {
    call_or_sleep([this] { state_ = PyGILState_Ensure(); });
  }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = PyGILState_UNLOCKED;
};

template <class Call>
auto without_gil(const Call& call) {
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
  Keepsake keeps_;
  std::optional<T> value_;
};

}  // namespace plimsoll::python

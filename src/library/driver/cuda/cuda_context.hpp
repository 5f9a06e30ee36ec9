#pragma once

#include <atomic>

#include "library/driver/cuda/cuda_api.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

/// A device's primary context, which the CUDA runtime uses too. It is never released: the last release
/// would reset the device under the program's other libraries.
class CudaContext {
 public:
  CudaContext(const CudaApi& api, cu::Device device);

  [[nodiscard]] const CudaApi& api() const noexcept { return api_; }
  [[nodiscard]] cu::Handle handle() const noexcept { return handle_; }
  /// Changes when the device is reset.
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }

  /// Asks the driver. A reset destroys streams and events, and to pass one afterwards is undefined.
  [[nodiscard]] bool is_gone() const noexcept {
    if (is_known_gone()) return true;
    std::uint64_t id = 0;
    const cu::Result result = api_.context_id.call(handle_, &id);
    // Other errors are those of failed kernels, which leave the handles valid.
    const bool gone = result == cu::success
                          ? id != id_
                          : result == cu::context_is_destroyed || result == cu::invalid_context ||
                                result == cu::deinitialized;
    if (gone) gone_ = true;
    return gone;
  }

  [[nodiscard]] bool is_known_gone() const noexcept {
    return gone_.load(std::memory_order_relaxed) || CudaApi::is_exiting();
  }

  /// Whether a stream that is not capturing belongs to this context, or to a green context within it.
  [[nodiscard]] bool owns(cu::Handle stream) const;
  /// Whether this thread has a green context within this one current. The null stream is then that one's.
  [[nodiscard]] bool is_green_current() const noexcept;

  /// Calls a function with the context current, and unhindered by captures in progress.
  template <class Signature, class... Args>
  cu::Result call(const CudaFunction<Signature>& function, Args... args) const {
    if (is_gone()) raise_gone();
    const Current current{*this, (is_null_stream(args) || ...)};
    int mode = cu::capture_mode_relaxed;
    api_.exchange_capture_mode.call(&mode);
    const cu::Result result = function.call(args...);
    api_.exchange_capture_mode.call(&mode);
    return result;
  }

  template <class Signature, class... Args>
  void checked(const CudaFunction<Signature>& function, Args... args) const {
    api_.check(call(function, args...), function.name);
  }

  /// For giving things back, where a failure leaves nothing to do.
  template <class Signature, class... Args>
  void quietly(const CudaFunction<Signature>& function, Args... args) const noexcept {
    attempt([&] { call(function, args...); });
  }

  /// For the fast path: a call on `stream` that captures allow. A stream of its own names its context, so
  /// the context is made current only for the default streams, or if the driver asks for it.
  template <class Signature, class... Args>
  cu::Result call_for_stream(cu::Handle stream, const CudaFunction<Signature>& function, Args... args) const {
    if (is_known_gone()) [[unlikely]] {
      raise_gone();
    }
    if (reinterpret_cast<std::uintptr_t>(stream) > cu::per_thread_stream) [[likely]] {
      const cu::Result result = function.call(args...);
      if (result != cu::invalid_context) return result;
    }
    const Current current{*this, stream == nullptr};
    return function.call(args...);
  }

 private:
  /// Plimsoll names the primary context's default stream by its legacy handle, and never by null.
  template <class Argument>
  static bool is_null_stream(const Argument& argument) noexcept {
    if constexpr (std::is_same_v<Argument, cu::Handle>) return argument == nullptr;
    return false;
  }

  /// Makes the context current for a scope. With `keeps_green`, a green context within it stays current.
  class Current {
   public:
    Current(const CudaContext& context, bool keeps_green);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    const CudaApi& api_;
    bool pushed_ = false;
  };

  [[noreturn]] void raise_gone() const;

  const CudaApi& api_;
  cu::Handle handle_ = nullptr;
  std::uint64_t id_ = 0;
  mutable std::atomic<bool> gone_{false};
};

}  // namespace plimsoll::detail

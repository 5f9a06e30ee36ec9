#pragma once

#include <atomic>

#include "driver/cuda/cuda_abi.hpp"

namespace plimsoll::detail {

template <class Signature>
struct CudaFunction {
  Signature* call = nullptr;
  const char* name = nullptr;
};

/// The functions of libcuda, loaded at run time.
class CudaApi {
 public:
  /// Loads and initialises the driver on first use. Throws if there is none, or if this process was forked
  /// from one that had started it.
  static const CudaApi& get();

  /// Set once exit handlers run. From then on the driver must not be called.
  static bool is_exiting() noexcept { return exiting.load(std::memory_order_relaxed); }

  /// Calls a function and throws if it fails.
  template <class Signature, class... Args>
  void checked(const CudaFunction<Signature>& function, Args... args) const {
    check(function.call(args...), function.name);
  }

  void check(cu::Result result, const char* function) const {
    if (result != cu::success) [[unlikely]] {
      raise(result, function);
    }
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_DECLARE(member, symbol, parameters) \
  CudaFunction<cu::Result parameters> member{.name = #symbol};
  // NOLINTEND(bugprone-macro-parentheses)
  PLIMSOLL_CUDA_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE

 private:
  CudaApi();
  [[noreturn]] void raise(cu::Result result, const char* function) const;

  static inline std::atomic<bool> exiting{false};
};

}  // namespace plimsoll::detail

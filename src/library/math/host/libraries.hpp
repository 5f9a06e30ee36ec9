#pragma once

#include <condition_variable>
#include <mutex>
#include <plimsoll/math/shapes.hpp>
#include <string_view>

// The libraries behind the host's math. Each is loaded when it is first needed, and stays.

namespace plimsoll::detail::host_math {

/// Lets so many threads into a library at once. It is closed while the process forks, and for good when the
/// libraries' destructors are about to run.
class CallLimiter {
 public:
  explicit CallLimiter(std::size_t places) noexcept : places_{places} {}

  void lock() noexcept;
  [[nodiscard]] bool try_lock() noexcept;
  void unlock() noexcept;

  /// Waits until nobody is inside.
  void close() noexcept;
  void reopen() noexcept;
  /// In a forked child, whose mutex may be held by a thread that is gone.
  void renew() noexcept;

 private:
  std::size_t places_;
  std::mutex mutex_;
  std::condition_variable admitted_;
  std::condition_variable emptied_;
  std::size_t inside_ = 0;
  std::size_t closers_ = 0;
};

/// Around each call of BLAS or LAPACK.
[[nodiscard]] CallLimiter& blas_limiter();
/// Around each call of FFTW that makes or destroys a plan.
[[nodiscard]] CallLimiter& fftw_planner_limiter();

// These throw ErrorCode::unsupported, with the package to install.
/// `name` is what follows "cblas_".
[[nodiscard]] void* find_cblas(std::string_view name);
/// `name` is such as "dgetrf". The result is its form without allocations.
[[nodiscard]] void* find_lapacke(std::string_view name);
/// `name` is what follows "fftw_" or "fftwf_".
[[nodiscard]] void* find_fftw(math::Scalar scalar, std::string_view name);

}  // namespace plimsoll::detail::host_math

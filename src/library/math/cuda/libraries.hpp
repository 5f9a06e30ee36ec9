#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cufftXt.h>
#include <cusolverDn.h>
#include <cusparse.h>

#include <array>
#include <complex>
#include <string>
#include <string_view>

#include "library/math/shapes.hpp"

// NVIDIA's libraries. Each is loaded when it is first called, so a program needs only those that it uses.

namespace plimsoll::detail::nvidia {

enum class Library : std::uint8_t { driver, blas, blas_lt, solver, sparse, fft };

/// Throws if the library or the function is missing.
[[nodiscard]] void* find_function(Library library, const std::string& name);
/// Null if this release of the library lacks the function.
[[nodiscard]] void* find_optional_function(Library library, const char* name);
/// Whether the program has the library for itself.
[[nodiscard]] bool is_loaded(Library library);

// These throw unless the status is success: DriverOutOfMemory, or an Error that names the call.
void check(CUresult status, std::string_view call);
void check(cudaError_t status, std::string_view call);
void check(cublasStatus_t status, std::string_view call);
void check(cusolverStatus_t status, std::string_view call);
void check(cusparseStatus_t status, std::string_view call);
void check(cufftResult status, std::string_view call);

/// A function that has a form for each scalar type. They differ only in what their pointers point to, so all
/// are called through the type of the form for doubles.
template <class Function>
class ByScalar {
 public:
  ByScalar() = default;
  /// `name` has a `?` for the type's letter.
  ByScalar(Library library, math::Scalar scalar, std::string name) : name_{std::move(name)} {
    const std::size_t letter = name_.find('?');
    if (letter != std::string::npos) name_[letter] = "SDCZ"[static_cast<std::size_t>(scalar)];
    function_ = reinterpret_cast<Function*>(find_function(library, name_));
  }

  template <class... Args>
  [[nodiscard]] auto attempt(Args... args) const {
    return function_(args...);
  }
  template <class... Args>
  void operator()(Args... args) const {
    check(function_(args...), name_);
  }

 private:
  std::string name_;
  Function* function_ = nullptr;
};

/// Alpha or beta, in the operation's type.
class Coefficient {
 public:
  Coefficient(math::Scalar scalar, std::complex<double> value) noexcept
      : wide_{value}, narrow_{value}, is_wide_{is_double(scalar)} {}
  [[nodiscard]] const double* get() const noexcept {
    return static_cast<const double*>(is_wide_ ? static_cast<const void*>(&wide_) : &narrow_);
  }

 private:
  alignas(16) std::complex<double> wide_;
  alignas(8) std::complex<float> narrow_;
  bool is_wide_;
};

inline double* doubles(void* values) noexcept { return static_cast<double*>(values); }

constexpr cudaDataType data_type(math::Scalar scalar) noexcept {
  return std::array{CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F}[static_cast<std::size_t>(scalar)];
}

constexpr cublasOperation_t blas_operation(const math::Matrix& m) noexcept {
  return std::array{CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C}[static_cast<std::size_t>(m.transpose)];
}

constexpr cublasFillMode_t fill_mode(const math::Matrix& m) noexcept {
  return is_lower(m) ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
}

}  // namespace plimsoll::detail::nvidia

// The headers' macros turn some names into versioned ones, which the second step sees.
#define PLIMSOLL_NVIDIA_NAME(function) #function
#define PLIMSOLL_NVIDIA(library, function)                                                  \
  ([] {                                                                                     \
    static auto* const looked_up =                                                          \
        reinterpret_cast<decltype(&(function))>(::plimsoll::detail::nvidia::find_function(  \
            ::plimsoll::detail::nvidia::Library::library, PLIMSOLL_NVIDIA_NAME(function))); \
    return looked_up;                                                                       \
  }())
#define PLIMSOLL_CHECKED(library, function, ...) \
  ::plimsoll::detail::nvidia::check(PLIMSOLL_NVIDIA(library, function)(__VA_ARGS__), #function)

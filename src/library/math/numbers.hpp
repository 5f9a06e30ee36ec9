#pragma once

#include <complex>
#include <cstdint>
#include <plimsoll/math/shapes.hpp>

// The scalars of Plimsoll's own kernels, on the host, in SYCL and in CUDA.

#ifdef __CUDACC__
#define PLIMSOLL_ANYWHERE __host__ __device__
#else
#define PLIMSOLL_ANYWHERE
#endif

namespace plimsoll::detail {

/// Laid out as std::complex, which device code cannot use everywhere, and whose product calls a library.
template <class R>
struct Complex {
  R re;
  R im;

  PLIMSOLL_ANYWHERE friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  PLIMSOLL_ANYWHERE friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  PLIMSOLL_ANYWHERE friend Complex operator*(Complex a, Complex b) {
    return {(a.re * b.re) - (a.im * b.im), (a.re * b.im) + (a.im * b.re)};
  }
  /// Scales first, so that the squares of the divisor neither overflow nor vanish.
  PLIMSOLL_ANYWHERE friend Complex operator/(Complex a, Complex b) {
    const R size = (b.re < 0 ? -b.re : b.re) + (b.im < 0 ? -b.im : b.im);
    const Complex unit{b.re / size, -b.im / size};
    const R norm = (unit.re * b.re) - (unit.im * b.im);
    const Complex product = a * unit;
    return {product.re / norm, product.im / norm};
  }
  PLIMSOLL_ANYWHERE Complex& operator+=(Complex b) { return *this = *this + b; }
  PLIMSOLL_ANYWHERE Complex& operator-=(Complex b) { return *this = *this - b; }
};

template <class T>
inline constexpr bool is_complex_number = false;
template <class R>
inline constexpr bool is_complex_number<Complex<R>> = true;

template <class T>
PLIMSOLL_ANYWHERE T conjugate_if(bool condition, T value) {
  if constexpr (is_complex_number<T>) value.im = condition ? -value.im : value.im;
  return value;
}

/// The diagonal of a Hermitian matrix counts as real.
template <class T>
PLIMSOLL_ANYWHERE T real_part_if(bool condition, T value) {
  if constexpr (is_complex_number<T>) value.im = condition ? 0 : value.im;
  return value;
}

template <class T>
PLIMSOLL_ANYWHERE bool is_zero(T value) {
  if constexpr (is_complex_number<T>) {
    return value.re == 0 && value.im == 0;
  } else {
    return value == 0;
  }
}

template <class T>
PLIMSOLL_ANYWHERE T one() {
  if constexpr (is_complex_number<T>) {
    return {1, 0};
  } else {
    return 1;
  }
}

/// sum + beta * old, which does not read `old` if beta is zero: it may be no number.
template <class T>
PLIMSOLL_ANYWHERE T blend(T sum, T beta, const T& old) {
  return is_zero(beta) ? sum : sum + (beta * old);
}

template <class T>
T number_from(std::complex<double> value) {
  if constexpr (is_complex_number<T>) {
    using R = decltype(T::re);
    return {static_cast<R>(value.real()), static_cast<R>(value.imag())};
  } else {
    return static_cast<T>(value.real());
  }
}

/// Calls `visit` with a zero of the type.
template <class Visit>
decltype(auto) with_type(math::Scalar scalar, Visit&& visit) {
  switch (scalar) {
    case math::Scalar::float32: return visit(float{});
    case math::Scalar::float64: return visit(double{});
    case math::Scalar::complex64: return visit(Complex<float>{});
    case math::Scalar::complex128: break;
  }
  return visit(Complex<double>{});
}

template <class Visit>
decltype(auto) with_type(math::Index index, Visit&& visit) {
  if (index == math::Index::int32) return visit(std::int32_t{});
  return visit(std::int64_t{});
}

template <class Visit>
decltype(auto) with_types(math::Scalar scalar, math::Index index, Visit&& visit) {
  return with_type(scalar, [&](auto value) -> decltype(auto) {
    return with_type(index, [&](auto position) -> decltype(auto) { return visit(value, position); });
  });
}

}  // namespace plimsoll::detail

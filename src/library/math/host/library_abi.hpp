#pragma once

#include <cstddef>
#include <type_traits>

#include "library/math/numbers.hpp"

// What Plimsoll calls of CBLAS, LAPACKE and FFTW, so that it builds without their headers. A test holds these
// against the real ones.

namespace plimsoll::detail::host_math {

namespace cblas {
constexpr int row_major = 101;
constexpr int column_major = 102;
constexpr int as_is = 111;
constexpr int transpose = 112;
constexpr int adjoint = 113;
constexpr int upper = 121;
constexpr int lower = 122;
constexpr int non_unit = 131;
constexpr int unit = 132;
constexpr int left = 141;
constexpr int right = 142;
}  // namespace cblas

template <class T>
struct RealPart {
  using Type = T;
};
template <class R>
struct RealPart<Complex<R>> {
  using Type = R;
};

/// The functions for one scalar, with 32-bit integers.
template <class T>
struct Blas {
  using Real = typename RealPart<T>::Type;
  using Factor = std::conditional_t<is_complex_number<T>, const void*, T>;
  using In = const void*;
  using Out = void*;

  using Gemm = void(int layout, int transpose_a, int transpose_b, int m, int n, int k, Factor alpha, In a,
                    int lda, In b, int ldb, Factor beta, Out c, int ldc);
  using Gemv = void(int layout, int transpose, int m, int n, Factor alpha, In a, int lda, In x, int incx,
                    Factor beta, Out y, int incy);
  /// Also hemv.
  using Symv = void(int layout, int triangle, int n, Factor alpha, In a, int lda, In x, int incx, Factor beta,
                    Out y, int incy);
  /// Also hemm.
  using Symm = void(int layout, int side, int triangle, int m, int n, Factor alpha, In a, int lda, In b,
                    int ldb, Factor beta, Out c, int ldc);
  /// Also trsv.
  using Trmv = void(int layout, int triangle, int transpose, int diagonal, int n, In a, int lda, Out x,
                    int incx);
  using Trsm = void(int layout, int side, int triangle, int transpose, int diagonal, int m, int n,
                    Factor alpha, In a, int lda, Out b, int ldb);
  /// For a real T, also the herk of its complex type.
  using Syrk = void(int layout, int triangle, int transpose, int n, int k, Factor alpha, In a, int lda,
                    Factor beta, Out c, int ldc);
  using Axpy = void(int n, Factor alpha, In x, int incx, Out y, int incy);
  using Dot = Real(int n, In x, int incx, In y, int incy);
  using DotSub = void(int n, In x, int incx, In y, int incy, Out result);
  using Nrm2 = Real(int n, In x, int incx);
};

namespace lapacke {
constexpr int column_major = 102;
using Getrf = int(int layout, int m, int n, void* a, int lda, int* pivots);
using Potrf = int(int layout, char triangle, int n, void* a, int lda);
}  // namespace lapacke

/// The same in both precisions.
namespace fftw {
constexpr int forward = -1;
constexpr int backward = 1;
constexpr unsigned unaligned = 1U << 1U;
constexpr unsigned preserve_input = 1U << 4U;
constexpr unsigned estimate = 1U << 6U;

struct Dimension {
  std::ptrdiff_t length;
  std::ptrdiff_t input_stride;
  std::ptrdiff_t output_stride;
};

using PlanComplex = void*(int rank, const Dimension* dimensions, int loop_rank, const Dimension* loops,
                          void* input, void* output, int sign, unsigned flags);
/// From reals or to them.
using PlanReal = void*(int rank, const Dimension* dimensions, int loop_rank, const Dimension* loops,
                       void* input, void* output, unsigned flags);
using Execute = void(void* plan, void* input, void* output);
using Destroy = void(void* plan);
using AlignmentOf = int(void* array);
using MakeThreadSafe = void();
}  // namespace fftw

}  // namespace plimsoll::detail::host_math

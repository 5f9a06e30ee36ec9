#pragma once

#include <plimsoll/export.h>

#include <cstdint>
#include <plimsoll/math/shapes.hpp>
#include <string_view>
#include <utility>
#include <vector>

namespace plimsoll::math {

/// The values equal those of plimsoll_operation_kind. Later releases may add more.
enum class Kind : std::uint8_t {
  gemm = 0,
  gemv = 1,
  symv = 2,
  trmv = 3,
  trsv = 4,
  trsm = 5,
  syrk = 6,
  axpy = 7,
  dot = 8,
  nrm2 = 9,
  gemv_batch = 10,
  symv_batch = 11,
  lu = 12,
  lu_solve = 13,
  cholesky = 14,
  cholesky_solve = 15,
  spmv = 16,
  sptrsv = 17,
  sptrsm = 18,
  spmm = 19,
  spgemm = 20,
  spadd = 21,
  sptranspose = 22,
  fft = 23,
  symm = 24,
  hemm = 25,
  copy = 26,
  sparse_to_dense = 27,
  dense_to_sparse = 28,
};

/// Such as "gemm".
PLIMSOLL_API std::string_view name_of(Kind kind);

/// An operation without its data. The functions below make one, and say which of the Arguments it takes.
/// In their formulas a matrix stands for what its Matrix says: transposed, symmetric and so on.
struct Description {
  Kind kind = Kind::gemm;
  Scalar scalar = Scalar::float64;
  Matrix a{};
  Matrix b{};
  Matrix c{};
  /// Of the vectors of axpy, dot and nrm2.
  std::int64_t size = 0;
  /// Positive. The sparse operations take only 1.
  std::int64_t x_stride = 1;
  std::int64_t y_stride = 1;
  Side side = Side::left;
  bool conjugates_x = false;
  std::vector<BatchItem> batch{};
  Fft fft{};
};

// Dense.

/// c = alpha a b + beta c
template <class T>
Description gemm(const Matrix& a, const Matrix& b, const Matrix& c) {
  return {Kind::gemm, scalar_of<T>(), a, b, c};
}
/// c = alpha a b + beta c, or on the right c = alpha b a + beta c, for a symmetric or Hermitian `a`.
template <class T>
Description symm(const Matrix& a, const Matrix& b, const Matrix& c, Side side = Side::left) {
  return {Kind::symm, scalar_of<T>(), a, b, c, 0, 1, 1, side};
}
/// The same, for an `a` that must be Hermitian.
template <class T>
Description hemm(const Matrix& a, const Matrix& b, const Matrix& c, Side side = Side::left) {
  return {Kind::hemm, scalar_of<T>(), a, b, c, 0, 1, 1, side};
}
/// c = alpha a. With `a.transposed()` or `a.adjoint()` it is a transposed copy. The layouts may differ.
template <class T>
Description copy(const Matrix& a, const Matrix& c) {
  return {Kind::copy, scalar_of<T>(), a, {}, c};
}
/// y = alpha a x + beta y
template <class T>
Description gemv(const Matrix& a, std::int64_t x_stride = 1, std::int64_t y_stride = 1) {
  return {Kind::gemv, scalar_of<T>(), a, {}, {}, 0, x_stride, y_stride};
}
/// The same, for a symmetric or Hermitian `a`.
template <class T>
Description symv(const Matrix& a, std::int64_t x_stride = 1, std::int64_t y_stride = 1) {
  return {Kind::symv, scalar_of<T>(), a, {}, {}, 0, x_stride, y_stride};
}
/// x = a x, for a triangular `a`.
template <class T>
Description trmv(const Matrix& a, std::int64_t x_stride = 1) {
  return {Kind::trmv, scalar_of<T>(), a, {}, {}, 0, x_stride};
}
/// x = inverse(a) x, for a triangular `a`.
template <class T>
Description trsv(const Matrix& a, std::int64_t x_stride = 1) {
  return {Kind::trsv, scalar_of<T>(), a, {}, {}, 0, x_stride};
}
/// b = alpha inverse(a) b, or on the right b = alpha b inverse(a), for a triangular `a`.
template <class T>
Description trsm(const Matrix& a, const Matrix& b, Side side = Side::left) {
  return {Kind::trsm, scalar_of<T>(), a, b, {}, 0, 1, 1, side};
}
/// c = alpha a transpose(a) + beta c, in the triangle of a symmetric `c`. For a Hermitian one it is the
/// adjoint, and alpha and beta are real.
template <class T>
Description syrk(const Matrix& a, const Matrix& c) {
  return {Kind::syrk, scalar_of<T>(), a, {}, c};
}
/// y = alpha x + y
template <class T>
Description axpy(std::int64_t size, std::int64_t x_stride = 1, std::int64_t y_stride = 1) {
  return {Kind::axpy, scalar_of<T>(), {}, {}, {}, size, x_stride, y_stride};
}
/// result = the sum of x y: one T in the device's memory.
template <class T>
Description dot(std::int64_t size, std::int64_t x_stride = 1, std::int64_t y_stride = 1) {
  return {Kind::dot, scalar_of<T>(), {}, {}, {}, size, x_stride, y_stride};
}
/// The same with the conjugate of x.
template <class T>
Description dotc(std::int64_t size, std::int64_t x_stride = 1, std::int64_t y_stride = 1) {
  return {Kind::dot, scalar_of<T>(), {}, {}, {}, size, x_stride, y_stride, Side::left, true};
}
/// result = the Euclidean norm of x: one real number in the device's memory.
template <class T>
Description nrm2(std::int64_t size, std::int64_t x_stride = 1) {
  return {Kind::nrm2, scalar_of<T>(), {}, {}, {}, size, x_stride};
}
/// y = alpha a x + beta y for each item.
template <class T>
Description gemv_batch(std::vector<BatchItem> items) {
  return {Kind::gemv_batch, scalar_of<T>(), {}, {}, {}, 0, 1, 1, Side::left, false, std::move(items)};
}
/// The same, for symmetric or Hermitian matrices.
template <class T>
Description symv_batch(std::vector<BatchItem> items) {
  return {Kind::symv_batch, scalar_of<T>(), {}, {}, {}, 0, 1, 1, Side::left, false, std::move(items)};
}

// Factorisations of square matrices, in place and as LAPACK leaves them. Without `result` a factorisation
// waits, and one that breaks down is an Error with ErrorCode::singular. With it, one std::int32_t in the
// device's memory, it does not wait, and leaves there zero or the number of the bad pivot, from 1.
// On SYCL one of more than 64 rows waits in any case, as oneMKL does.

/// P a = L U. `pivots` has one std::int64_t for each row: the row it was exchanged with, from 1.
template <class T>
Description lu(const Matrix& a) {
  return {Kind::lu, scalar_of<T>(), a};
}
/// b = inverse(a) b, from the `a` and `pivots` that lu left.
template <class T>
Description lu_solve(const Matrix& a, const Matrix& b) {
  return {Kind::lu_solve, scalar_of<T>(), a, b};
}
/// For a positive definite `a` that is marked Hermitian, or symmetric if it is real.
template <class T>
Description cholesky(const Matrix& a) {
  return {Kind::cholesky, scalar_of<T>(), a};
}
/// b = inverse(a) b, from the `a` that cholesky left, marked in the same way.
template <class T>
Description cholesky_solve(const Matrix& a, const Matrix& b) {
  return {Kind::cholesky_solve, scalar_of<T>(), a, b};
}

// Sparse. `a` is CSR or CSC. A sparse `c` has the format, the base and the index type of a sparse `a`, and
// its indices ascend.

/// y = alpha a x + beta y, for an `a` of any structure.
template <class T>
Description spmv(const Matrix& a) {
  return {Kind::spmv, scalar_of<T>(), a};
}
/// y = alpha inverse(a) x, for a triangular `a`. To solve in place, give one array as `x` and `y`.
template <class T>
Description sptrsv(const Matrix& a) {
  return {Kind::sptrsv, scalar_of<T>(), a};
}
/// c = alpha inverse(a) b, for a triangular `a` and dense `b` and `c`. To solve in place, give them one
/// shape and one array.
template <class T>
Description sptrsm(const Matrix& a, const Matrix& b, const Matrix& c) {
  return {Kind::sptrsm, scalar_of<T>(), a, b, c};
}
/// c = alpha a b + beta c, for dense `b` and `c`.
template <class T>
Description spmm(const Matrix& a, const Matrix& b, const Matrix& c) {
  return {Kind::spmm, scalar_of<T>(), a, b, c};
}
/// c = alpha a b, all sparse. Operation::count comes first. Entries that cancel stay in `c`.
template <class T>
Description spgemm(const Matrix& a, const Matrix& b) {
  return {Kind::spgemm, scalar_of<T>(), a, b};
}
/// c = alpha a + beta b, likewise. Here beta is 1 unless it is given.
template <class T>
Description spadd(const Matrix& a, const Matrix& b) {
  return {Kind::spadd, scalar_of<T>(), a, b};
}
/// c = the transpose of `a` as it is stored, or with `a.adjoint()` the adjoint. `c` has as many nonzeros.
template <class T>
Description sptranspose(const Matrix& a) {
  return {Kind::sptranspose, scalar_of<T>(), a};
}
/// c = a, for an `a` of any structure and a dense `c`, all of which is written.
template <class T>
Description sparse_to_dense(const Matrix& a, const Matrix& c) {
  return {Kind::sparse_to_dense, scalar_of<T>(), a, {}, c};
}
/// c = the entries of the dense `a` that are not zero. `c` gives the format, and its nonzeros are ignored:
/// Operation::count comes first, and again whenever the zeros of `a` are in other places.
template <class T>
Description dense_to_sparse(const Matrix& a, const Matrix& c) {
  return {Kind::dense_to_sparse, scalar_of<T>(), a, {}, c};
}

/// y = the transform of x. In place there is no y. Real arrays must be aligned as complex ones.
template <class T>
Description fft(const Fft& transform) {
  return {Kind::fft, scalar_of<T>(), {}, {}, {}, 0, 1, 1, Side::left, false, {}, transform};
}

}  // namespace plimsoll::math

// Dense math and transforms on the host, against direct calls of the libraries that do the work.

#include <cblas.h>
#include <fftw3.h>
#include <fmt/format.h>

#include <complex>
#include <plimsoll/math.hpp>
#include <vector>

#include "race.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are LAPACK's.
extern "C" {
void dgetrf_(const int* rows, const int* columns, double* a, const int* leading, int* pivots, int* info);
void dpotrf_(const char* triangle, const int* rows, double* a, const int* leading, int* info, std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace bench {
namespace {

namespace math = plimsoll::math;

/// `prepare` is a part of both sides.
template <class Theirs, class Prepare = void (*)()>
void race_operation(
    const plimsoll::Stream& stream, int size, const math::Description& description,
    const math::Arguments& arguments, Theirs theirs, Prepare prepare = [] {}) {
  math::Operation operation{stream.device(), description};
  race(
      fmt::format("{} and wait, n = {}", name_of(description.kind), size), 0,
      description.kind == math::Kind::fft ? "FFTW" : "OpenBLAS",
      [&] { prepare(), operation.run(stream, arguments), stream.synchronize(); },
      [&] { prepare(), theirs(); });
}

void race_vectors(const plimsoll::Stream& stream, int n) {
  const auto count = static_cast<std::size_t>(n);
  std::vector<double> x(count, 1);
  std::vector<double> y(count, 1);
  double result = 0;
  race_operation(stream, n, math::dot<double>(n), {.x = x.data(), .y = y.data(), .result = &result},
                 [&] { result = cblas_ddot(n, x.data(), 1, y.data(), 1); });
  race_operation(stream, n, math::axpy<double>(n), {.x = x.data(), .y = y.data()},
                 [&] { cblas_daxpy(n, 1, x.data(), 1, y.data(), 1); });
  race_operation(stream, n, math::nrm2<double>(n), {.x = x.data(), .result = &result},
                 [&] { result = cblas_dnrm2(n, x.data(), 1); });

  std::vector<std::complex<double>> spectrum((count / 2) + 1);
  fftw_plan plan =
      fftw_plan_dft_r2c_1d(n, x.data(), reinterpret_cast<fftw_complex*>(spectrum.data()), FFTW_ESTIMATE);
  race_operation(stream, n, math::fft<double>({.lengths = {n}}), {.x = x.data(), .y = spectrum.data()},
                 [&] { fftw_execute(plan); });
  fftw_destroy_plan(plan);
}

void race_matrices(const plimsoll::Stream& stream, int n) {
  const auto rows = static_cast<std::size_t>(n);
  std::vector<double> a(rows * rows, 1);
  for (std::size_t row = 0; row < rows; ++row) a[row * (rows + 1)] = n + 1;
  std::vector<double> c = a;
  const auto restore = [&] { c = a; };
  const math::Matrix square = math::dense(n, n);
  constexpr auto lower = math::Triangle::lower;
  race_operation(stream, n, math::gemv<double>(square), {.a = a.data(), .x = a.data(), .y = c.data()}, [&] {
    cblas_dgemv(CblasColMajor, CblasNoTrans, n, n, 1, a.data(), n, a.data(), 1, 0, c.data(), 1);
  });
  race_operation(stream, n, math::gemm<double>(square, square, square),
                 {.a = a.data(), .b = a.data(), .c = c.data()}, [&] {
                   cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a.data(), n, a.data(),
                               n, 0, c.data(), n);
                 });
  race_operation(
      stream, n, math::trsm<double>(square.triangular(lower), square), {.a = a.data(), .b = c.data()},
      [&] {
        cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, n, n, 1, a.data(), n,
                    c.data(), n);
      },
      restore);
  std::vector<std::int64_t> pivots(rows);
  std::vector<int> short_pivots(rows);
  int info = 0;
  race_operation(
      stream, n, math::lu<double>(square), {.a = c.data(), .pivots = pivots.data()},
      [&] { dgetrf_(&n, &n, c.data(), &n, short_pivots.data(), &info); }, restore);
  race_operation(
      stream, n, math::cholesky<double>(square.symmetric(lower)), {.a = c.data()},
      [&] { dpotrf_("L", &n, c.data(), &n, &info, 1); }, restore);
}

}  // namespace

void race_host_math(const plimsoll::Stream& stream) {
  for (const int n : {256, 1 << 20}) race_vectors(stream, n);
  for (const int n : {16, 512}) race_matrices(stream, n);
}

}  // namespace bench

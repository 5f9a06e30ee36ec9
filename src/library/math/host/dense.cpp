#include <cmath>
#include <cstring>
#include <string>

#include "library/driver/host/host_driver.hpp"
#include "library/math/host/libraries.hpp"
#include "library/math/host/library_abi.hpp"
#include "library/math/host/plans.hpp"
#include "library/math/host/steps.hpp"

namespace plimsoll::detail::host_math {
namespace {

/// A matrix in the words of CBLAS. The normal form has made sure that the numbers fit.
struct BlasMatrix {
  explicit BlasMatrix(const math::Matrix& m) noexcept
      : layout{is_row_major(m) ? cblas::row_major : cblas::column_major},
        transpose{is_adjoint(m) ? cblas::adjoint : (is_transposed(m) ? cblas::transpose : cblas::as_is)},
        triangle{is_lower(m) ? cblas::lower : cblas::upper},
        diagonal{is_unit(m) ? cblas::unit : cblas::non_unit},
        rows{static_cast<int>(m.rows)},
        columns{static_cast<int>(m.columns)},
        width{static_cast<int>(width_of(m))},
        leading{static_cast<int>(m.leading)} {}

  int layout;
  int transpose;
  int triangle;
  int diagonal;
  int rows;
  int columns;
  int width;
  int leading;
};

/// CBLAS takes a real factor by value and a complex one by address.
template <class T>
class BlasFactor {
 public:
  explicit BlasFactor(std::complex<double> value) noexcept : value_{number_from<T>(value)} {}
  operator typename Blas<T>::Factor() const noexcept {
    if constexpr (is_complex_number<T>) {
      return &value_;
    } else {
      return value_;
    }
  }

 private:
  T value_;
};

/// One operation's function and sizes. Each member that takes a call is the kernel of some operations.
class BlasCall {
 public:
  using Body = void (BlasCall::*)(const Call&) const;

  BlasCall(const math::Description& d, void* function) noexcept
      : function_{function},
        scalar_{d.scalar},
        a_{d.a},
        b_{d.b},
        c_{d.c},
        side_{d.side == math::Side::left ? cblas::left : cblas::right},
        size_{d.kind <= math::Kind::symv ? height_of(d.a) : d.size},
        x_stride_{static_cast<int>(d.x_stride)},
        y_stride_{static_cast<int>(d.y_stride)} {}

  template <class T>
  void gemm(const Call& call) const {
    as<typename Blas<T>::Gemm>()(c_.layout, a_.transpose, b_.transpose, c_.rows, c_.columns, a_.width,
                                 BlasFactor<T>{call.alpha}, call.a.values, a_.leading, call.b.values,
                                 b_.leading, BlasFactor<T>{call.beta}, call.c.values, c_.leading);
  }

  /// Also hemm.
  template <class T>
  void symm(const Call& call) const {
    as<typename Blas<T>::Symm>()(c_.layout, side_, a_.triangle, c_.rows, c_.columns,
                                 BlasFactor<T>{call.alpha}, call.a.values, a_.leading, call.b.values,
                                 b_.leading, BlasFactor<T>{call.beta}, call.c.values, c_.leading);
  }

  template <class T>
  void gemv(const Call& call) const {
    as<typename Blas<T>::Gemv>()(a_.layout, a_.transpose, a_.rows, a_.columns, BlasFactor<T>{call.alpha},
                                 call.a.values, a_.leading, call.x, x_stride_,
                                 BlasFactor<T>{beta_for_y(call)}, call.y, y_stride_);
  }

  template <class T>
  void symv(const Call& call) const {
    as<typename Blas<T>::Symv>()(a_.layout, a_.triangle, a_.rows, BlasFactor<T>{call.alpha}, call.a.values,
                                 a_.leading, call.x, x_stride_, BlasFactor<T>{beta_for_y(call)}, call.y,
                                 y_stride_);
  }

  /// CBLAS has no complex symv. A vector with gaps is a row-major matrix of one column.
  template <class T>
  void symv_by_symm(const Call& call) const {
    const bool is_lower_by_rows = (a_.triangle == cblas::lower) == (a_.layout == cblas::row_major);
    as<typename Blas<T>::Symm>()(cblas::row_major, cblas::left,
                                 is_lower_by_rows ? cblas::lower : cblas::upper, a_.rows, 1,
                                 BlasFactor<T>{call.alpha}, call.a.values, a_.leading, call.x, x_stride_,
                                 BlasFactor<T>{call.beta}, call.y, y_stride_);
  }

  void trmv(const Call& call) const {
    as<Blas<float>::Trmv>()(a_.layout, a_.triangle, a_.transpose, a_.diagonal, a_.rows, call.a.values,
                            a_.leading, call.x, x_stride_);
  }

  template <class T>
  void trsm(const Call& call) const {
    as<typename Blas<T>::Trsm>()(b_.layout, side_, a_.triangle, a_.transpose, a_.diagonal, b_.rows,
                                 b_.columns, BlasFactor<T>{call.alpha}, call.a.values, a_.leading,
                                 call.b.values, b_.leading);
  }

  /// T is the type of the factors.
  template <class T>
  void syrk(const Call& call) const {
    as<typename Blas<T>::Syrk>()(c_.layout, c_.triangle, a_.transpose, c_.rows, a_.width,
                                 BlasFactor<T>{call.alpha}, call.a.values, a_.leading,
                                 BlasFactor<T>{call.beta}, call.c.values, c_.leading);
  }

  template <class T>
  void axpy(const Call& call) const {
    in_pieces(call, [&](int size, void* x, void* y) {
      as<typename Blas<T>::Axpy>()(size, BlasFactor<T>{call.alpha}, x, x_stride_, y, y_stride_);
    });
  }

  template <class T>
  void dot(const Call& call) const {
    T sum{};
    in_pieces(call, [&](int size, void* x, void* y) {
      T piece{};
      if constexpr (is_complex_number<T>) {
        as<typename Blas<T>::DotSub>()(size, x, x_stride_, y, y_stride_, &piece);
      } else {
        piece = as<typename Blas<T>::Dot>()(size, x, x_stride_, y, y_stride_);
      }
      sum += piece;
    });
    *static_cast<T*>(call.result) = sum;
  }

  template <class R>
  void nrm2(const Call& call) const {
    R norm = 0;
    in_pieces(call, [&](int size, void* x, void* /*y*/) {
      norm = std::hypot(norm, as<typename Blas<R>::Nrm2>()(size, x, x_stride_));
    });
    *static_cast<R*>(call.result) = norm;
  }

  /// LAPACK's 32-bit pivots go into the first half of the caller's, and are widened from the last.
  void lu(const Call& call) const {
    auto* const pivots = static_cast<std::byte*>(call.pivots);
    *static_cast<std::int32_t*>(call.result) = as<lapacke::Getrf>()(
        lapacke::column_major, a_.rows, a_.rows, call.a.values, a_.leading, static_cast<int*>(call.pivots));
    for (auto row = static_cast<std::size_t>(a_.rows); row-- != 0;) {
      int narrow = 0;
      std::memcpy(&narrow, pivots + (row * sizeof narrow), sizeof narrow);
      const std::int64_t wide = narrow;
      std::memcpy(pivots + (row * sizeof wide), &wide, sizeof wide);
    }
  }

  template <class R>
  void cholesky(const Call& call) const {
    int status = as<lapacke::Potrf>()(lapacke::column_major, a_.triangle == cblas::lower ? 'L' : 'U', a_.rows,
                                      call.a.values, a_.leading);
    // OpenBLAS lets a pivot pass that is no number.
    for (int row = 0; status == 0 && row < a_.rows; ++row) {
      const void* pivot = element_at(scalar_, call.a.values, row * (std::int64_t{a_.leading} + 1));
      if (std::isnan(*static_cast<const R*>(pivot))) status = row + 1;
    }
    *static_cast<std::int32_t*>(call.result) = status;
  }

 private:
  template <class Signature>
  [[nodiscard]] Signature* as() const noexcept {
    return reinterpret_cast<Signature*>(function_);
  }

  /// Some releases of OpenBLAS multiply y by a beta of zero, which keeps what is no number.
  [[nodiscard]] std::complex<double> beta_for_y(const Call& call) const noexcept {
    if (call.beta != 0.0) return call.beta;
    scale_vector(scalar_, call.y, size_, y_stride_, 0);
    return 1;
  }

  /// Pieces of the vectors in which even the index of the last real number fits 32 bits.
  template <class Visit>
  void in_pieces(const Call& call, Visit visit) const {
    const std::int64_t most = std::max(1, (1 << 29) / std::max(x_stride_, y_stride_));
    for (std::int64_t first = 0; first < size_; first += most) {
      visit(static_cast<int>(std::min(most, size_ - first)), element_at(scalar_, call.x, first * x_stride_),
            call.y != nullptr ? element_at(scalar_, call.y, first * y_stride_) : nullptr);
    }
  }

  void* function_;
  math::Scalar scalar_;
  BlasMatrix a_;
  BlasMatrix b_;
  BlasMatrix c_;
  int side_;
  /// Of y.
  std::int64_t size_;
  int x_stride_;
  int y_stride_;
};

struct BlasRoutine {
  /// Without the letter of the scalar.
  const char* name;
  BlasCall::Body body;
};

template <class T>
BlasRoutine routine_of(const math::Description& d) {
  using enum math::Kind;
  using R = typename Blas<T>::Real;
  switch (d.kind) {
    case gemm: return {"gemm", &BlasCall::gemm<T>};
    case symm:
    case hemm: return {is_hermitian(d.a) ? "hemm" : "symm", &BlasCall::symm<T>};
    case gemv: return {"gemv", &BlasCall::gemv<T>};
    case symv:
      if (is_complex_number<T> && !is_hermitian(d.a)) return {"symm", &BlasCall::symv_by_symm<T>};
      return {is_complex_number<T> ? "hemv" : "symv", &BlasCall::symv<T>};
    case trmv: return {"trmv", &BlasCall::trmv};
    case trsv: return {"trsv", &BlasCall::trmv};
    case trsm: return {"trsm", &BlasCall::trsm<T>};
    case syrk:
      if (is_hermitian(d.c)) return {"herk", &BlasCall::syrk<R>};
      return {"syrk", &BlasCall::syrk<T>};
    case axpy: return {"axpy", &BlasCall::axpy<T>};
    case dot:
      return {is_complex_number<T> ? (d.conjugates_x ? "dotc_sub" : "dotu_sub") : "dot", &BlasCall::dot<T>};
    case nrm2: return {"nrm2", &BlasCall::nrm2<R>};
    case lu: return {"getrf", &BlasCall::lu};
    default: return {"potrf", &BlasCall::cholesky<R>};
  }
}

/// Tells whether a run takes less time than to hand it to a stream's thread.
bool is_short(const math::Description& d) {
  using enum math::Kind;
  const auto is_small = [&](std::int64_t elements) {
    return static_cast<std::size_t>(elements) <= most_bytes_of_short_work / bytes_of(d.scalar);
  };
  if (d.kind == dot || d.kind == nrm2 || d.kind == axpy) return is_small(d.size);
  if (d.kind == gemv || d.kind == symv || d.kind == trmv || d.kind == trsv)
    return is_small(d.a.rows * d.a.columns);
  constexpr std::int64_t most_rows = 32;
  return std::max({d.a.rows, d.a.columns, d.b.rows, d.b.columns, d.c.rows, d.c.columns}) <= most_rows;
}

char letter_of(math::Scalar scalar) { return std::string_view{"sdcz"}[static_cast<std::size_t>(scalar)]; }

}  // namespace

void plan_dense(TaskPlan& plan, const math::Description& d) {
  const BlasRoutine routine = with_type(d.scalar, [&]<class T>(T) { return routine_of<T>(d); });
  std::string name;
  if (d.kind == math::Kind::nrm2 && is_complex(d.scalar)) name += letter_of(real_of(d.scalar));
  name += letter_of(d.scalar);
  name += routine.name;
  const bool is_lapack = d.kind == math::Kind::lu || d.kind == math::Kind::cholesky;
  const BlasCall blas{d, is_lapack ? find_lapacke(name) : find_cblas(name)};
  plan.add({is_lapack ? "lapacke" : "openblas"}, [blas, body = routine.body](const Call& call) {
    const std::lock_guard inside{blas_limiter()};
    (blas.*body)(call);
  });
  if (!is_short(d)) return;
  plan.allow_runs_at_once([blas, body = routine.body](const Call& call) {
    const std::unique_lock inside{blas_limiter(), std::try_to_lock};
    if (inside) (blas.*body)(call);
    return inside.owns_lock();
  });
}

}  // namespace plimsoll::detail::host_math

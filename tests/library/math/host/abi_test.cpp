// Holds Plimsoll's own declarations of CBLAS, LAPACKE and FFTW against their headers. To compile is to pass.

#include <cblas.h>
#include <fftw3.h>
#include <lapacke.h>

#include <algorithm>

#include "library/math/host/library_abi.hpp"

namespace plimsoll::detail::host_math {
namespace {

/// Passed the same way. A pointer to void stands for any other that is no less constant.
template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using OurTarget = std::remove_pointer_t<Ours>;
    using TheirTarget = std::remove_pointer_t<Theirs>;
    if constexpr (std::is_void_v<OurTarget>) {
      return std::is_const_v<TheirTarget> || !std::is_const_v<OurTarget>;
    } else {
      return sizeof(OurTarget) == sizeof(TheirTarget);
    }
  } else if constexpr (std::is_enum_v<Theirs>) {
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  } else {
    return std::is_same_v<Ours, Theirs>;
  }
}

template <class Ours, class Theirs>
constexpr bool is_signature = false;
template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool is_signature<OurResult(Ours...), TheirResult (*)(Theirs...)> =
    std::min({is_passed_alike<OurResult, TheirResult>(), is_passed_alike<Ours, Theirs>()...});

template <class Ours, class... Theirs>
constexpr bool declares(Theirs... /*functions*/) {
  return (is_signature<Ours, Theirs> && ...);
}

using S = Blas<float>;
using D = Blas<double>;
using C = Blas<Complex<float>>;
using Z = Blas<Complex<double>>;

static_assert(!declares<S::Gemm>(cblas_dgemm) && !declares<D::Nrm2>(cblas_scnrm2));

#define PLIMSOLL_CHECK_ALL(Signature, name)                                                       \
  static_assert(declares<S::Signature>(cblas_s##name) && declares<D::Signature>(cblas_d##name) && \
                declares<C::Signature>(cblas_c##name) && declares<Z::Signature>(cblas_z##name))
PLIMSOLL_CHECK_ALL(Gemm, gemm);
PLIMSOLL_CHECK_ALL(Gemv, gemv);
PLIMSOLL_CHECK_ALL(Symm, symm);
PLIMSOLL_CHECK_ALL(Trsm, trsm);
PLIMSOLL_CHECK_ALL(Syrk, syrk);
PLIMSOLL_CHECK_ALL(Axpy, axpy);
static_assert(declares<S::Symv>(cblas_ssymv) && declares<D::Symv>(cblas_dsymv));
static_assert(declares<C::Symv>(cblas_chemv) && declares<Z::Symv>(cblas_zhemv));
static_assert(declares<S::Trmv>(cblas_strmv, cblas_dtrmv, cblas_ctrmv, cblas_ztrmv));
static_assert(declares<S::Trmv>(cblas_strsv, cblas_dtrsv, cblas_ctrsv, cblas_ztrsv));
static_assert(declares<S::Syrk>(cblas_cherk) && declares<D::Syrk>(cblas_zherk));
static_assert(declares<S::Dot>(cblas_sdot) && declares<D::Dot>(cblas_ddot));
static_assert(declares<C::DotSub>(cblas_cdotu_sub, cblas_cdotc_sub));
static_assert(declares<Z::DotSub>(cblas_zdotu_sub, cblas_zdotc_sub));
static_assert(declares<S::Nrm2>(cblas_snrm2, cblas_scnrm2) && declares<D::Nrm2>(cblas_dnrm2, cblas_dznrm2));

static_assert(cblas::row_major == CblasRowMajor && cblas::column_major == CblasColMajor);
static_assert(cblas::as_is == CblasNoTrans && cblas::transpose == CblasTrans &&
              cblas::adjoint == CblasConjTrans);
static_assert(cblas::upper == CblasUpper && cblas::lower == CblasLower);
static_assert(cblas::non_unit == CblasNonUnit && cblas::unit == CblasUnit);
static_assert(cblas::left == CblasLeft && cblas::right == CblasRight);

static_assert(declares<lapacke::Getrf>(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work, LAPACKE_cgetrf_work,
                                       LAPACKE_zgetrf_work));
static_assert(declares<lapacke::Potrf>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work, LAPACKE_cpotrf_work,
                                       LAPACKE_zpotrf_work));

static_assert(declares<fftw::PlanComplex>(fftw_plan_guru64_dft, fftwf_plan_guru64_dft));
static_assert(declares<fftw::PlanReal>(fftw_plan_guru64_dft_r2c, fftwf_plan_guru64_dft_r2c,
                                       fftw_plan_guru64_dft_c2r, fftwf_plan_guru64_dft_c2r));
static_assert(declares<fftw::Execute>(fftw_execute_dft, fftwf_execute_dft, fftw_execute_dft_r2c,
                                      fftwf_execute_dft_r2c, fftw_execute_dft_c2r, fftwf_execute_dft_c2r));
static_assert(declares<fftw::Destroy>(fftw_destroy_plan, fftwf_destroy_plan));
static_assert(declares<fftw::AlignmentOf>(fftw_alignment_of, fftwf_alignment_of));
static_assert(declares<fftw::MakeThreadSafe>(fftw_make_planner_thread_safe, fftwf_make_planner_thread_safe));
static_assert(offsetof(fftw::Dimension, length) == offsetof(fftw_iodim64, n));
static_assert(offsetof(fftw::Dimension, input_stride) == offsetof(fftw_iodim64, is));
static_assert(offsetof(fftw::Dimension, output_stride) == offsetof(fftw_iodim64, os));

// NOLINTBEGIN(misc-redundant-expression)
static_assert(lapacke::column_major == LAPACK_COL_MAJOR);
static_assert(fftw::forward == FFTW_FORWARD && fftw::backward == FFTW_BACKWARD);
static_assert(fftw::unaligned == FFTW_UNALIGNED && fftw::preserve_input == FFTW_PRESERVE_INPUT);
static_assert(fftw::estimate == FFTW_ESTIMATE);
// NOLINTEND(misc-redundant-expression)

}  // namespace
}  // namespace plimsoll::detail::host_math

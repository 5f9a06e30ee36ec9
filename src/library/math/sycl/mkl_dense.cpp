#include <oneapi/mkl/blas.hpp>
#include <oneapi/mkl/lapack.hpp>

#include "library/math/sycl/factor_kernels.hpp"
#include "library/math/sycl/mkl_errors.hpp"
#include "library/math/sycl/mkl_memory.hpp"

namespace plimsoll::detail::sycl_math {
namespace {

namespace mkl = oneapi::mkl;

template <class Visit>
void with_mkl_type(math::Scalar scalar, Visit visit) {
  with_type(scalar, [&]<class T>(T) {
    if constexpr (is_complex_number<T>) {
      visit(std::complex<decltype(T::re)>{});
    } else {
      visit(T{});
    }
  });
}

mkl::transpose transpose_of(const math::Matrix& m) {
  if (is_adjoint(m)) return mkl::transpose::conjtrans;
  return is_transposed(m) ? mkl::transpose::trans : mkl::transpose::nontrans;
}
mkl::uplo triangle_of(const math::Matrix& m) { return is_lower(m) ? mkl::uplo::lower : mkl::uplo::upper; }
mkl::diag diagonal_of(const math::Matrix& m) { return is_unit(m) ? mkl::diag::unit : mkl::diag::nonunit; }

// The layouts are two namespaces with the same functions.
#define PLIMSOLL_BLAS(function, ...)                                             \
  (is_row_major(d.a) ? mkl::blas::row_major::function(queue, __VA_ARGS__, after) \
                     : mkl::blas::column_major::function(queue, __VA_ARGS__, after))

template <class T>
struct BlasCall {
  static constexpr bool is_real = std::is_floating_point_v<T>;
  using Real = decltype(std::real(T{}));

  static T scalar_from(std::complex<double> value) {
    if constexpr (is_real) {
      return static_cast<T>(value.real());
    } else {
      return T{value};
    }
  }

  const math::Description& d;
  const Call& call;
  sycl::queue& queue;
  const Events& after;
  T alpha = scalar_from(call.alpha);
  T beta = scalar_from(call.beta);
  const T* a = static_cast<const T*>(call.a.values);
  T* b = static_cast<T*>(call.b.values);
  T* c = static_cast<T*>(call.c.values);
  T* x = static_cast<T*>(call.x);
  T* y = static_cast<T*>(call.y);

  [[nodiscard]] sycl::event submit() const {
    const mkl::side side = d.side == math::Side::left ? mkl::side::left : mkl::side::right;
    switch (d.kind) {
      case math::Kind::gemm:
        return PLIMSOLL_BLAS(gemm, transpose_of(d.a), transpose_of(d.b), d.c.rows, d.c.columns, width_of(d.a),
                             alpha, a, d.a.leading, b, d.b.leading, beta, c, d.c.leading);
      case math::Kind::symm:
      case math::Kind::hemm: return symm(side);
      case math::Kind::gemv:
        return PLIMSOLL_BLAS(gemv, transpose_of(d.a), d.a.rows, d.a.columns, alpha, a, d.a.leading, x,
                             d.x_stride, beta, y, d.y_stride);
      case math::Kind::symv: return symv();
      case math::Kind::trmv:
        return PLIMSOLL_BLAS(trmv, triangle_of(d.a), transpose_of(d.a), diagonal_of(d.a), d.a.rows, a,
                             d.a.leading, x, d.x_stride);
      case math::Kind::trsv:
        return PLIMSOLL_BLAS(trsv, triangle_of(d.a), transpose_of(d.a), diagonal_of(d.a), d.a.rows, a,
                             d.a.leading, x, d.x_stride);
      case math::Kind::trsm:
        return PLIMSOLL_BLAS(trsm, side, triangle_of(d.a), transpose_of(d.a), diagonal_of(d.a), d.b.rows,
                             d.b.columns, alpha, a, d.a.leading, b, d.b.leading);
      case math::Kind::syrk: return syrk();
      case math::Kind::axpy: return PLIMSOLL_BLAS(axpy, d.size, alpha, x, d.x_stride, y, d.y_stride);
      case math::Kind::dot: return dot();
      default: return PLIMSOLL_BLAS(nrm2, d.size, x, d.x_stride, static_cast<Real*>(call.result));
    }
  }

  [[nodiscard]] sycl::event symm(mkl::side side) const {
    if constexpr (!is_real) {
      if (is_hermitian(d.a)) {
        return PLIMSOLL_BLAS(hemm, side, triangle_of(d.a), d.c.rows, d.c.columns, alpha, a, d.a.leading, b,
                             d.b.leading, beta, c, d.c.leading);
      }
    }
    return PLIMSOLL_BLAS(symm, side, triangle_of(d.a), d.c.rows, d.c.columns, alpha, a, d.a.leading, b,
                         d.b.leading, beta, c, d.c.leading);
  }

  [[nodiscard]] sycl::event symv() const {
    if constexpr (!is_real) {
      if (is_hermitian(d.a)) {
        return PLIMSOLL_BLAS(hemv, triangle_of(d.a), d.a.rows, alpha, a, d.a.leading, x, d.x_stride, beta, y,
                             d.y_stride);
      }
    }
    return PLIMSOLL_BLAS(symv, triangle_of(d.a), d.a.rows, alpha, a, d.a.leading, x, d.x_stride, beta, y,
                         d.y_stride);
  }

  [[nodiscard]] sycl::event syrk() const {
    if constexpr (!is_real) {
      if (is_hermitian(d.c)) {
        return PLIMSOLL_BLAS(herk, triangle_of(d.c), transpose_of(d.a), d.c.rows, width_of(d.a), alpha.real(),
                             a, d.a.leading, beta.real(), c, d.c.leading);
      }
    }
    return PLIMSOLL_BLAS(syrk, triangle_of(d.c), transpose_of(d.a), d.c.rows, width_of(d.a), alpha, a,
                         d.a.leading, beta, c, d.c.leading);
  }

  [[nodiscard]] sycl::event dot() const {
    T* const result = static_cast<T*>(call.result);
    if constexpr (is_real) {
      return PLIMSOLL_BLAS(dot, d.size, x, d.x_stride, y, d.y_stride, result);
    } else {
      if (d.conjugates_x) return PLIMSOLL_BLAS(dotc, d.size, x, d.x_stride, y, d.y_stride, result);
      return PLIMSOLL_BLAS(dotu, d.size, x, d.x_stride, y, d.y_stride, result);
    }
  }
};

#undef PLIMSOLL_BLAS

/// oneMKL tells of a bad pivot by an exception, so it waits for its own work.
template <class T>
void factorise(Chain& chain, const math::Matrix& a, const Call& call, std::int64_t scratch_size) {
  auto* const values = static_cast<T*>(call.a.values);
  auto* const scratch = reinterpret_cast<T*>(call.scratch);
  // Its own wait would stall every thread's submissions while a host_task is ahead of it.
  chain.wait();
  std::int32_t status = 0;
  try {
    chain.then([&](const Events& after) {
      if (is_mirrored(a)) {
        return mkl::lapack::potrf(chain.queue(), triangle_of(a), a.rows, values, a.leading, scratch,
                                  scratch_size, after);
      }
      return mkl::lapack::getrf(chain.queue(), a.rows, a.rows, values, a.leading,
                                static_cast<std::int64_t*>(call.pivots), scratch, scratch_size, after);
    });
  } catch (const mkl::lapack::computation_error& error) {
    status = static_cast<std::int32_t>(error.info());
  }
  chain.launch({}, StoreStatus{static_cast<std::int32_t*>(call.result), status});
}

/// Unlike oneMKL's, it neither waits nor allocates a place for its status.
void add_one_group(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  // The factor of the transpose is the transpose of the factor.
  const math::Matrix a = is_mirrored(d.a) && !is_lower(d.a) ? flipped(d.a) : d.a;
  const Grid grid{1, std::min<std::int64_t>(target.group_size, target.is_cpu ? 8 : 64)};
  plan.add({"one_group"}, [=, scalar = d.scalar](Chain& chain, const Call& call) {
    with_type(scalar, [&]<class T>(T) {
      chain.launch(grid, FactoriseSmall<T>{dense_of<T>(call.a.values, a), a.rows,
                                           static_cast<std::int64_t*>(call.pivots),
                                           static_cast<std::int32_t*>(call.result)});
    });
  });
}

}  // namespace

void plan_blas(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  const math::Needs needs{.algorithm = "onemkl",
                          .scratch_bytes = mkl_temporary_bytes(target, d),
                          .vendor_bytes = prepare_mkl(target, d)};
  with_mkl_type(d.scalar, [&]<class T>(T) {
    plan.add(needs, [d, &target, bytes = needs.scratch_bytes](Chain& chain, const Call& call) {
      // Given no events, oneMKL computes a processor's dot at once, ahead of what is in an in-order queue.
      if (d.kind == math::Kind::dot) chain.spell_out();
      run_in_scratch(target, chain, {address_of(call.scratch), bytes}, [&] {
        chain.then([&](const Events& after) {
          return in_mkl([&] { return BlasCall<T>{d, call, chain.queue(), after}.submit(); });
        });
      });
    });
  });
}

void plan_factorisation(ChainedPlan& plan, const SyclDevice& target, const math::Description& d) {
  if (d.a.rows <= 64) add_one_group(plan, target, d);
  with_mkl_type(d.scalar, [&]<class T>(T) {
    const math::Matrix a = d.a;
    sycl::queue& queue = target.default_queue();
    const std::int64_t size = in_mkl([&] {
      return is_mirrored(a) ? mkl::lapack::potrf_scratchpad_size<T>(queue, triangle_of(a), a.rows, a.leading)
                            : mkl::lapack::getrf_scratchpad_size<T>(queue, a.rows, a.rows, a.leading);
    });
    prepare_mkl(target, d);
    plan.add({"onemkl", bytes_of(d.scalar, size)}, [=, &target](Chain& chain, const Call& call) {
      run_in_scratch(target, chain, {}, [&] { in_mkl([&] { factorise<T>(chain, a, call, size); }); });
    });
  });
}

}  // namespace plimsoll::detail::sycl_math

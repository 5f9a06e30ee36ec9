#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "library/math/cuda/card.hpp"

// cuBLAS has no query for a call's workspace, but for gemm through cuBLASLt. The sizes here are what version
// 13 writes to, as bench/math_cuda.cpp shows. With less it takes a slower way or refuses, and only trmv
// allocates.

namespace plimsoll::detail::nvidia {
namespace {

using math::Kind;

cublasDiagType_t diagonal_of(const math::Matrix& m) {
  return is_unit(m) ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
}
int narrow(std::int64_t value) { return static_cast<int>(value); }

/// The algorithm that cuBLASLt ranks first for one column-major product, with its exact workspace.
class TunedGemm {
 public:
  TunedGemm(cublasLtHandle_t handle, const math::Description& d) : handle_{handle}, scalar_{d.scalar} {
    const cudaDataType type = data_type(d.scalar);
    PLIMSOLL_CHECKED(blas_lt, cublasLtMatmulDescInit_internal, &product_, sizeof product_,
                     is_double(d.scalar) ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, type);
    for (const auto& [attribute, operation] : {std::pair{CUBLASLT_MATMUL_DESC_TRANSA, blas_operation(d.a)},
                                               std::pair{CUBLASLT_MATMUL_DESC_TRANSB, blas_operation(d.b)}}) {
      PLIMSOLL_CHECKED(blas_lt, cublasLtMatmulDescSetAttribute, &product_, attribute, &operation,
                       sizeof operation);
    }
    for (const auto& [layout, m] : {std::pair{&a_, d.a}, std::pair{&b_, d.b}, std::pair{&c_, d.c}}) {
      PLIMSOLL_CHECKED(blas_lt, cublasLtMatrixLayoutInit_internal, layout, sizeof *layout, type,
                       static_cast<std::uint64_t>(m.rows), static_cast<std::uint64_t>(m.columns), m.leading);
    }
    // What NVIDIA advises for its largest cards.
    const std::uint64_t most_bytes = std::uint64_t{32} << 20U;
    cublasLtMatmulPreferenceOpaque_t preference{};
    PLIMSOLL_CHECKED(blas_lt, cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
    PLIMSOLL_CHECKED(blas_lt, cublasLtMatmulPreferenceSetAttribute, &preference,
                     CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &most_bytes, sizeof most_bytes);
    int count = 0;
    const cublasStatus_t status = PLIMSOLL_NVIDIA(blas_lt, cublasLtMatmulAlgoGetHeuristic)(
        handle, &product_, &a_, &b_, &c_, &c_, &preference, 1, &best_, &count);
    is_found_ = status == CUBLAS_STATUS_SUCCESS && count != 0;
  }

  [[nodiscard]] std::size_t workspace_bytes() const noexcept { return is_found_ ? best_.workspaceSize : 0; }

  /// False, having done nothing, if the arrays are less aligned than the ranking assumed.
  bool try_run(const Call& call, const void* a, const void* b, void* c) {
    if (!is_found_ || (address_of(a) | address_of(b) | address_of(c)) % 256 != 0) return false;
    PLIMSOLL_CHECKED(blas_lt, cublasLtMatmul, handle_, &product_, Coefficient{scalar_, call.alpha}.get(), a,
                     &a_, b, &b_, Coefficient{scalar_, call.beta}.get(), c, &c_, c, &c_, &best_.algo,
                     call.scratch, best_.workspaceSize, static_cast<cudaStream_t>(call.stream));
    return true;
  }

 private:
  cublasLtHandle_t handle_;
  math::Scalar scalar_;
  cublasLtMatmulDescOpaque_t product_{};
  cublasLtMatrixLayoutOpaque_t a_{};
  cublasLtMatrixLayoutOpaque_t b_{};
  cublasLtMatrixLayoutOpaque_t c_{};
  cublasLtMatmulHeuristicResult_t best_{};
  bool is_found_ = false;
};

/// A dense operation as cuBLAS wants it: column-major. A row-major one becomes that of the transposes.
class BlasPlan final : public CardPlan {
 public:
  BlasPlan(Card& card, const math::Description& description) : CardPlan{card, description} {
    card.prepare_blas();
    if (is_row_major(d_.a)) transpose_all();
    if (d_.kind == Kind::gemm) tuned_.emplace(card.blas_lt(), d_);
    if (is_deep_gemv() && !is_by_rows_ && d_.x_stride == 1 && d_.y_stride == 1) {
      tuned_.emplace(card.blas_lt(),
                     math::Description{Kind::gemm, d_.scalar, d_.a,
                                       math::dense(width_of(d_.a), 1, d_.a.layout, width_of(d_.a)),
                                       math::dense(height_of(d_.a), 1, d_.a.layout, height_of(d_.a))});
    }
    const std::size_t least_bytes = bind();
    const std::size_t useful_bytes = std::max(least_bytes, useful_workspace_bytes());
    algorithms_.push_back({"cublas", useful_bytes});
    if (least_bytes < useful_bytes) algorithms_.push_back({"cublas_lean", least_bytes});
  }

 private:
  void transpose_all() {
    const bool has_vectors = d_.kind >= Kind::gemv && d_.kind <= Kind::trsv;
    // BLAS cannot conjugate a matrix without transposing it, but it can multiply a row by it.
    is_by_rows_ = has_vectors && (is_adjoint(d_.a) || is_hermitian(d_.a));
    d_.a = flipped(d_.a);
    d_.b = flipped(d_.b);
    d_.c = flipped(d_.c);
    d_.side = d_.side == math::Side::left ? math::Side::right : math::Side::left;
    if (d_.kind == Kind::gemm) {
      std::swap(d_.a, d_.b);
      has_swapped_ = true;
    } else if (!is_by_rows_ && (has_vectors || d_.kind == Kind::syrk)) {
      const auto turned =
          d_.kind == Kind::syrk && is_hermitian(d_.c) ? math::Transpose::adjoint : math::Transpose::transpose;
      d_.a.transpose = is_transposed(d_.a) ? math::Transpose::none : turned;
    }
  }

  template <class Function>
  [[nodiscard]] ByScalar<Function> routine(std::string_view name) const {
    return {Library::blas, d_.scalar, fmt::format("cublas?{}", name)};
  }

  /// Chooses the routine, and returns the workspace that it cannot do without.
  std::size_t bind() {
    // Solves keep counters there.
    constexpr std::size_t counter_bytes = 8;
    const std::size_t vector_bytes = bytes_of(d_.scalar, d_.a.rows);
    switch (d_.kind) {
      case Kind::gemm: return bind_gemm(), 0;
      case Kind::symm:
      case Kind::hemm: return bind_symm(), 0;
      case Kind::gemv: return is_by_rows_ ? bind_row_times_matrix() : bind_gemv(), 0;
      case Kind::symv: return is_by_rows_ ? bind_row_times_hermitian() : bind_symv(), 0;
      case Kind::trmv:
        return is_by_rows_ ? bind_row_times_triangle() : bind_triangle_with_vector("trmv_v2"), vector_bytes;
      case Kind::trsv:
        if (!is_by_rows_) return bind_triangle_with_vector("trsv_v2"), counter_bytes;
        d_.b = math::dense(1, d_.a.rows, math::Layout::column_major, d_.x_stride);
        return bind_trsm(&Call::x), workspace_alignment;
      case Kind::trsm: return bind_trsm(nullptr), workspace_alignment;
      case Kind::syrk: return bind_syrk(), 0;
      default: return bind_axpy(), 0;
    }
  }

  /// A short result would leave the card idle, so cuBLAS keeps partial sums.
  [[nodiscard]] bool is_deep_gemv() const {
    return d_.kind == Kind::gemv && (is_by_rows_ || width_of(d_.a) >= 4 * height_of(d_.a));
  }

  [[nodiscard]] std::size_t useful_workspace_bytes() const {
    const std::int64_t size = d_.a.rows;
    if (tuned_) return tuned_->workspace_bytes();
    if (is_deep_gemv()) return bytes_of(d_.scalar, card_.resident_threads() / 128);
    // Partial sums for each strip of 64 columns and each half.
    if (d_.kind == Kind::symv && !is_complex(d_.scalar) && size >= 2048) {
      return bytes_of(d_.scalar, 2 * size * ((size + 63) / 64));
    }
    return 0;
  }

  void bind_gemm() {
    call_ = [this, gemm = routine<decltype(cublasDgemm)>("gemm_v2")](cublasHandle_t handle,
                                                                     const Call& call) {
      gemm(handle, blas_operation(d_.a), blas_operation(d_.b), narrow(d_.c.rows), narrow(d_.c.columns),
           narrow(width_of(d_.a)), coefficient(call.alpha).get(),
           doubles((has_swapped_ ? call.b : call.a).values), narrow(d_.a.leading),
           doubles((has_swapped_ ? call.a : call.b).values), narrow(d_.b.leading),
           coefficient(call.beta).get(), doubles(call.c.values), narrow(d_.c.leading));
    };
  }

  void bind_symm() {
    call_ = [this, symm = routine<decltype(cublasDsymm)>(is_hermitian(d_.a) ? "hemm_v2" : "symm_v2")](
                cublasHandle_t handle, const Call& call) {
      symm(handle, d_.side == math::Side::left ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT, fill_mode(d_.a),
           narrow(d_.c.rows), narrow(d_.c.columns), coefficient(call.alpha).get(), doubles(call.a.values),
           narrow(d_.a.leading), doubles(call.b.values), narrow(d_.b.leading), coefficient(call.beta).get(),
           doubles(call.c.values), narrow(d_.c.leading));
    };
  }

  void bind_gemv() {
    call_ = [this, gemv = routine<decltype(cublasDgemv)>("gemv_v2")](cublasHandle_t handle,
                                                                     const Call& call) {
      gemv(handle, blas_operation(d_.a), narrow(d_.a.rows), narrow(d_.a.columns),
           coefficient(call.alpha).get(), doubles(call.a.values), narrow(d_.a.leading), doubles(call.x),
           narrow(d_.x_stride), coefficient(call.beta).get(), doubles(call.y), narrow(d_.y_stride));
    };
  }

  void bind_row_times_matrix() {
    call_ = [this, gemm = routine<decltype(cublasDgemm)>("gemm_v2")](cublasHandle_t handle,
                                                                     const Call& call) {
      gemm(handle, CUBLAS_OP_N, CUBLAS_OP_C, 1, narrow(d_.a.rows), narrow(d_.a.columns),
           coefficient(call.alpha).get(), doubles(call.x), narrow(d_.x_stride), doubles(call.a.values),
           narrow(d_.a.leading), coefficient(call.beta).get(), doubles(call.y), narrow(d_.y_stride));
    };
  }

  void bind_symv() {
    call_ = [this, symv = routine<decltype(cublasDsymv)>(is_hermitian(d_.a) ? "hemv_v2" : "symv_v2")](
                cublasHandle_t handle, const Call& call) {
      symv(handle, fill_mode(d_.a), narrow(d_.a.rows), coefficient(call.alpha).get(), doubles(call.a.values),
           narrow(d_.a.leading), doubles(call.x), narrow(d_.x_stride), coefficient(call.beta).get(),
           doubles(call.y), narrow(d_.y_stride));
    };
  }

  void bind_row_times_hermitian() {
    call_ = [this, hemm = routine<decltype(cublasDsymm)>("hemm_v2")](cublasHandle_t handle,
                                                                     const Call& call) {
      hemm(handle, CUBLAS_SIDE_RIGHT, fill_mode(d_.a), 1, narrow(d_.a.rows), coefficient(call.alpha).get(),
           doubles(call.a.values), narrow(d_.a.leading), doubles(call.x), narrow(d_.x_stride),
           coefficient(call.beta).get(), doubles(call.y), narrow(d_.y_stride));
    };
  }

  void bind_triangle_with_vector(std::string_view name) {
    call_ = [this, apply = routine<decltype(cublasDtrsv)>(name)](cublasHandle_t handle, const Call& call) {
      apply(handle, fill_mode(d_.a), blas_operation(d_.a), diagonal_of(d_.a), narrow(d_.a.rows),
            doubles(call.a.values), narrow(d_.a.leading), doubles(call.x), narrow(d_.x_stride));
    };
  }

  void bind_row_times_triangle() {
    call_ = [this, trmm = routine<decltype(cublasDtrmm)>("trmm_v2")](cublasHandle_t handle,
                                                                     const Call& call) {
      trmm(handle, CUBLAS_SIDE_RIGHT, fill_mode(d_.a), CUBLAS_OP_C, diagonal_of(d_.a), 1, narrow(d_.a.rows),
           coefficient(1).get(), doubles(call.a.values), narrow(d_.a.leading), doubles(call.x),
           narrow(d_.x_stride), doubles(call.x), narrow(d_.x_stride));
    };
  }

  /// Without `vector` it solves for `b`.
  void bind_trsm(void* Call::* vector) {
    const bool is_left = vector == nullptr && d_.side == math::Side::left;
    call_ = [this, vector, is_left, trsm = routine<decltype(cublasDtrsm)>("trsm_v2")](cublasHandle_t handle,
                                                                                      const Call& call) {
      trsm(handle, is_left ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT, fill_mode(d_.a), blas_operation(d_.a),
           diagonal_of(d_.a), narrow(d_.b.rows), narrow(d_.b.columns), coefficient(call.alpha).get(),
           doubles(call.a.values), narrow(d_.a.leading),
           doubles(vector != nullptr ? call.*vector : call.b.values), narrow(d_.b.leading));
    };
  }

  void bind_syrk() {
    call_ = [this, syrk = routine<decltype(cublasDsyrk)>(is_hermitian(d_.c) ? "herk_v2" : "syrk_v2")](
                cublasHandle_t handle, const Call& call) {
      syrk(handle, fill_mode(d_.c), blas_operation(d_.a), narrow(d_.c.rows), narrow(width_of(d_.a)),
           coefficient(call.alpha).get(), doubles(call.a.values), narrow(std::max(d_.a.leading, d_.a.rows)),
           coefficient(call.beta).get(), doubles(call.c.values), narrow(d_.c.leading));
    };
  }

  void bind_axpy() {
    call_ = [this, axpy = routine<decltype(cublasDaxpy_64)>("axpy_v2_64")](cublasHandle_t handle,
                                                                           const Call& call) {
      axpy(handle, d_.size, coefficient(call.alpha).get(), doubles(call.x), d_.x_stride, doubles(call.y),
           d_.y_stride);
    };
  }

  void launch(std::size_t algorithm, const Call& call) override {
    if (tuned_ && algorithm == 0) {
      const auto [left, right, result] = d_.kind == Kind::gemv
                                             ? std::array{call.a.values, call.x, call.y}
                                             : std::array{call.a.values, call.b.values, call.c.values};
      if (tuned_->try_run(call, has_swapped_ ? right : left, has_swapped_ ? left : right, result)) return;
    }
    call_(card_.blas(call, algorithms_[algorithm].scratch_bytes), call);
  }

  /// A vector counts as a matrix of one row.
  bool is_by_rows_ = false;
  bool has_swapped_ = false;
  std::optional<TunedGemm> tuned_;
  std::function<void(cublasHandle_t, const Call&)> call_;
};

}  // namespace

std::unique_ptr<Plan> plan_blas(Card& card, const math::Description& description) {
  return std::make_unique<BlasPlan>(card, description);
}

}  // namespace plimsoll::detail::nvidia

#include <algorithm>

#include "library/math/cuda/card.hpp"
#include "library/math/cuda/descriptors.hpp"
#include "library/math/cuda/kernels.hpp"
#include "support/base/error.hpp"

// Products and solves of a sparse matrix with dense operands.

namespace plimsoll::detail::nvidia {
namespace {

// Early releases of CUDA 12 lack these functions, in their headers too. Each is null where it is missing.

decltype(&cusparseSpMV) find_vector_preprocess() {
  static auto* const found = find_optional_function(Library::sparse, "cusparseSpMV_preprocess");
  return reinterpret_cast<decltype(&cusparseSpMV)>(found);
}

/// Gives the analysis of a solve new values.
using UpdateMatrix = cusparseStatus_t (*)(cusparseHandle_t, void* analysis, void* values, int part);
constexpr int update_all_values = 0;

UpdateMatrix find_update(bool has_vectors) {
  return reinterpret_cast<UpdateMatrix>(find_optional_function(
      Library::sparse, has_vectors ? "cusparseSpSV_updateMatrix" : "cusparseSpSM_updateMatrix"));
}

/// A vector counts as a matrix of one column.
class SparseDensePlan : public CardPlan {
 protected:
  SparseDensePlan(Card& card, const math::Description& description)
      : CardPlan{card, description},
        has_vectors_{d_.kind == math::Kind::spmv || d_.kind == math::Kind::sptrsv},
        type_{data_type(d_.scalar)} {
    if (has_vectors_) {
      d_.b = math::dense(width_of(d_.a), 1, math::Layout::row_major, 1);
      d_.c = math::dense(height_of(d_.a), 1, math::Layout::row_major, 1);
    }
    vendor_b_ = d_.b.layout == d_.c.layout ? d_.b : flipped(d_.b).transposed();
  }

  /// The dense operands of one call.
  struct Dense {
    DataDescriptor<cusparseDnVecDescr> x{nullptr, nullptr};
    DataDescriptor<cusparseDnVecDescr> y{nullptr, nullptr};
    DataDescriptor<cusparseDnMatDescr> b{nullptr, nullptr};
    DataDescriptor<cusparseDnMatDescr> c{nullptr, nullptr};
  };

  /// Makes the descriptors, or points them at other arrays.
  void describe(Dense& dense, void* input, void* output) const {
    if (dense.x) {
      PLIMSOLL_CHECKED(sparse, cusparseDnVecSetValues, dense.x.get(), input);
      PLIMSOLL_CHECKED(sparse, cusparseDnVecSetValues, dense.y.get(), output);
    } else if (dense.b) {
      PLIMSOLL_CHECKED(sparse, cusparseDnMatSetValues, dense.b.get(), input);
      PLIMSOLL_CHECKED(sparse, cusparseDnMatSetValues, dense.c.get(), output);
    } else if (has_vectors_) {
      dense = {.x = describe_vector(d_.scalar, d_.b.rows, input),
               .y = describe_vector(d_.scalar, d_.c.rows, output)};
    } else {
      dense = {.b = describe_dense(d_.scalar, vendor_b_, input),
               .c = describe_dense(d_.scalar, d_.c, output)};
    }
  }

  [[nodiscard]] void* input_of(const Call& call) const noexcept {
    return has_vectors_ ? call.x : call.b.values;
  }
  [[nodiscard]] void* output_of(const Call& call) const noexcept {
    return has_vectors_ ? call.y : call.c.values;
  }
  [[nodiscard]] kernels::Operands operands_of(const Call& call) const noexcept {
    return {call.alpha, call.beta, call.a, input_of(call), output_of(call), call.scan_result.get()};
  }

  bool has_vectors_;
  cudaDataType type_;
  /// `b` in the layout of `c`.
  math::Matrix vendor_b_;
  Dense dense_;
};

class SparseProductPlan final : public SparseDensePlan {
 public:
  SparseProductPlan(Card& card, const math::Description& description, bool use_once)
      : SparseDensePlan{card, description} {
    // cuSPARSE multiplies only general matrices.
    if (d_.a.structure == math::Structure::general) {
      const std::size_t bytes = query();
      has_preprocessed_ =
          !use_once && !is_transposed(d_.a) && (!has_vectors_ || find_vector_preprocess() != nullptr);
      if (has_preprocessed_)
        algorithms_.push_back({"cusparse_preprocessed", 0, std::max<std::size_t>(bytes, 1)});
      algorithms_.push_back({"cusparse", bytes});
    }
    algorithms_.push_back({"rows"});
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    return {.rewrites_state = algorithms_[algorithm].state_bytes != 0};
  }

 private:
  std::size_t query() {
    const auto handle = card_.sparse();
    const auto a = describe_csr(d_.scalar, d_.a, any_arrays());
    describe(dense_, any_array(), any_array());
    const Coefficient one = coefficient(1);
    std::size_t bytes = 0;
    if (has_vectors_) {
      PLIMSOLL_CHECKED(sparse, cusparseSpMV_bufferSize, handle, sparse_operation(d_.a), one.get(), a.get(),
                       dense_.x.get(), one.get(), dense_.y.get(), type_, CUSPARSE_SPMV_ALG_DEFAULT, &bytes);
    } else {
      PLIMSOLL_CHECKED(sparse, cusparseSpMM_bufferSize, handle, sparse_operation(d_.a),
                       sparse_operation(vendor_b_), one.get(), a.get(), dense_.b.get(), one.get(),
                       dense_.c.get(), type_, CUSPARSE_SPMM_ALG_DEFAULT, &bytes);
    }
    return bytes;
  }

  void launch(std::size_t algorithm, const Call& call) override {
    if (call.kept == Kept::nothing) is_preprocessed_ = false;
    // cuSPARSE cannot be stopped, so it takes over only once the host knows that the indices are sound.
    if (algorithm + 1 == algorithms_.size() || call.scan_result) {
      kernels::sparse_product(stream_of(call), d_.scalar, d_.a, d_.b, d_.c, operands_of(call));
      return;
    }
    const auto handle = card_.sparse(call.stream);
    const bool has_state = has_preprocessed_ && algorithm == 0;
    // A descriptor remembers the buffer that it was last used with, so scratch needs a new one.
    if (!has_state || !is_preprocessed_) {
      a_ = describe_csr(d_.scalar, d_.a, call.a);
    } else if (call.kept == Kept::pattern) {
      PLIMSOLL_CHECKED(sparse, cusparseSpMatSetValues, a_.get(), call.a.values);
    }
    describe(dense_, input_of(call), output_of(call));
    const Coefficient alpha = coefficient(call.alpha);
    const Coefficient beta = coefficient(call.beta);
    const auto step = [&](auto for_vectors, auto for_matrices) {
      void* buffer = has_state ? call.state : call.scratch;
      if (has_vectors_) {
        check(for_vectors(handle, sparse_operation(d_.a), alpha.get(), a_.get(), dense_.x.get(), beta.get(),
                          dense_.y.get(), type_, CUSPARSE_SPMV_ALG_DEFAULT, buffer),
              "cusparseSpMV");
      } else {
        check(for_matrices(handle, sparse_operation(d_.a), sparse_operation(vendor_b_), alpha.get(), a_.get(),
                           dense_.b.get(), beta.get(), dense_.c.get(), type_, CUSPARSE_SPMM_ALG_DEFAULT,
                           buffer),
              "cusparseSpMM");
      }
    };
    if (has_state && !is_preprocessed_ && card_.is_capturing(call.stream)) state_of_graph_ = call.state;
    if (has_state && !is_preprocessed_ && call.state != state_of_graph_) {
      step(find_vector_preprocess(), PLIMSOLL_NVIDIA(sparse, cusparseSpMM_preprocess));
      is_preprocessed_ = true;
    }
    step(PLIMSOLL_NVIDIA(sparse, cusparseSpMV), PLIMSOLL_NVIDIA(sparse, cusparseSpMM));
  }

  bool has_preprocessed_ = false;
  bool is_preprocessed_ = false;
  /// A graph that was captured before the preprocessing uses this state as scratch whenever it is launched.
  const std::byte* state_of_graph_ = nullptr;
  DataDescriptor<cusparseSpMatDescr> a_{nullptr, nullptr};
};

class SparseSolvePlan final : public SparseDensePlan {
 public:
  SparseSolvePlan(Card& card, const math::Description& description, bool use_once)
      : SparseDensePlan{card, description}, update_{find_update(has_vectors_)} {
    if (d_.a.nonzeros != 0) {
      describe(dense_, any_array(), any_array());
      algorithms_.push_back({"cusparse", 0, start(card.sparse(), any_arrays())});
    } else {
      d_.a.transpose = math::Transpose::none;
    }
    if (is_transposed(d_.a)) return;
    algorithms_.push_back({"waiting_rows", kernels::sparse_solve_bytes(d_.a.rows)});
    // The analysis waits for the stream.
    if (use_once) std::ranges::reverse(algorithms_);
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    const bool is_vendors = algorithms_[algorithm].state_bytes != 0;
    return {.trusts_pattern = is_vendors, .rewrites_state = is_vendors};
  }

 private:
  /// Makes new descriptors, and returns the bytes of their analysis.
  std::size_t start(cusparseHandle_t handle, const MatrixArrays& arrays) {
    a_ = describe_csr(d_.scalar, d_.a, arrays);
    const Coefficient one = coefficient(1);
    std::size_t bytes = 0;
    if (has_vectors_) {
      for_vector_ = make_descriptor(PLIMSOLL_NVIDIA(sparse, cusparseSpSV_createDescr),
                                    PLIMSOLL_NVIDIA(sparse, cusparseSpSV_destroyDescr));
      PLIMSOLL_CHECKED(sparse, cusparseSpSV_bufferSize, handle, sparse_operation(d_.a), one.get(), a_.get(),
                       dense_.x.get(), dense_.y.get(), type_, CUSPARSE_SPSV_ALG_DEFAULT, for_vector_.get(),
                       &bytes);
    } else {
      for_matrix_ = make_descriptor(PLIMSOLL_NVIDIA(sparse, cusparseSpSM_createDescr),
                                    PLIMSOLL_NVIDIA(sparse, cusparseSpSM_destroyDescr));
      PLIMSOLL_CHECKED(sparse, cusparseSpSM_bufferSize, handle, sparse_operation(d_.a),
                       sparse_operation(vendor_b_), one.get(), a_.get(), dense_.b.get(), dense_.c.get(),
                       type_, CUSPARSE_SPSM_ALG_DEFAULT, for_matrix_.get(), &bytes);
    }
    return bytes;
  }

  void solve_vector(cusparseHandle_t handle, const Call& call, const Coefficient& alpha) {
    if (call.kept == Kept::nothing) {
      PLIMSOLL_CHECKED(sparse, cusparseSpSV_analysis, handle, sparse_operation(d_.a), alpha.get(), a_.get(),
                       dense_.x.get(), dense_.y.get(), type_, CUSPARSE_SPSV_ALG_DEFAULT, for_vector_.get(),
                       call.state);
    } else if (call.kept == Kept::pattern) {
      check(update_(handle, for_vector_.get(), call.a.values, update_all_values),
            "cusparseSpSV_updateMatrix");
    }
    PLIMSOLL_CHECKED(sparse, cusparseSpSV_solve, handle, sparse_operation(d_.a), alpha.get(), a_.get(),
                     dense_.x.get(), dense_.y.get(), type_, CUSPARSE_SPSV_ALG_DEFAULT, for_vector_.get());
  }

  void solve_matrix(cusparseHandle_t handle, const Call& call, const Coefficient& alpha) {
    if (call.kept == Kept::nothing) {
      PLIMSOLL_CHECKED(sparse, cusparseSpSM_analysis, handle, sparse_operation(d_.a),
                       sparse_operation(vendor_b_), alpha.get(), a_.get(), dense_.b.get(), dense_.c.get(),
                       type_, CUSPARSE_SPSM_ALG_DEFAULT, for_matrix_.get(), call.state);
    } else if (call.kept == Kept::pattern) {
      check(update_(handle, for_matrix_.get(), call.a.values, update_all_values),
            "cusparseSpSM_updateMatrix");
    }
    PLIMSOLL_CHECKED(sparse, cusparseSpSM_solve, handle, sparse_operation(d_.a), sparse_operation(vendor_b_),
                     alpha.get(), a_.get(), dense_.b.get(), dense_.c.get(), type_, CUSPARSE_SPSM_ALG_DEFAULT,
                     for_matrix_.get());
  }

  void launch(std::size_t algorithm, const Call& given) override {
    Call call = given;
    if (call.kept == Kept::pattern && update_ == nullptr) call.kept = Kept::nothing;
    if (algorithms_[algorithm].state_bytes == 0) {
      kernels::sparse_solve(stream_of(call), d_.scalar, d_.a, d_.b, d_.c, operands_of(call), call.scratch);
      return;
    }
    const auto handle = card_.sparse(call.stream);
    describe(dense_, input_of(call), output_of(call));
    if (call.kept == Kept::nothing) {
      const std::size_t bytes = start(handle, call.a);
      if (bytes > algorithms_[algorithm].state_bytes) {
        fail(ErrorCode::driver_failure, "cuSPARSE asks for {} bytes with the data, and asked for {} without",
             bytes, algorithms_[algorithm].state_bytes);
      }
    } else if (call.kept == Kept::pattern) {
      PLIMSOLL_CHECKED(sparse, cusparseSpMatSetValues, a_.get(), call.a.values);
    }
    if (has_vectors_) {
      solve_vector(handle, call, coefficient(call.alpha));
    } else {
      solve_matrix(handle, call, coefficient(call.alpha));
    }
  }

  UpdateMatrix update_;
  DataDescriptor<cusparseSpMatDescr> a_{nullptr, nullptr};
  Descriptor<cusparseSpSVDescr> for_vector_{nullptr, nullptr};
  Descriptor<cusparseSpSMDescr> for_matrix_{nullptr, nullptr};
};

}  // namespace

std::unique_ptr<Plan> plan_sparse_product(Card& card, const math::Description& description, bool use_once) {
  return std::make_unique<SparseProductPlan>(card, description, use_once);
}

std::unique_ptr<Plan> plan_sparse_solve(Card& card, const math::Description& description, bool use_once) {
  return std::make_unique<SparseSolvePlan>(card, description, use_once);
}

}  // namespace plimsoll::detail::nvidia

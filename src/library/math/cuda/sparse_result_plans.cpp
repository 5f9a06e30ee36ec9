#include <algorithm>

#include "library/math/cuda/card.hpp"
#include "library/math/cuda/descriptors.hpp"
#include "library/math/cuda/kernels.hpp"
#include "support/base/error.hpp"

// The operations whose result is sparse.

namespace plimsoll::detail::nvidia {
namespace {

kernels::SparseOperands sparse_operands(const Call& call) {
  return {call.alpha, call.beta, call.a, call.b, call.c, call.scan_result.get()};
}
int* integers(void* indices) { return static_cast<int*>(indices); }

/// values = factor * values, conjugated if asked.
void scale_values(const Call& call, math::Scalar scalar, std::int64_t count, std::complex<double> factor,
                  bool conjugates = false) {
  kernels::copy_box(stream_of(call), scalar, {{count, 1, 1, 1}, {1}, {1}}, call.c.values, call.c.values,
                    factor, conjugates);
}

/// Plimsoll's own algorithm has no state, and each of cuSPARSE's has some.
class StagedPlan : public CardPlan {
 public:
  using CardPlan::CardPlan;

  std::int64_t count(std::size_t algorithm, const Call& call) final {
    const Card::ContextScope scope{card_};
    if (algorithms_[algorithm].state_bytes != 0) return count_by_vendor(algorithm, call);
    kernels::count_result(stream_of(call), d_, sparse_operands(call), call.scratch);
    check(cudaGetLastError(), "a kernel launch");
    std::int64_t nonzeros = 0;
    check(cudaMemcpyAsync(&nonzeros, call.scratch, sizeof nonzeros, cudaMemcpyDeviceToHost, stream_of(call)),
          "cudaMemcpyAsync");
    check(cudaStreamSynchronize(stream_of(call)), "cudaStreamSynchronize");
    return nonzeros;
  }

 protected:
  virtual std::int64_t count_by_vendor(std::size_t algorithm, const Call& call) = 0;
  virtual void run_by_vendor(std::size_t algorithm, const Call& call) = 0;

 private:
  void launch(std::size_t algorithm, const Call& call) final {
    if (algorithms_[algorithm].state_bytes != 0 && !call.scan_result) {
      run_by_vendor(algorithm, call);
    } else if (call.nonzeros != 0) {
      kernels::compute_result(stream_of(call), d_, sparse_operands(call), call.has_columns);
    }
  }
};

/// cuSPARSE tells what its algorithms need only by running their first steps, so inspect adds those.
class SpgemmPlan final : public StagedPlan {
 public:
  SpgemmPlan(Card& card, const math::Description& description) : StagedPlan{card, description} {
    algorithms_ = {own_needs()};
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    const bool is_vendors = algorithms_[algorithm].state_bytes != 0;
    return {.trusts_pattern = is_vendors, .rewrites_state = is_vendors};
  }

  void inspect(const Call& call, const ScratchAllocator& allocate_scratch) override {
    const Card::ContextScope scope{card_};
    std::vector<math::Needs> algorithms{own_needs()};
    std::vector<Vendor> vendors(1);
    for (const auto& [name, kind] :
         {std::pair{"cusparse", CUSPARSE_SPGEMM_ALG1}, std::pair{"cusparse_lean", CUSPARSE_SPGEMM_ALG2},
          std::pair{"cusparse_chunks", CUSPARSE_SPGEMM_ALG3}}) {
      Vendor vendor{kind};
      std::vector<std::shared_ptr<void>> loans;
      try {
        const std::size_t bytes = estimate(card_.sparse(call.stream), kind, call, [&](std::size_t needed) {
          std::size_t& part = loans.empty() ? vendor.first_bytes : vendor.second_bytes;
          part = round_up(needed, workspace_alignment);
          if (!loans.emplace_back(allocate_scratch(needed))) fail(ErrorCode::unsupported, "no room");
          return loans.back().get();
        });
        vendor.second_bytes = std::max(vendor.second_bytes, bytes);
      } catch (const Error& error) {
        // One that has no room for its first steps, or cannot count so many products, is left out.
        if (error.code() != ErrorCode::unsupported) throw;
        continue;
      }
      // Only cuSPARSE's default is ever the faster, and only where rows have few products.
      const bool is_fastest = kind == CUSPARSE_SPGEMM_ALG1 && kernels::has_few_products(d_);
      vendors.insert(is_fastest ? vendors.begin() : vendors.end(), vendor);
      algorithms.insert(is_fastest ? algorithms.begin() : algorithms.end(),
                        {name, 0, std::max<std::size_t>(1, vendor.first_bytes + vendor.second_bytes)});
    }
    algorithms_ = std::move(algorithms);
    vendors_ = std::move(vendors);
  }

 private:
  [[nodiscard]] math::Needs own_needs() const { return {"row_panels", kernels::scan_bytes(d_.c.rows)}; }
  /// Its state has two parts. The second serves the estimate first, and then the product.
  struct Vendor {
    cusparseSpGEMMAlg_t kind;
    std::size_t first_bytes = 0;
    std::size_t second_bytes = 0;
  };

  /// Calls one of cuSPARSE's steps, which all begin with the same arguments.
  template <class Step, class... Rest>
  void step(Step function, cusparseHandle_t handle, cusparseSpGEMMAlg_t kind, Rest... rest) const {
    check(function(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE,
                   coefficient(1).get(), a_.get(), b_.get(), coefficient(0).get(), c_.get(),
                   data_type(d_.scalar), kind, product_.get(), rest...),
          "cusparseSpGEMM");
  }

  /// Runs the steps before the product in memory that `take` gives, and returns the product's bytes.
  std::size_t estimate(cusparseHandle_t handle, cusparseSpGEMMAlg_t kind, const Call& call,
                       const std::function<void*(std::size_t)>& take) {
    constexpr float chunk_fraction = 0.1F;
    math::Matrix empty = d_.c;
    empty.nonzeros = 0;
    a_ = describe_csr(d_.scalar, d_.a, call.a);
    b_ = describe_csr(d_.scalar, d_.b, call.b);
    c_ = describe_csr(d_.scalar, empty, {call.c.row_offsets});
    product_ = make_descriptor(PLIMSOLL_NVIDIA(sparse, cusparseSpGEMM_createDescr),
                               PLIMSOLL_NVIDIA(sparse, cusparseSpGEMM_destroyDescr));
    std::size_t bytes = 0;
    std::size_t product_bytes = 0;
    const auto estimate_work = PLIMSOLL_NVIDIA(sparse, cusparseSpGEMM_workEstimation);
    step(estimate_work, handle, kind, &bytes, nullptr);
    step(estimate_work, handle, kind, &bytes, take(bytes));
    if (kind == CUSPARSE_SPGEMM_ALG1) {
      step(PLIMSOLL_NVIDIA(sparse, cusparseSpGEMM_compute), handle, kind, &product_bytes, nullptr);
      return product_bytes;
    }
    const auto estimate_memory = PLIMSOLL_NVIDIA(sparse, cusparseSpGEMM_estimateMemory);
    step(estimate_memory, handle, kind, chunk_fraction, &bytes, nullptr, nullptr);
    step(estimate_memory, handle, kind, chunk_fraction, &bytes, take(bytes), &product_bytes);
    return product_bytes;
  }

  std::int64_t count_by_vendor(std::size_t algorithm, const Call& call) override {
    const Vendor& vendor = vendors_[algorithm];
    const auto handle = card_.sparse(call.stream);
    const auto part = [&](bool is_first, std::size_t bytes) -> void* {
      const std::size_t room = is_first ? vendor.first_bytes : vendor.second_bytes;
      if (bytes > room) {
        fail(ErrorCode::invalid_argument,
             "spgemm: cuSPARSE needs {} bytes where it needed {}: inspect these matrices", bytes, room);
      }
      return call.state + (is_first ? 0 : vendor.first_bytes);
    };
    bool is_first = true;
    std::size_t bytes = estimate(handle, vendor.kind, call, [&](std::size_t needed) {
      return part(std::exchange(is_first, false), needed);
    });
    step(PLIMSOLL_NVIDIA(sparse, cusparseSpGEMM_compute), handle, vendor.kind, &bytes, part(false, bytes));
    std::int64_t size = 0;
    std::int64_t nonzeros = 0;
    PLIMSOLL_CHECKED(sparse, cusparseSpMatGetSize, c_.get(), &size, &size, &nonzeros);
    return nonzeros;
  }

  /// Its count has computed the values too.
  void run_by_vendor(std::size_t algorithm, const Call& call) override {
    if (call.kept != Kept::everything && count_by_vendor(algorithm, call) != call.nonzeros) {
      fail(ErrorCode::invalid_argument, "spgemm: the pattern has changed since it was counted");
    }
    if (call.nonzeros == 0) {
      kernels::convert(
          stream_of(call),
          {.pass = Conversion::Pass::empty_rows, .index = d_.c.index, .rows = d_.c.rows, .sparse = call.c}, 1,
          nullptr);
      return;
    }
    PLIMSOLL_CHECKED(sparse, cusparseCsrSetPointers, c_.get(), call.c.row_offsets, call.c.columns,
                     call.c.values);
    step(PLIMSOLL_NVIDIA(sparse, cusparseSpGEMM_copy), card_.sparse(call.stream), vendors_[algorithm].kind);
    if (call.alpha != 1.0) scale_values(call, d_.scalar, call.nonzeros, call.alpha);
  }

  /// One for each algorithm.
  std::vector<Vendor> vendors_;
  DataDescriptor<cusparseSpMatDescr> a_{nullptr, nullptr};
  DataDescriptor<cusparseSpMatDescr> b_{nullptr, nullptr};
  DataDescriptor<cusparseSpMatDescr> c_{nullptr, nullptr};
  Descriptor<cusparseSpGEMMDescr> product_{nullptr, nullptr};
};

class SpaddPlan final : public StagedPlan {
 public:
  SpaddPlan(Card& card, const math::Description& description) : StagedPlan{card, description} {
    // cuSPARSE has only a form with 32-bit indices.
    if (d_.a.index == math::Index::int32 && d_.a.nonzeros != 0 && d_.b.nonzeros != 0 &&
        d_.a.nonzeros + d_.b.nonzeros < INT32_MAX) {
      general_ = make_descriptor(PLIMSOLL_NVIDIA(sparse, cusparseCreateMatDescr),
                                 PLIMSOLL_NVIDIA(sparse, cusparseDestroyMatDescr));
      PLIMSOLL_CHECKED(sparse, cusparseSetMatIndexBase, general_.get(), index_base(d_.a));
      add_ = {Library::sparse, d_.scalar, "cusparse?csrgeam2"};
      const ByScalar<decltype(cusparseDcsrgeam2_bufferSizeExt)> query{Library::sparse, d_.scalar,
                                                                      "cusparse?csrgeam2_bufferSizeExt"};
      std::size_t bytes = 0;
      call_vendor(query, {.alpha = 1, .beta = 1, .a = any_arrays(), .b = any_arrays(), .c = any_arrays()},
                  &bytes);
      algorithms_.push_back({"cusparse", 0, std::max<std::size_t>(bytes, 1)});
    }
    algorithms_.push_back({"merged_rows", kernels::scan_bytes(d_.c.rows)});
    // cuSPARSE gives even a short row a whole warp.
    if (d_.a.nonzeros + d_.b.nonzeros <= 32 * d_.c.rows) std::ranges::reverse(algorithms_);
  }

  /// Both algorithms count to the same offsets, so Plimsoll's own takes the runs that may have to stop.
  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    return {.rewrites_state = algorithms_[algorithm].state_bytes != 0};
  }

 private:
  template <class Function, class Last>
  void call_vendor(const Function& function, const Call& call, Last last) {
    function(card_.sparse(call.stream).handle, static_cast<int>(d_.c.rows), static_cast<int>(d_.c.columns),
             coefficient(call.alpha).get(), general_.get(), static_cast<int>(d_.a.nonzeros),
             doubles(call.a.values), integers(call.a.row_offsets), integers(call.a.columns),
             coefficient(call.beta).get(), general_.get(), static_cast<int>(d_.b.nonzeros),
             doubles(call.b.values), integers(call.b.row_offsets), integers(call.b.columns), general_.get(),
             doubles(call.c.values), integers(call.c.row_offsets), integers(call.c.columns), last);
  }

  std::int64_t count_by_vendor(std::size_t /*algorithm*/, const Call& call) override {
    int nonzeros = 0;
    PLIMSOLL_CHECKED(sparse, cusparseXcsrgeam2Nnz, card_.sparse(call.stream), static_cast<int>(d_.c.rows),
                     static_cast<int>(d_.c.columns), general_.get(), static_cast<int>(d_.a.nonzeros),
                     integers(call.a.row_offsets), integers(call.a.columns), general_.get(),
                     static_cast<int>(d_.b.nonzeros), integers(call.b.row_offsets), integers(call.b.columns),
                     general_.get(), integers(call.c.row_offsets), &nonzeros, call.state);
    return nonzeros;
  }

  void run_by_vendor(std::size_t /*algorithm*/, const Call& call) override {
    call_vendor(add_, call, call.state);
  }

  Descriptor<cusparseMatDescr> general_{nullptr, nullptr};
  ByScalar<decltype(cusparseDcsrgeam2)> add_;
};

class SptransposePlan final : public CardPlan {
 public:
  SptransposePlan(Card& card, const math::Description& description) : CardPlan{card, description} {
    if (d_.a.index == math::Index::int32) {
      std::size_t bytes = 0;
      call_vendor(PLIMSOLL_NVIDIA(sparse, cusparseCsr2cscEx2_bufferSize),
                  {.a = any_arrays(), .c = any_arrays()}, &bytes);
      algorithms_.push_back({"cusparse", std::max(bytes, kernels::scan_bytes(d_.c.rows))});
    }
    algorithms_.push_back({"sorted_rows", kernels::scan_bytes(d_.c.rows)});
    // cuSPARSE takes 16 bytes an entry and many launches. On a large matrix only a narrow stencil keeps up.
    constexpr std::int64_t few_entries = 8192;
    if (d_.c.nonzeros <= few_entries) std::ranges::reverse(algorithms_);
  }

 private:
  template <class Function, class Last>
  void call_vendor(Function function, const Call& call, Last last) {
    check(function(card_.sparse(call.stream), static_cast<int>(d_.a.rows), static_cast<int>(d_.a.columns),
                   static_cast<int>(d_.a.nonzeros), call.a.values, integers(call.a.row_offsets),
                   integers(call.a.columns), call.c.values, integers(call.c.row_offsets),
                   integers(call.c.columns), data_type(d_.scalar), CUSPARSE_ACTION_NUMERIC, index_base(d_.a),
                   CUSPARSE_CSR2CSC_ALG1, last),
          "cusparseCsr2cscEx2");
  }

  void launch(std::size_t algorithm, const Call& call) override {
    // cuSPARSE loads 16 bytes at a time here, and faults on arrays that are aligned to less. Nor can it
    // be stopped.
    Address addresses = 0;
    for (const MatrixArrays& m : {call.a, call.c}) {
      addresses |= address_of(m.row_offsets) | address_of(m.columns) | address_of(m.values);
    }
    if (algorithms_[algorithm].algorithm != "cusparse" || addresses % 16 != 0 || call.scan_result) {
      kernels::sparse_transpose(stream_of(call), d_, sparse_operands(call), call.scratch);
      return;
    }
    call_vendor(PLIMSOLL_NVIDIA(sparse, cusparseCsr2cscEx2), call, call.scratch);
    if (is_adjoint(d_.a)) scale_values(call, d_.scalar, d_.a.nonzeros, 1, true);
  }
};

}  // namespace

std::unique_ptr<Plan> plan_spgemm(Card& card, const math::Description& description) {
  return std::make_unique<SpgemmPlan>(card, description);
}

std::unique_ptr<Plan> plan_spadd(Card& card, const math::Description& description) {
  return std::make_unique<SpaddPlan>(card, description);
}

std::unique_ptr<Plan> plan_sptranspose(Card& card, const math::Description& description) {
  return std::make_unique<SptransposePlan>(card, description);
}

}  // namespace plimsoll::detail::nvidia

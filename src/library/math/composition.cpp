#include "library/math/composition.hpp"

#include <algorithm>

#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

using Plans = std::vector<std::unique_ptr<Plan>>;

template <class... Each>
Plans list_of(Each... each) {
  Plans plans;
  (plans.push_back(std::move(each)), ...);
  return plans;
}

/// Runs plans without state one after another, in one scratch.
class Sequence final : public Plan {
 public:
  explicit Sequence(Plans steps) : steps_{std::move(steps)} {
    const auto richness = [](const std::unique_ptr<Plan>& step) {
      return std::pair{step->algorithms().size(), dynamic_cast<Direct*>(step.get()) == nullptr};
    };
    algorithms_ = (*std::ranges::max_element(steps_, {}, richness))->algorithms();
    for (std::size_t algorithm = 0; algorithm < algorithms_.size(); ++algorithm) {
      std::size_t& bytes = algorithms_[algorithm].scratch_bytes;
      for (const auto& step : steps_) {
        bytes = std::max(bytes, step->algorithms()[nearest(*step, algorithm)].scratch_bytes);
      }
    }
  }

  void run(std::size_t algorithm, const Call& call) override {
    for (const auto& step : steps_) step->run(nearest(*step, algorithm), call);
  }

 private:
  static std::size_t nearest(const Plan& step, std::size_t algorithm) {
    return std::min(algorithm, step.algorithms().size() - 1);
  }

  Plans steps_;
};

/// The algorithms of one plan, and then those of another.
class JoinedPlans final : public Plan {
 public:
  JoinedPlans(std::unique_ptr<Plan> first, std::unique_ptr<Plan> second)
      : first_{std::move(first)}, second_{std::move(second)} {
    algorithms_ = first_->algorithms();
    std::ranges::copy(second_->algorithms(), std::back_inserter(algorithms_));
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    const std::size_t count = first_->algorithms().size();
    return algorithm < count ? first_->traits_of(algorithm) : second_->traits_of(algorithm - count);
  }

  void run(std::size_t algorithm, const Call& call) override {
    const std::size_t count = first_->algorithms().size();
    if (algorithm < count) {
      first_->run(algorithm, call);
    } else {
      second_->run(algorithm - count, call);
    }
  }

 private:
  std::unique_ptr<Plan> first_;
  std::unique_ptr<Plan> second_;
};

/// Makes the state anew in each run, in the scratch.
class StateInScratch final : public Plan {
 public:
  explicit StateInScratch(std::unique_ptr<Plan> inner) : inner_{std::move(inner)} {
    algorithms_ = inner_->algorithms();
    for (math::Needs& needs : algorithms_) {
      if (needs.state_bytes == 0) continue;
      needs.scratch_bytes =
          align_up(needs.scratch_bytes, workspace_alignment) + std::exchange(needs.state_bytes, 0);
    }
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    return inner_->traits_of(algorithm);
  }

  void run(std::size_t algorithm, const Call& call) override {
    const math::Needs& needs = inner_->algorithms()[algorithm];
    Call inner = call;
    inner.kept = Kept::nothing;
    if (needs.state_bytes != 0)
      inner.state = call.scratch + align_up(needs.scratch_bytes, workspace_alignment);
    inner_->run(algorithm, inner);
  }

 private:
  std::unique_ptr<Plan> inner_;
};

/// Gives a factorisation a place for its status if the caller has none, and then throws what it says.
class WithStatusCheck final : public Plan {
 public:
  WithStatusCheck(const DeviceMath& device_math, const math::Description& description,
                  std::unique_ptr<Plan> inner)
      : device_math_{device_math},
        kind_{description.kind},
        rows_{description.a.rows},
        inner_{std::move(inner)} {
    algorithms_ = inner_->algorithms();
    for (math::Needs& needs : algorithms_) needs.scratch_bytes = align_up(needs.scratch_bytes, 4) + 4;
  }

  void run(std::size_t algorithm, const Call& call) override {
    if (call.result != nullptr) {
      inner_->run(algorithm, call);
      return;
    }
    if (device_math_.driver().is_capturing(call.stream)) {
      fail(ErrorCode::invalid_argument, "{}: in a graph capture it cannot wait: give it a result",
           name_of(kind_));
    }
    Call inner = call;
    inner.result = call.scratch + algorithms_[algorithm].scratch_bytes - 4;
    inner_->run(algorithm, inner);
    std::int32_t status = 0;
    device_math_.download(call, {address_of(&status), address_of(inner.result), sizeof status});
    if (status == 0) return;
    fail(ErrorCode::singular, "{}: the matrix is {}: pivot {} of {} is {}", name_of(kind_),
         kind_ == math::Kind::lu ? "singular" : "not positive definite", status, rows_,
         kind_ == math::Kind::lu ? "zero" : "not positive");
  }

 private:
  const DeviceMath& device_math_;
  math::Kind kind_;
  std::int64_t rows_;
  std::unique_ptr<Plan> inner_;
};

/// Runs a plan without state on each column of `b`, as its `x`.
class EachColumn final : public Plan {
 public:
  EachColumn(const math::Description& whole, std::unique_ptr<Plan> inner)
      : columns_{whole.b.columns},
        step_bytes_{bytes_of(whole.scalar, column_step(whole.b))},
        inner_{std::move(inner)} {
    algorithms_ = inner_->algorithms();
  }

  void run(std::size_t algorithm, const Call& call) override {
    Call each = call;
    for (std::int64_t column = 0; column < columns_; ++column) {
      each.x = static_cast<std::byte*>(call.b.values) + (static_cast<std::size_t>(column) * step_bytes_);
      inner_->run(algorithm, each);
    }
  }

 private:
  std::int64_t columns_;
  std::size_t step_bytes_;
  std::unique_ptr<Plan> inner_;
};

/// Gives a plan of spgemm `b` as its `a`, and `a` as its `b`.
class WithFactorsExchanged final : public Plan {
 public:
  explicit WithFactorsExchanged(std::unique_ptr<Plan> inner) : inner_{std::move(inner)} {
    algorithms_ = inner_->algorithms();
  }

  [[nodiscard]] Traits traits_of(std::size_t algorithm) const override {
    return inner_->traits_of(algorithm);
  }
  void run(std::size_t algorithm, const Call& call) override { inner_->run(algorithm, exchanged(call)); }
  void inspect(const Call& call, const ScratchAllocator& allocate_scratch) override {
    inner_->inspect(exchanged(call), allocate_scratch);
    algorithms_ = inner_->algorithms();
  }
  std::int64_t count(std::size_t algorithm, const Call& call) override {
    return inner_->count(algorithm, exchanged(call));
  }

 private:
  static Call exchanged(Call call) {
    std::swap(call.a, call.b);
    return call;
  }

  std::unique_ptr<Plan> inner_;
};

/// b = inverse(triangle) b
std::unique_ptr<Plan> triangular_step(Backend& backend, const math::Description& whole,
                                      const math::Matrix& triangle) {
  // Across layouts trsm would have to conjugate without transposing.
  const bool is_crossed =
      is_complex(whole.scalar) && is_adjoint(triangle) && triangle.layout != whole.b.layout;
  if (whole.b.columns != 1 && !is_crossed) {
    return backend.plan(normal_form({math::Kind::trsm, whole.scalar, triangle, whole.b}), false);
  }
  const math::Description step{
      .kind = math::Kind::trsv, .scalar = whole.scalar, .a = triangle, .x_stride = row_step(whole.b)};
  return std::make_unique<EachColumn>(whole, backend.plan(normal_form(step), false));
}

std::unique_ptr<Plan> lu_solve_plan(Backend& backend, const math::Description& d) {
  const auto direction = is_transposed(d.a) ? math::Direction::backward : math::Direction::forward;
  Plans steps =
      list_of(std::make_unique<Direct>([&backend, scalar = d.scalar, b = d.b, direction](const Call& call) {
                backend.swap_rows(scalar, b, direction, call);
              }),
              triangular_step(backend, d, d.a.unit_triangular(math::Triangle::lower)),
              triangular_step(backend, d, d.a.triangular(math::Triangle::upper)));
  if (is_transposed(d.a)) std::ranges::reverse(steps);
  return std::make_unique<Sequence>(std::move(steps));
}

std::unique_ptr<Plan> cholesky_solve_plan(Backend& backend, const math::Description& d) {
  const math::Matrix factor = d.a.triangular(d.a.triangle);
  Plans steps = list_of(triangular_step(backend, d, factor), triangular_step(backend, d, factor.adjoint()));
  if (!is_lower(d.a)) std::ranges::reverse(steps);
  return std::make_unique<Sequence>(std::move(steps));
}

/// LAPACK exchanges the rows of a column-major matrix, so a row-major one is turned for it and turned back.
std::unique_ptr<Plan> row_major_lu_plan(Backend& backend, math::Description d) {
  d.a = flipped(d.a);
  const auto turn = [&] {
    return std::make_unique<Direct>([&backend, scalar = d.scalar, a = d.a](const Call& call) {
      backend.transpose_square(scalar, a, call);
    });
  };
  return std::make_unique<Sequence>(list_of(turn(), backend.plan(d, false), turn()));
}

/// With `is_csc` the transposition is not the caller's: it stands for the format.
std::unique_ptr<Plan> transposed_sparse_plan(DeviceMath& device_math, const math::Description& d,
                                             bool use_once, bool is_csc = false) {
  auto on_copy = with_transposed_copies(device_math, d, use_once);
  auto direct = has_stages(d.kind) ? nullptr : device_math.backend().plan(d, use_once);
  if (!direct) return on_copy;
  // To gather is faster than to scatter, by much in a product and by enough in a solve that CSC would fall
  // behind CSR. A solve's analysis transposes in any case.
  const bool has_analysis = direct->traits_of(0).trusts_pattern;
  const bool is_product = d.kind == math::Kind::spmv || d.kind == math::Kind::spmm;
  // For one use the copy is wasted, unless it spares the wait for an analysis.
  if (use_once ? has_analysis : is_product || (is_csc && !has_analysis)) std::swap(direct, on_copy);
  return std::make_unique<JoinedPlans>(std::move(direct), std::move(on_copy));
}

/// The same operation without CSC. A result in CSC is its transpose in CSR, and that comes from the
/// transposes of the operands. Those of a product must still be exchanged.
math::Description in_csr(math::Description d) {
  if (d.c.is_by_columns && has_stages(d.kind)) {
    d.a = d.a.transposed();
    if (d.b.is_sparse) d.b = d.b.transposed();
  }
  // The mark of sptranspose says only whether it conjugates.
  d.a = d.kind == math::Kind::sptranspose ? by_rows(d.a).with(d.a.transpose) : by_rows(d.a);
  d.b = by_rows(d.b);
  d.c = by_rows(d.c).with(d.c.transpose);
  return d;
}

std::unique_ptr<Plan> bare_plan(DeviceMath& device_math, const math::Description& given, bool use_once) {
  using enum math::Kind;
  Backend& backend = device_math.backend();
  math::Description d = in_csr(given);
  if (auto trivial = trivial_plan(backend, d)) return trivial;
  backend.require(d.scalar);
  if (d.kind == lu_solve) return lu_solve_plan(backend, d);
  if (d.kind == cholesky_solve) return cholesky_solve_plan(backend, d);
  if (d.kind == lu && is_row_major(d.a)) return row_major_lu_plan(backend, d);
  if (d.kind == symm || d.kind == hemm) return mirrored_product_plan(backend, d, use_once);
  if (d.kind == copy) return copy_plan(backend, d);
  if (d.kind == sparse_to_dense) return sparse_to_dense_plan(backend, d);
  if (d.kind == dense_to_sparse) return dense_to_sparse_plan(device_math, d);
  if (d.kind == spgemm && given.c.is_by_columns) {
    std::swap(d.a, d.b);
    return std::make_unique<WithFactorsExchanged>(csr_plan(device_math, d, use_once));
  }
  if ((d.kind == sptrsv || d.kind == sptrsm) && given.a.is_by_columns && is_transposed(d.a))
    return transposed_sparse_plan(device_math, d, use_once, true);
  if (d.kind >= spmv && d.kind <= spadd) return csr_plan(device_math, d, use_once);
  return backend.plan(d, use_once);
}

}  // namespace

std::unique_ptr<Plan> csr_plan(DeviceMath& device_math, math::Description d, bool use_once) {
  if (auto on_copies = with_clean_copies(device_math, d, use_once)) return on_copies;
  // What is still only conjugated has no entries.
  for (math::Matrix* m : {&d.a, &d.b}) {
    if (!is_transposed(*m)) m->transpose = math::Transpose::none;
  }
  if (is_transposed(d.a) || is_transposed(d.b)) return transposed_sparse_plan(device_math, d, use_once);
  return backend_csr_plan(device_math.backend(), d, use_once);
}

std::unique_ptr<Plan> backend_csr_plan(Backend& backend, math::Description d, bool use_once) {
  // The kernels of spgemm take one-based columns for those of a wider matrix: see right_factor_of.
  if (d.kind == math::Kind::spgemm) d.b.columns = d.c.columns += base_of(d.c);
  return backend.plan(d, use_once);
}

std::unique_ptr<Plan> compose(DeviceMath& device_math, const math::Description& description, bool use_once) {
  auto plan = bare_plan(device_math, description, use_once);
  if (description.kind == math::Kind::lu || description.kind == math::Kind::cholesky) {
    return std::make_unique<WithStatusCheck>(device_math, description, std::move(plan));
  }
  if (use_once && !has_stages(description.kind)) return std::make_unique<StateInScratch>(std::move(plan));
  return plan;
}

}  // namespace plimsoll::detail

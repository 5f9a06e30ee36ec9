#pragma once

#include <array>
#include <map>
#include <mutex>

#include "library/math/host/task_plan.hpp"

// Each of these adds the algorithms of some operations to a plan, fastest first.

namespace plimsoll::detail::host_math {

/// From gemm to nrm2, lu and cholesky.
void plan_dense(TaskPlan& plan, const math::Description& d);
void plan_batch(TaskPlan& plan, const math::Description& d);
/// spmv and spmm, where `a` is neither transposed nor mirrored, and where it is.
void plan_gathering_product(TaskPlan& plan, const math::Description& d);
void plan_scattering_product(TaskPlan& plan, const math::Description& d);
/// sptrsv and sptrsm.
void plan_sparse_solve(TaskPlan& plan, const math::Description& d);
void plan_spgemm(TaskPlan& plan, const math::Description& d);
void plan_spadd(TaskPlan& plan, const math::Description& d);
void plan_sptranspose(TaskPlan& plan, const math::Description& d);

/// Equal transforms share FFTW's plans, for as long as one of them lives. Thread-safe.
class FftPlanner {
 public:
  explicit FftPlanner(Quarters& quarters) noexcept : quarters_{quarters} {}
  void plan(TaskPlan& plan, const math::Description& d);

 private:
  using Key = std::array<std::int64_t, 15>;
  [[nodiscard]] std::shared_ptr<const VendorObject> tables_for(const math::Description& d);

  Quarters& quarters_;
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<const VendorObject>> tables_;
};

}  // namespace plimsoll::detail::host_math

#pragma once

#include "library/math/fft_cache.hpp"
#include "library/math/host/task_plan.hpp"

namespace plimsoll::detail::host_math {

[[nodiscard]] std::unique_ptr<Backend> make_backend(BackendServices& services);

// Each of these adds the algorithms of some operations to a plan, fastest first.

/// From gemm to nrm2, symm, hemm, lu and cholesky.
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
void plan_fft(TaskPlan& plan, const math::Description& d, BackendServices& services, FftCache& cache);

}  // namespace plimsoll::detail::host_math

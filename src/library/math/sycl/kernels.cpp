// All that the device compiler builds. It does not see the system's headers, so it includes none of the core.

#include "library/math/sycl/check_steps.hpp"
#include "library/math/sycl/conversion_step.hpp"
#include "library/math/sycl/dense_kernels.hpp"
#include "library/math/sycl/factor_kernels.hpp"
#include "library/math/sycl/panel_kernels.hpp"
#include "library/math/sycl/pattern_kernels.hpp"
#include "library/math/sycl/product_kernels.hpp"
#include "library/math/sycl/solve_kernels.hpp"
#include "library/math/sycl/spgemm_kernels.hpp"

namespace plimsoll::detail::sycl_math {

template <class Kernel>
struct Stoppable {
  Kernel kernel;
  const ScanResult* scan_result;

  void operator()(Item item) const {
    if (!is_stopped(scan_result)) kernel(item);
  }
};

template <class Kernel>
  requires(Kernel::has_largest_groups)
struct Stoppable<Kernel> {
  Kernel kernel;
  const ScanResult* scan_result;

#ifdef __NVPTX__
  // Without this, the kernel may take more registers than such a work-group can have.
  [[intel::max_work_group_size(1, 1, largest_group_size)]]
#endif
  void operator()(Item item) const {
    if (!is_stopped(scan_result)) kernel(item);
  }
};

template <class Kernel>
sycl::event launch(sycl::queue& queue, const Events& after, Grid grid, const Kernel& kernel,
                   const ScanResult* scan_result) {
  const sycl::nd_range<1> range{static_cast<std::size_t>(grid.groups * grid.group_size),
                                static_cast<std::size_t>(grid.group_size)};
  return queue.submit([&](sycl::handler& group) {
    group.depends_on(after);
    group.parallel_for(range, Stoppable<Kernel>{kernel, scan_result});
  });
}

bool has_kernels_for(const sycl::device& device) {
  return sycl::is_compatible<Stoppable<StoreStatus>>(device);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_KERNEL(...) \
  template sycl::event launch(sycl::queue&, const Events&, Grid, const __VA_ARGS__&, const ScanResult*)
#define PLIMSOLL_EACH_INDEX(Kernel, ...)                            \
  PLIMSOLL_KERNEL(Kernel<__VA_ARGS__ __VA_OPT__(, ) std::int32_t>); \
  PLIMSOLL_KERNEL(Kernel<__VA_ARGS__ __VA_OPT__(, ) std::int64_t>)
#define PLIMSOLL_WITH_SCALAR(Kernel, T) PLIMSOLL_KERNEL(Kernel<T>)
#define PLIMSOLL_EACH_SCALAR(WITH, Kernel) \
  WITH(Kernel, float);                     \
  WITH(Kernel, double);                    \
  WITH(Kernel, Complex<float>);            \
  WITH(Kernel, Complex<double>)
// NOLINTEND(bugprone-macro-parentheses)

PLIMSOLL_KERNEL(Conclude);
PLIMSOLL_KERNEL(Scan);
PLIMSOLL_KERNEL(StoreStatus);
PLIMSOLL_KERNEL(SwapRows);
PLIMSOLL_KERNEL(TransposeSquare);

PLIMSOLL_EACH_INDEX(CountDenseRows);
PLIMSOLL_EACH_INDEX(CountSum);
PLIMSOLL_EACH_INDEX(FindLongRows);
PLIMSOLL_EACH_INDEX(FindShortRows);
PLIMSOLL_EACH_INDEX(RunningSums);

PLIMSOLL_EACH_SCALAR(PLIMSOLL_WITH_SCALAR, AddPartialSums);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_WITH_SCALAR, BatchByParts);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_WITH_SCALAR, BatchByTeams);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_WITH_SCALAR, FactoriseSmall);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_WITH_SCALAR, Scale);

PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, Convert);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, FillDenseRows);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, FillLongRows);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, FillShortRows);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, FillSum);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, GatherByTeams);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, MatrixByParts);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, ScatterByTeams);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, SolveLevels);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, Substitution);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, TransposeAtomically);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, TransposeByParts);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, TriangleByTeams);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, VectorByParts);
PLIMSOLL_EACH_SCALAR(PLIMSOLL_EACH_INDEX, WaitingRows);

}  // namespace plimsoll::detail::sycl_math

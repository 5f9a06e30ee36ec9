#include "library/math/host/staged.hpp"

#include <array>
#include <cstring>

#include "library/math/numbers.hpp"

namespace plimsoll::detail::host_math {
namespace {

/// The rows are shared by the nonzeros of `guide`.
void work_on_rows(const RowAlgorithm& algorithm, void (*stage)(const RowWork&), const math::Matrix& guide,
                  const void* guide_offsets, const Call& call) {
  const std::size_t parts = parts_for(algorithm.threads);
  std::array<bool, most_pool_threads> is_cleared{};
  parallel_for(parts, algorithm.threads, [&](std::size_t part, std::size_t worker) {
    std::byte* const scratch = call.scratch + (worker * algorithm.thread_pitch());
    if (algorithm.thread_bytes != 0 && !std::exchange(is_cleared[worker], true)) {
      std::memset(scratch, 0, algorithm.thread_bytes);
    }
    stage({call, row_share(guide, guide_offsets, part, parts), algorithm.capacity, scratch});
  });
}

template <class I>
std::int64_t lengths_to_offsets(I* offsets, std::int64_t rows, int base) {
  std::int64_t sum = offsets[0] = base;
  for (std::int64_t row = 1; row <= rows; ++row) {
    sum += offsets[row];
    offsets[row] = static_cast<I>(sum);
  }
  return sum - base;
}

}  // namespace

void add_row_algorithm(TaskPlan& plan, const math::Description& d, const RowAlgorithm& algorithm) {
  plan.add(
      {algorithm.name, algorithm.scratch_bytes()},
      [algorithm, c = d.c](const Call& call) {
        if (call.nonzeros != 0) work_on_rows(algorithm, algorithm.fill, c, call.c.row_offsets, call);
      },
      [algorithm, a = d.a](const Call& call) {
        work_on_rows(algorithm, algorithm.count, a, call.a.row_offsets, call);
        return with_type(a.index, [&]<class I>(I) {
          return lengths_to_offsets(static_cast<I*>(call.c.row_offsets), a.rows, call.c.base);
        });
      });
}

}  // namespace plimsoll::detail::host_math

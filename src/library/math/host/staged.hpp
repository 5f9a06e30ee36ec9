#pragma once

#include "library/math/host/task_plan.hpp"

namespace plimsoll::detail::host_math {

/// What a thread knows while it works on rows of a sparse result.
struct RowWork {
  const Call& call;
  Interval rows;
  /// The columns that the algorithm holds at once.
  std::int64_t capacity;
  /// The thread's own scratch. It is as its last rows left it, or zeros.
  std::byte* scratch;
};

/// An algorithm for spgemm or spadd that takes the rows of c one by one.
struct RowAlgorithm {
  const char* name;
  std::size_t threads;
  /// Leaves the length of each row in the offset after the row's own.
  void (*count)(const RowWork&);
  void (*fill)(const RowWork&);
  std::int64_t capacity = 0;
  std::size_t thread_bytes = 0;

  /// Threads share no cache line.
  [[nodiscard]] std::size_t thread_pitch() const noexcept { return align_up(thread_bytes, 64); }
  [[nodiscard]] std::size_t scratch_bytes() const noexcept {
    return ((threads - 1) * thread_pitch()) + thread_bytes;
  }
};

void add_row_algorithm(TaskPlan& plan, const math::Description& d, const RowAlgorithm& algorithm);

/// The spgemm whose scratch is at most 1 MiB, whatever the matrices.
[[nodiscard]] RowAlgorithm row_panels(const math::Description& d, std::size_t threads);

}  // namespace plimsoll::detail::host_math

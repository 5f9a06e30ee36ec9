#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "library/driver/host/thread_pool.hpp"
#include "library/math/backend.hpp"
#include "library/math/rows.hpp"

namespace plimsoll::detail::host_math {

/// The work of a run, on its stream's thread. It does not throw, and owns all that it uses but the arrays.
using Kernel = std::function<void(const Call&)>;
using Counter = std::function<std::int64_t(const Call&)>;

/// A plan whose runs are one task each.
class TaskPlan final : public Plan {
 public:
  explicit TaskPlan(Driver& driver) noexcept : driver_{driver} {}

  void add(math::Needs needs, Kernel kernel, Counter counter = {});
  /// Lets a plan whose runs are short make them on the caller's thread while the stream is idle. A kernel
  /// that may wait needs a `try_kernel`, which does the same work or returns false.
  void allow_runs_at_once(std::function<bool(const Call&)> try_kernel = {}) {
    is_short_ = true;
    try_kernel_ = std::move(try_kernel);
  }
  void run(std::size_t algorithm, const Call& call) override;
  std::int64_t count(std::size_t algorithm, const Call& call) override;

 private:
  struct Stages {
    Kernel kernel;
    Counter counter;
  };

  Driver& driver_;
  std::vector<std::shared_ptr<const Stages>> stages_;
  bool is_short_ = false;
  std::function<bool(const Call&)> try_kernel_;
};

struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// So many multiplications of sparse entries take less time than to hand them to a stream's thread.
constexpr std::int64_t most_short_work = std::int64_t{1} << 13;

/// The threads that so many multiplications of sparse entries keep busy for longer than a hand-over takes.
[[nodiscard]] std::size_t threads_for(std::int64_t work);
/// More parts than threads, so that a slow thread or a heavy row holds nobody up.
[[nodiscard]] constexpr std::size_t parts_for(std::size_t threads) noexcept {
  return threads == 1 ? 1 : 8 * threads;
}
[[nodiscard]] Interval even_share(std::int64_t size, std::size_t part, std::size_t parts) noexcept;
/// Rows of a CSR matrix. Each share has about as many rows and nonzeros together.
[[nodiscard]] Interval row_share(const math::Matrix& m, const void* row_offsets, std::size_t part,
                                 std::size_t parts) noexcept;

/// Asks for the entries that a pass over the rows will soon reach: with loops as short as rows, the processor
/// does not look far enough ahead by itself. `step` is 1, or -1 for a pass from the last row.
template <class T, class I>
[[gnu::always_inline]] inline void fetch_next_rows(const Csr<T, I>& a, std::int64_t row,
                                                   std::int64_t step = 1) {
  constexpr std::int64_t distance = 256;
  // The place may lie outside the arrays, where no pointer may be formed.
  const auto place = static_cast<Address>(a.row_offsets[row] + (step * distance));
  __builtin_prefetch(pointer_to(address_of(a.columns) + (place * sizeof(I))));
  if constexpr (!std::is_void_v<T>)
    __builtin_prefetch(pointer_to(address_of(a.values) + (place * sizeof(T))));
}

}  // namespace plimsoll::detail::host_math

#include <numeric>

#include "library/math/sycl/plans.hpp"
#include "library/math/sycl/solve_kernels.hpp"

namespace plimsoll::detail::sycl_math {
namespace {

/// An sptrsm, or an sptrsv as one of a single column.
struct SolveShape {
  explicit SolveShape(const math::Description& d)
      : scalar{d.scalar},
        is_vector{d.kind == math::Kind::sptrsv},
        a{d.a},
        x{is_vector ? math::dense(a.rows, 1, math::Layout::column_major, a.rows) : d.b},
        y{is_vector ? x : d.c} {}

  template <class Visit>
  void with_operands(const Call& call, Visit visit) const {
    with_types(scalar, a.index, [&]<class T, class I>(T, I) {
      visit(Solve<T, I>{csr_of<T, I>(call.a), dense_of<T>(is_vector ? call.x : call.b.values, x),
                        dense_of<T>(is_vector ? call.y : call.c.values, y), number_from<T>(call.alpha),
                        a.rows, y.columns, is_lower(a), is_unit(a), is_transposed(a), is_adjoint(a)});
    });
  }

  math::Scalar scalar;
  bool is_vector;
  math::Matrix a;
  math::Matrix x;
  math::Matrix y;
};

/// The rows in the order of their levels, followed by where each level begins and the last one ends.
template <class I>
std::vector<I> sort_by_level(const math::Matrix& a, const std::vector<I>& offsets,
                             const std::vector<I>& columns) {
  const auto rows = static_cast<std::size_t>(a.rows);
  std::vector<std::size_t> level_of(rows);
  for (std::size_t step = 0; step < rows; ++step) {
    const std::size_t row = is_lower(a) ? step : rows - 1 - step;
    for (I place = offsets[row] - base_of(a); place < offsets[row + 1] - base_of(a); ++place) {
      const auto column = static_cast<std::size_t>(columns[static_cast<std::size_t>(place)] - base_of(a));
      if (is_lower(a) ? column < row : column > row)
        level_of[row] = std::max(level_of[row], level_of[column] + 1);
    }
  }
  std::vector<I> table(rows + std::ranges::max(level_of) + 2);
  const std::span<I> starts = std::span{table}.subspan(rows);
  for (const std::size_t level : level_of) ++starts[level];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (std::size_t row = rows; row-- != 0;) {
    table[static_cast<std::size_t>(--starts[level_of[row]])] = static_cast<I>(row);
  }
  return table;
}

/// Launches a wide level by itself, and each run of narrow ones together.
class LevelSolver {
 public:
  LevelSolver(const SyclDevice& target, const SolveShape& shape)
      : target_{target},
        shape_{shape},
        lanes_{target.lanes_for(shape.a.nonzeros, shape.a.rows)},
        tiles_{std::min<std::int64_t>(divide_up(shape.y.columns, is_row_major(shape.y) ? 8 : 1), 1024)} {}

  void operator()(Chain& chain, const Call& call) {
    if (call.kept == Kept::nothing) with_type(shape_.a.index, [&]<class I>(I) { analyse<I>(chain, call); });
    shape_.with_operands(call, [&]<class T, class I>(const Solve<T, I>& solve) {
      const auto* order = reinterpret_cast<const I*>(call.state);
      for (const auto& [levels, slices] : launches_) {
        chain.launch({tiles_ * slices, target_.group_size},
                     SolveLevels<T, I>{solve, order, order + solve.rows, levels, tiles_, lanes_});
      }
    });
  }

 private:
  struct Launch {
    Span<std::int64_t> levels;
    /// The work-groups of each tile.
    std::int64_t slices;
  };

  template <class I>
  void analyse(Chain& chain, const Call& call) {
    const math::Matrix& a = shape_.a;
    std::vector<I> offsets(static_cast<std::size_t>(a.rows) + 1);
    std::vector<I> columns(static_cast<std::size_t>(a.nonzeros));
    // Each copy is waited for at once, so that no failure frees a vector under one.
    chain.copy(offsets.data(), call.a.row_offsets, offsets.size() * sizeof(I));
    chain.wait();
    chain.copy(columns.data(), call.a.columns, columns.size() * sizeof(I));
    chain.wait();
    const std::vector<I> table = sort_by_level(a, offsets, columns);
    chain.copy(call.state, table.data(), table.size() * sizeof(I));
    chain.wait();

    launches_.clear();
    const I* starts = table.data() + a.rows;
    for (std::int64_t level = 0; starts[level] != a.rows; ++level) {
      add_level(level, starts[level + 1] - starts[level]);
    }
  }

  void add_level(std::int64_t level, std::int64_t rows) {
    // A launch costs about as much as this many rounds of one work-group.
    constexpr std::int64_t rounds_per_launch = 8;
    const std::int64_t rounds =
        divide_up(rows * divide_up(shape_.y.columns, tiles_) * lanes_, target_.group_size);
    const std::int64_t slices =
        rounds <= rounds_per_launch ? 1 : divide_up(target_.groups(rounds * tiles_).groups, tiles_);
    if (slices == 1 && !launches_.empty() && launches_.back().slices == 1) {
      ++launches_.back().levels.end;
    } else {
      launches_.push_back({{level, level + 1}, slices});
    }
  }

  const SyclDevice& target_;
  SolveShape shape_;
  int lanes_;
  std::int64_t tiles_;
  std::vector<Launch> launches_;
};

void add_waiting_rows(ChainedPlan& plan, const SyclDevice& target, const SolveShape& shape) {
  const std::size_t bytes = sizeof(std::int64_t) + static_cast<std::size_t>(shape.a.rows);
  const int lanes = target.lanes_for(shape.a.nonzeros / 2, shape.a.rows);
  const Grid grid = target.items(std::min(shape.a.rows * lanes, target.units * 2048));
  const auto run = [=](Chain& chain, const Call& call) {
    chain.clear(call.scratch, bytes);
    auto* const rows_drawn = reinterpret_cast<std::int64_t*>(call.scratch);
    shape.with_operands(call, [&]<class T, class I>(const Solve<T, I>& solve) {
      chain.launch(
          grid, WaitingRows<T, I>{solve, rows_drawn, reinterpret_cast<std::uint8_t*>(rows_drawn + 1), lanes});
    });
  };
  plan.add({"waiting_rows", bytes}, run, true);
}

}  // namespace

void plan_solve(ChainedPlan& plan, const SyclDevice& target, const math::Description& d, bool use_once) {
  // A GPU is far better off with the core's transposed copy.
  if (is_transposed(d.a) && !target.is_cpu) return;
  const SolveShape shape{d};
  const std::int64_t columns = shape.y.columns;
  // Parts that wrote to one cache line would hold each other up.
  const std::int64_t most_parts = std::min(target.units, is_row_major(shape.y) ? columns / 8 : columns);
  const Grid grid{target.is_cpu ? SyclDevice::parts_for((d.a.nonzeros + d.a.rows) * columns, most_parts)
                                : target.groups(columns).groups,
                  1};
  plan.add({"substitution"}, [=](Chain& chain, const Call& call) {
    shape.with_operands(call, [&]<class T, class I>(const Solve<T, I>& solve) {
      chain.launch(grid, Substitution<T, I>{solve});
    });
  });
  if (is_transposed(d.a)) return;
  if (target.is_nvidia) add_waiting_rows(plan, target, shape);
  // The analysis waits for the stream, so for one use it comes after any fair way that has none.
  const bool is_best = !target.is_cpu && !(use_once && target.is_nvidia);
  plan.add({"levels", 0, bytes_of(d.a.index, (2 * d.a.rows) + 1)}, LevelSolver{target, shape}, is_best, {},
           {.trusts_pattern = true});
}

}  // namespace plimsoll::detail::sycl_math

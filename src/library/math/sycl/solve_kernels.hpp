#pragma once

#include "library/math/sycl/teams.hpp"

namespace plimsoll::detail::sycl_math {

/// y = alpha inverse(a) x. The two may be one array.
template <class T, class I>
struct Solve {
  Csr<T, I> a;
  Dense<T> x;
  Dense<T> y;
  T alpha;
  std::int64_t rows;
  std::int64_t columns;
  bool is_lower;
  bool is_unit;
  /// Only Substitution heeds these. As its own members they would lie in this struct's padding, which DPC++
  /// lays out differently on the device.
  bool is_transposed;
  bool is_conjugated;

  /// Solves for one element of `y`. An idle team only keeps in step.
  void solve_by(const Team& team, bool is_idle, std::int64_t row, std::int64_t column) const {
    T sum{};
    const auto add = [&](T value, std::int64_t from) { sum += value * y(from, column); };
    const T diagonal = team.sum(is_idle ? T{} : walk_triangle(a, row, is_lower, add, team.lane, team.lanes));
    sum = team.sum(sum);
    if (is_idle || team.lane != 0) return;
    const T rest = (alpha * x(row, column)) - sum;
    y(row, column) = is_unit ? rest : rest / diagonal;
  }
};

/// One row after another. Each work-item has some of the columns.
template <class T, class I>
struct Substitution : Solve<T, I> {
  void operator()(Item item) const {
    const auto mine = share_of(this->columns, place_of(item), items_of(item));
    if (this->is_transposed) {
      for_each_tile(mine, this->y, [&](auto width, std::int64_t column, const Dense<T>& tile) {
        scatter<decltype(width)::value>(column, tile);
      });
      return;
    }
    for_each_tile(mine, this->y, [&](auto width, std::int64_t column, const Dense<T>& solved) {
      for (std::int64_t step = 0; step < this->rows; ++step) {
        const std::int64_t row = this->is_lower ? step : this->rows - 1 - step;
        std::array<T, decltype(width)::value> sums{};
        const T factor =
            reciprocal(walk_triangle(this->a, row, this->is_lower, [&](T value, std::int64_t from) {
              const T* const unknowns = &solved(from, 0);
              PLIMSOLL_UNROLL
              for (std::size_t i = 0; i < decltype(width)::value; ++i)
                sums[i] += value * unknowns[static_cast<std::int64_t>(i) * solved.column_step];
            }));
        PLIMSOLL_UNROLL
        for (std::size_t i = 0; i < width; ++i) {
          const auto offset = static_cast<std::int64_t>(i);
          solved(row, offset) = ((this->alpha * this->x(row, column + offset)) - sums[i]) * factor;
        }
      }
    });
  }

 private:
  /// Unlike a division of the sum, this need not wait for the row before.
  [[nodiscard]] T reciprocal(T diagonal) const {
    return this->is_unit ? one<T>() : one<T>() / conjugate_if(this->is_conjugated, diagonal);
  }

  /// `tile` is `y` from the column on.
  template <std::int64_t Width>
  void scatter(std::int64_t column, const Dense<T>& tile) const {
    for (std::int64_t row = 0; row < this->rows; ++row) {
      for (std::int64_t i = 0; i < Width; ++i) tile(row, i) = this->alpha * this->x(row, column + i);
    }
    for (std::int64_t step = 0; step < this->rows; ++step) {
      const std::int64_t row = this->is_lower ? this->rows - 1 - step : step;
      const T factor = reciprocal(this->is_unit ? T{} : diagonal_in(this->a, row));
      std::array<T, static_cast<std::size_t>(Width)> room{};
      T* const solved = room.data();
      PLIMSOLL_UNROLL
      for (std::int64_t i = 0; i < Width; ++i) tile(row, i) = solved[i] = tile(row, i) * factor;
      walk_triangle(this->a, row, this->is_lower, [&](T value, std::int64_t to) {
        PLIMSOLL_UNROLL
        for (std::int64_t i = 0; i < Width; ++i)
          tile(to, i) -= conjugate_if(this->is_conjugated, value) * solved[i];
      });
    }
  }
};

/// Solves some levels: sets of rows that need only those of earlier levels. A work-group has a tile of
/// columns. If there is only one level, several groups may share a tile.
template <class T, class I>
struct SolveLevels : Solve<T, I> {
  /// The rows by level, and where each level begins among them.
  const I* order;
  const I* starts;
  Span<std::int64_t> levels;
  std::int64_t tiles;
  int lanes;

  void operator()(Item item) const {
    const Team team{item, lanes};
    const auto tile = share_of(this->columns, group_of(item) % tiles, tiles);
    const std::int64_t width = tile.end - tile.begin;
    const std::int64_t stride = groups_of(item) / tiles * team.count;
    for (std::int64_t level = levels.begin; level < levels.end; ++level) {
      const std::int64_t tasks = (starts[level + 1] - starts[level]) * width;
      for (std::int64_t first = group_of(item) / tiles * team.count; first < tasks; first += stride) {
        const bool is_idle = first + team.index >= tasks;
        const std::int64_t task = is_idle ? first : first + team.index;
        const std::int64_t row = order[starts[level] + (width == 1 ? task : task / width)];
        this->solve_by(team, is_idle, row, tile.begin + (width == 1 ? 0 : task % width));
      }
      sycl::group_barrier(item.get_group());
    }
  }
};

/// A solve without an analysis, in which each row waits for those that it needs. Sub-groups draw their rows
/// in order, so they wait only for others that are running. SYCL does not promise that those advance
/// meanwhile, but NVIDIA's GPUs do.
template <class T, class I>
struct WaitingRows : Solve<T, I> {
  /// Both start as zeros.
  std::int64_t* rows_drawn;
  volatile std::uint8_t* is_solved;
  int lanes;

  void operator()(Item item) const {
    const Team team{item, lanes};
    const std::int64_t teams = static_cast<int>(team.sub_group.get_local_linear_range()) / team.lanes;
    for (;;) {
      const std::int64_t drawn = sycl::group_broadcast(
          team.sub_group,
          team.sub_group.leader() ? GlobalAtomic<std::int64_t>{*rows_drawn}.fetch_add(teams) : 0);
      if (drawn >= this->rows) return;
      const std::int64_t turn = drawn + (team.first / team.lanes);
      solve(team, std::min(turn, this->rows - 1), turn < this->rows);
    }
  }

 private:
  /// The teams poll together, as the row of one may need that of another.
  void solve(const Team& team, std::int64_t turn, bool is_open) const {
    const std::int64_t row = this->is_lower ? turn : this->rows - 1 - turn;
    const std::int64_t end = this->a.row_offsets[row + 1];
    const auto is_known = [&](std::int64_t column) {
      return !is_off_diagonal(row, column, this->is_lower) || is_solved[column] != 0;
    };
    for (std::int64_t awaited = std::int64_t{this->a.row_offsets[row]} + team.lane; team.goes_on(is_open);) {
      while (is_open && awaited < end && is_known(this->a.column_at(awaited))) awaited += team.lanes;
      const bool is_ready = team.vote(awaited < end) == 0 && is_open;
      if (!team.goes_on(is_ready)) continue;
      sycl::atomic_fence(sycl::memory_order::acquire, sycl::memory_scope::device);
      team.meet();  // A member may read an unknown that another has waited for.
      for (std::int64_t column = 0; column < this->columns; ++column)
        this->solve_by(team, !is_ready, row, column);
      sycl::atomic_fence(sycl::memory_order::release, sycl::memory_scope::device);
      if (is_ready && team.lane == 0) is_solved[row] = 1;
      is_open = is_open && !is_ready;
    }
  }
};

}  // namespace plimsoll::detail::sycl_math

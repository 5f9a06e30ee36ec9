#pragma once

#include "library/math/sycl/kernel_parts.hpp"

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
        solve(team, is_idle, row, tile.begin + (width == 1 ? 0 : task % width));
      }
      sycl::group_barrier(item.get_group());
    }
  }

 private:
  void solve(const Team& team, bool is_idle, std::int64_t row, std::int64_t column) const {
    T sum{};
    const auto add = [&](T value, std::int64_t from) { sum += value * this->y(from, column); };
    const T diagonal =
        team.sum(is_idle ? T{} : walk_triangle(this->a, row, this->is_lower, add, team.lane, team.lanes));
    sum = team.sum(sum);
    if (is_idle || team.lane != 0) return;
    const T rest = (this->alpha * this->x(row, column)) - sum;
    this->y(row, column) = this->is_unit ? rest : rest / diagonal;
  }
};

}  // namespace plimsoll::detail::sycl_math

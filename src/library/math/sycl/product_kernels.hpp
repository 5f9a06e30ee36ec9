#pragma once

#include "library/math/sycl/teams.hpp"

// A sparse matrix times a dense one, or a vector.

namespace plimsoll::detail::sycl_math {

/// y = alpha a x + beta y
template <class T, class I>
struct Product {
  Csr<T, I> a;
  Dense<T> x;
  Dense<T> y;
  T alpha;
  T beta;
  /// Of `a` as it is stored, and of `y`.
  std::int64_t rows;
  std::int64_t height;
  std::int64_t columns;
  /// An entry (i, j) adds to row i of y if it gathers, and to row j if it scatters. Mirrored ones do both.
  bool gathers;
  bool scatters;
  bool is_general;
  bool is_lower;
  bool is_unit;
  bool is_hermitian;
  /// When it scatters.
  bool is_conjugated;

  /// Calls `visit(value, column)` for one lane's entries of a row. The diagonal of a triangle is left out:
  /// the result is the lane's part of its product with x(row, column).
  template <bool IsSurelyGeneral = false, class Visit>
  T walk(std::int64_t row, std::int64_t column, Visit visit, int lane = 0, int lanes = 1) const {
    if (IsSurelyGeneral || is_general) {
      for (std::int64_t place = std::int64_t{a.row_offsets[row]} + lane, end = a.row_offsets[row + 1];
           place < end; place += lanes)
        visit(a.values[place], a.column_at(place));
      return {};
    }
    const T diagonal = walk_triangle(a, row, is_lower, visit, lane, lanes);
    if (is_unit) return lane == 0 ? x(row, column) : T{};
    return blend(T{}, real_part_if(is_hermitian, conjugate_if(is_conjugated, diagonal)), x(row, column));
  }
};

/// For a processor and a vector. Where it scatters, each part but the first has a `y` of its own.
template <class T, class I>
struct VectorByParts : Product<T, I> {
  T* partial_sums;

  void operator()(Item item) const {
    const auto mine = share_of_rows(this->a.row_offsets, this->rows, place_of(item), items_of(item));
    if (this->scatters) {
      scatter(mine, place_of(item));
    } else if (this->is_general) {
      // On rows of a stencil even the test of beta shows, so that case has a loop of its own.
      if (is_zero(this->beta)) {
        gather(mine, [&](std::int64_t row, T sum) { this->y.values[row] = this->alpha * sum; });
      } else {
        gather(mine, [&](std::int64_t row, T sum) { store(row, sum); });
      }
    } else {
      for (std::int64_t row = mine.begin; row < mine.end; ++row) {
        T sum{};
        const T own =
            this->walk(row, 0, [&](T value, std::int64_t column) { sum += value * this->x.values[column]; });
        store(row, sum + own);
      }
    }
  }

 private:
  void store(std::int64_t row, T sum) const {
    this->y.values[row] = blend(this->alpha * sum, this->beta, this->y.values[row]);
  }

  template <class Store>
  void gather(Span<std::int64_t> mine, Store store_sum) const {
    I begin = this->a.row_offsets[mine.begin];
    for (std::int64_t row = mine.begin; row < mine.end; ++row) {
      const I end = this->a.row_offsets[row + 1];
      store_sum(row, multiply_row(this->a, {begin, end}, this->x.values));
      begin = end;
    }
  }

  void scatter(Span<std::int64_t> mine, std::int64_t part) const {
    T* const sums = part == 0 ? this->y.values : partial_sums + ((part - 1) * this->height);
    const T kept = part == 0 ? this->beta : T{};
    for (std::int64_t row = 0; row < this->height; ++row) sums[row] = blend(T{}, kept, sums[row]);
    for (std::int64_t row = mine.begin; row < mine.end; ++row) {
      const T factor = this->alpha * this->x.values[row];
      T sum{};
      const auto spread = [&](T value, std::int64_t column) {
        sums[column] += conjugate_if(this->is_conjugated, value) * factor;
      };
      const auto both = [&](T value, std::int64_t column) {
        sum += value * this->x.values[column];
        spread(value, column);
      };
      const T own = this->gathers ? this->walk(row, 0, both) : this->walk(row, 0, spread);
      if (!this->is_general) sums[row] += this->alpha * (sum + own);
    }
  }
};

template <class T>
struct AddPartialSums {
  T* y;
  const T* partial_sums;
  std::int64_t height;
  std::int64_t count;

  void operator()(Item item) const {
    const auto mine = share_of(height, place_of(item), items_of(item));
    for (const T* sums = partial_sums; sums != partial_sums + (count * height); sums += height) {
      for (std::int64_t row = mine.begin; row < mine.end; ++row) y[row] += sums[row];
    }
  }
};

/// For a processor and a general matrix. Parts share the rows if it gathers, and otherwise the columns of
/// `y`.
template <class T, class I>
struct MatrixByParts : Product<T, I> {
  void operator()(Item item) const {
    if (this->scatters) {
      for_each_tile(share_of(this->columns, place_of(item), items_of(item)), this->y,
                    [&](auto width, std::int64_t column, const Dense<T>& tile) {
                      scatter<decltype(width)::value>(column, tile);
                    });
      return;
    }
    // A block of rows stays in the cache for all tiles.
    constexpr std::int64_t block_rows = 128;
    const I* offsets = this->a.row_offsets;
    const auto mine = share_of_rows(offsets, this->rows, place_of(item), items_of(item));
    for (std::int64_t first = mine.begin; first < mine.end; first += block_rows) {
      const std::int64_t end = std::min(mine.end, first + block_rows);
      const std::int64_t done = multiply_vectors({first, end});
      for_each_tile(
          {done, this->columns}, this->x, [&](auto width, std::int64_t column, const Dense<T>& tile) {
            for (std::int64_t row = first; row < end; ++row) {
              const auto sums =
                  multiply_tile<decltype(width)::value>(this->a, {offsets[row], offsets[row + 1]}, tile);
              PLIMSOLL_UNROLL
              for (std::size_t i = 0; i < width; ++i) {
                T& result = this->y(row, column + static_cast<std::int64_t>(i));
                result = blend(this->alpha * sums[i], this->beta, result);
              }
            }
          });
    }
  }

 private:
  /// `tile` is `y` from the column on.
  template <std::int64_t Width>
  void scatter(std::int64_t column, const Dense<T>& tile) const {
    for (std::int64_t row = 0; row < this->height; ++row) {
      for (std::int64_t i = 0; i < Width; ++i) tile(row, i) = blend(T{}, this->beta, tile(row, i));
    }
    for (std::int64_t row = 0; row < this->rows; ++row) {
      std::array<T, static_cast<std::size_t>(Width)> room{};
      T* const factors = room.data();
      PLIMSOLL_UNROLL
      for (std::int64_t i = 0; i < Width; ++i) factors[i] = this->alpha * this->x(row, column + i);
      for (I place = this->a.row_offsets[row], end = this->a.row_offsets[row + 1]; place < end; ++place) {
        const T value = conjugate_if(this->is_conjugated, this->a.values[place]);
        T* const sums = &tile(this->a.column_at(place), 0);
        PLIMSOLL_UNROLL
        for (std::int64_t i = 0; i < Width; ++i) sums[i * tile.column_step] += value * factors[i];
      }
    }
  }

  /// Takes real rows without gaps 16 columns at a time, and returns how many columns that was.
  [[nodiscard]] std::int64_t multiply_vectors(Span<std::int64_t> block) const {
    if constexpr (is_complex_number<T>) {
      return 0;
    } else {
      // Unlike sycl::vec, it needs no more alignment than its elements.
      using Vector [[gnu::vector_size(16 * sizeof(T)), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;
      const std::int64_t width =
          this->x.column_step == 1 && this->y.column_step == 1 ? this->columns / 16 * 16 : 0;
      for (std::int64_t row = block.begin; row < block.end; ++row) {
        const Span<I> entries{this->a.row_offsets[row], this->a.row_offsets[row + 1]};
        for (std::int64_t column = 0; column < width; column += 16) {
          Vector sums{};
          for (std::int64_t place = entries.begin; place < entries.end; ++place) {
            sums += this->a.values[place] *
                    *reinterpret_cast<const Vector*>(&this->x(this->a.column_at(place), column));
          }
          sums *= this->alpha;
          auto* const result = reinterpret_cast<Vector*>(&this->y(row, column));
          if (this->beta != 0) sums += this->beta * *result;
          *result = sums;
        }
      }
      return width;
    }
  }
};

/// For a GPU: a team for each row and column. The kernel that scatters is apart, as not every device has its
/// atomics. That one expects `y` to be scaled already, unless it is a single work-group. The kernel for a
/// general matrix that gathers is apart too: it needs fewer registers, so that a GPU runs more teams at once.
template <class T, class I, bool Scatters, bool IsSurelyGeneral>
struct ProductByTeams : Product<T, I> {
  int lanes;

  void operator()(Item item) const {
    if (Scatters && groups_of(item) == 1) {
      for (std::int64_t task = place_of(item); task < this->height * this->columns; task += items_of(item)) {
        T& result = this->y(task % this->height, task / this->height);
        result = blend(T{}, this->beta, result);
      }
      sycl::group_barrier(item.get_group());
    }
    const Team team{item, lanes};
    const std::int64_t tasks = this->rows * this->columns;
    for (std::int64_t first = group_of(item) * team.count; first < tasks;
         first += groups_of(item) * team.count) {
      const std::int64_t task = first + team.index;
      const auto [row, column] = locate(task);
      const T sum = this->alpha * team.sum(task < tasks ? multiply(team, row, column) : T{});
      if (task >= tasks || team.lane != 0) continue;
      if constexpr (!Scatters) {
        this->y(row, column) = blend(sum, this->beta, this->y(row, column));
      } else if (!this->is_general) {
        add_atomically(this->y(row, column), sum);
      }
    }
  }

 private:
  /// Neighbouring tasks read neighbouring elements of x.
  [[nodiscard]] std::array<std::int64_t, 2> locate(std::int64_t task) const {
    if (this->columns == 1) return {task, 0};
    if (this->x.column_step == 1) return {task / this->columns, task % this->columns};
    return {task % this->rows, task / this->rows};
  }

  [[nodiscard]] T multiply(const Team& team, std::int64_t row, std::int64_t column) const {
    T sum{};
    const T factor = Scatters ? this->alpha * this->x(row, column) : T{};
    const auto take = [&](T value, std::int64_t other) {
      if (!Scatters || this->gathers) sum += value * this->x(other, column);
      if constexpr (Scatters) {
        add_atomically(this->y(other, column), conjugate_if(this->is_conjugated, value) * factor);
      }
    };
    const T own = this->template walk<IsSurelyGeneral>(row, column, take, team.lane, team.lanes);
    return sum + own;
  }
};

template <class T, class I>
using GatherByTeams = ProductByTeams<T, I, false, true>;
template <class T, class I>
using TriangleByTeams = ProductByTeams<T, I, false, false>;
template <class T, class I>
using ScatterByTeams = ProductByTeams<T, I, true, false>;

}  // namespace plimsoll::detail::sycl_math

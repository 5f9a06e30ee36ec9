#pragma once

#include "library/math/sycl/teams.hpp"

// The dense work that oneMKL has no call for.

namespace plimsoll::detail::sycl_math {

template <class T>
struct Batch {
  const BatchEntry* table;
  std::int64_t count;
  /// The parts that each product's rows are divided into.
  std::int64_t slices;
  const T* a;
  const T* x;
  T* y;
  T alpha;
  T beta;

  void store(const BatchEntry& entry, std::int64_t row, T sum) const {
    T& result = y[entry.y_offset + row];
    result = blend(alpha * sum, beta, result);
  }
};

/// For a processor.
template <class T>
struct BatchByParts : Batch<T> {
  void operator()(Item item) const {
    const auto tasks = share_of(this->count * this->slices, place_of(item), items_of(item));
    for (std::int64_t task = tasks.begin; task < tasks.end; ++task) {
      const BatchEntry entry = this->table[task / this->slices];
      const auto mine = share_of(entry.height, task % this->slices, this->slices);
      std::int64_t row = mine.begin;
      for (; row + 8 <= mine.end; row += 8) multiply<8>(entry, row);
      for (; row < mine.end; ++row) multiply<1>(entry, row);
    }
  }

 private:
  template <std::int64_t Height>
  void multiply(const BatchEntry& entry, std::int64_t row) const {
    std::array<T, static_cast<std::size_t>(Height)> sums{};
    const auto add = [&](Span<std::int64_t> columns, auto element) {
      for (std::int64_t j = columns.begin; j < columns.end; ++j) {
        const T factor = this->x[entry.x_offset + j];
        PLIMSOLL_UNROLL
        for (std::int64_t i = 0; i < Height; ++i)
          sums[static_cast<std::size_t>(i)] += element(row + i, j) * factor;
      }
    };
    const auto add_plain = [&](Span<std::int64_t> columns, std::int64_t down, std::int64_t across,
                               bool conjugates) {
      add(columns, [&](std::int64_t i, std::int64_t j) {
        return conjugate_if(conjugates, this->a[entry.a_offset + (i * down) + (j * across)]);
      });
    };
    add_plain({0, entry.is_mirrored ? row : entry.width}, entry.row_step, entry.column_step,
              entry.is_conjugated);
    if (entry.is_mirrored) {
      add({row, row + Height}, [&](std::int64_t i, std::int64_t j) { return entry.at(this->a, i, j); });
      add_plain({row + Height, entry.width}, entry.column_step, entry.row_step,
                entry.is_conjugated != entry.is_hermitian);
    }
    PLIMSOLL_UNROLL
    for (std::int64_t i = 0; i < Height; ++i) this->store(entry, row + i, sums[static_cast<std::size_t>(i)]);
  }
};

/// For a GPU: a work-group for each slice. Neighbours read down a column or along a row, as the matrix lies.
template <class T>
struct BatchByTeams : Batch<T> {
  void operator()(Item item) const {
    for (std::int64_t task = group_of(item); task < this->count * this->slices; task += groups_of(item)) {
      const BatchEntry entry = this->table[task / this->slices];
      const Team team{item, entry.row_step == 1 && !entry.is_mirrored ? 1 : 8};
      for (std::int64_t first = task % this->slices * team.count; first < entry.height;
           first += this->slices * team.count) {
        const std::int64_t row = first + team.index;
        T sum{};
        for (std::int64_t j = team.lane; row < entry.height && j < entry.width; j += team.lanes) {
          sum += entry.at(this->a, row, j) * this->x[entry.x_offset + j];
        }
        sum = team.sum(sum);
        if (row < entry.height && team.lane == 0) this->store(entry, row, sum);
      }
    }
  }
};

/// Of a column-major matrix.
template <class T>
struct Scale {
  T* values;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  T factor;

  void operator()(Item item) const {
    for (std::int64_t task = place_of(item); task < rows * columns; task += items_of(item)) {
      T& value = values[rows == leading ? task : (task % rows) + (task / rows * leading)];
      value = blend(T{}, factor, value);
    }
  }
};

/// A matrix of any scalar, for what only moves its elements.
struct Words {
  Dense<std::uint32_t> matrix;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t per_element;

  void swap(std::uint32_t& first, std::uint32_t& second) const {
    for (std::int64_t word = 0; word < per_element; ++word) std::swap((&first)[word], (&second)[word]);
  }
};

struct SwapRows : Words {
  const std::int64_t* pivots;
  bool is_forward;

  void operator()(Item item) const {
    for (std::int64_t column = place_of(item); column < columns; column += items_of(item)) {
      for (std::int64_t step = 0; step < rows; ++step) {
        const std::int64_t row = is_forward ? step : rows - 1 - step;
        swap(matrix(row, column), matrix(pivots[row] - 1, column));
      }
    }
  }
};

struct TransposeSquare : Words {
  void operator()(Item item) const {
    for (std::int64_t task = place_of(item); task < rows * rows; task += items_of(item)) {
      const std::int64_t i = task % rows;
      const std::int64_t j = task / rows;
      if (i < j) swap(matrix(i, j), matrix(j, i));
    }
  }
};

}  // namespace plimsoll::detail::sycl_math

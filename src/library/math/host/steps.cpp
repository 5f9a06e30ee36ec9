#include "library/math/host/steps.hpp"

#include <algorithm>
#include <cstring>

#include "library/math/numbers.hpp"

namespace plimsoll::detail::host_math {

DenseBlock block_of(math::Scalar scalar, math::Matrix m, void* values, Interval rows,
                    Interval columns) noexcept {
  m.rows = rows.end - rows.begin;
  m.columns = columns.end - columns.begin;
  return {m, element_at(scalar, values, (rows.begin * row_step(m)) + (columns.begin * column_step(m)))};
}

void copy_scaled(math::Scalar scalar, const DenseBlock& from, const DenseBlock& to,
                 std::complex<double> factor) noexcept {
  constexpr std::int64_t height = 128;
  const std::int64_t from_step = row_step(from.shape);
  const std::int64_t to_step = row_step(to.shape);
  with_type(scalar, [&]<class T>(T) {
    const T alpha = number_from<T>(factor);
    for (std::int64_t top = 0; top < to.shape.rows; top += height) {
      const std::int64_t bottom = std::min(top + height, to.shape.rows);
      for (std::int64_t column = 0; column < to.shape.columns; ++column) {
        const T* const source = static_cast<const T*>(from.values) + (column * column_step(from.shape));
        T* const target = static_cast<T*>(to.values) + (column * column_step(to.shape));
        for (std::int64_t row = top; row < bottom; ++row)
          target[row * to_step] = alpha * source[row * from_step];
      }
    }
  });
}

void scale_vector(math::Scalar scalar, void* values, std::int64_t size, std::int64_t stride,
                  std::complex<double> factor) noexcept {
  if (factor == 1.0 || size == 0) return;
  if (stride == 1 && factor == 0.0) {
    std::memset(values, 0, bytes_of(scalar, size));
    return;
  }
  if (stride == 1 && is_complex(scalar) && factor.imag() == 0) {
    scalar = real_of(scalar);
    size *= 2;
  }
  with_type(scalar, [&]<class T>(T) {
    T* const vector = static_cast<T*>(values);
    const T beta = number_from<T>(factor);
    for (std::int64_t i = 0; i < size; ++i) {
      vector[i * stride] = is_zero(beta) ? T{} : beta * vector[i * stride];
    }
  });
}

void scale_matrix(math::Scalar scalar, const math::Matrix& m, void* values,
                  std::complex<double> factor) noexcept {
  const math::Matrix seen = is_row_major(m) ? flipped(m) : m;
  if (seen.rows == 1) return scale_vector(scalar, values, seen.columns, seen.leading, factor);
  for (std::int64_t column = 0; column < seen.columns; ++column) {
    scale_vector(scalar, element_at(scalar, values, column * seen.leading), seen.rows, 1, factor);
  }
}

void exchange_rows(math::Scalar scalar, const math::Matrix& m, void* values, const std::int64_t* pivots,
                   math::Direction direction) noexcept {
  // Few enough columns at a time that their rows stay in the cache.
  const std::int64_t width = is_row_major(m) ? m.columns : 8;
  const std::int64_t down = row_step(m);
  const std::int64_t across = column_step(m);
  with_type(scalar, [&]<class T>(T) {
    for (std::int64_t first = 0; first < m.columns; first += width) {
      T* const block = static_cast<T*>(values) + (first * across);
      const std::int64_t count = std::min(width, m.columns - first);
      for (std::int64_t step = 0; step < m.rows; ++step) {
        const std::int64_t row = direction == math::Direction::forward ? step : m.rows - 1 - step;
        const std::int64_t other = pivots[row] - 1;
        for (std::int64_t j = 0; other != row && j < count; ++j) {
          std::swap(block[(row * down) + (j * across)], block[(other * down) + (j * across)]);
        }
      }
    }
  });
}

void transpose_in_place(math::Scalar scalar, const math::Matrix& m, void* values) noexcept {
  constexpr std::int64_t tile = 16;
  with_type(scalar, [&]<class T>(T) {
    T* const a = static_cast<T*>(values);
    for (std::int64_t top = 0; top < m.rows; top += tile) {
      for (std::int64_t left = 0; left <= top; left += tile) {
        for (std::int64_t i = top; i < std::min(top + tile, m.rows); ++i) {
          for (std::int64_t j = left; j < std::min(left + tile, i); ++j) {
            std::swap(a[(i * m.leading) + j], a[(j * m.leading) + i]);
          }
        }
      }
    }
  });
}

}  // namespace plimsoll::detail::host_math

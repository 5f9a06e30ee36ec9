#pragma once

#include "library/math/host/task_plan.hpp"

// Simple passes over dense arrays, on the calling thread.

namespace plimsoll::detail::host_math {

[[nodiscard]] inline void* element_at(math::Scalar scalar, void* array, std::int64_t index) noexcept {
  return static_cast<std::byte*>(array) + bytes_of(scalar, index);
}

struct DenseBlock {
  math::Matrix shape;
  void* values;
};
[[nodiscard]] DenseBlock block_of(math::Scalar scalar, math::Matrix m, void* values, Interval rows,
                                  Interval columns) noexcept;
/// The layouts may differ.
void copy_scaled(math::Scalar scalar, const DenseBlock& from, const DenseBlock& to,
                 std::complex<double> factor) noexcept;

/// With a factor of zero these do not read.
void scale_vector(math::Scalar scalar, void* values, std::int64_t size, std::int64_t stride,
                  std::complex<double> factor) noexcept;
void scale_matrix(math::Scalar scalar, const math::Matrix& m, void* values,
                  std::complex<double> factor) noexcept;

void exchange_rows(math::Scalar scalar, const math::Matrix& m, void* values, const std::int64_t* pivots,
                   math::Direction direction) noexcept;
void transpose_in_place(math::Scalar scalar, const math::Matrix& m, void* values) noexcept;

}  // namespace plimsoll::detail::host_math

#pragma once

#include <array>

#include "library/math/host/task_plan.hpp"
#include "library/math/rows.hpp"

// What the operations of a sparse matrix with dense operands share. A vector is a matrix of one column.

namespace plimsoll::detail::host_math {

struct MixedShapes;
/// Works on some rows of a, or on some columns of c.
using MixedKernel = void (*)(const MixedShapes&, const Call&, Interval);

struct MixedShapes {
  explicit MixedShapes(const math::Description& d);

  /// Moves x and y to b and c.
  [[nodiscard]] Call with_matrices(Call call) const noexcept;
  /// Spreads the columns of c over threads, in strips that share no cache line.
  void share_columns(const Call& call, MixedKernel kernel) const;

  math::Scalar scalar;
  bool has_vectors;
  math::Matrix a;
  math::Matrix b;
  math::Matrix c;
  std::size_t threads;
};

/// The columns that kernels take at once, so that one load of a sparse entry serves several.
constexpr std::int64_t strip_width = 4;

/// A dense matrix from one of its columns on.
template <class T>
struct Strip {
  Strip(const math::Matrix& m, void* values, std::int64_t column) noexcept
      : first{static_cast<T*>(values) + (column * column_step(m))},
        down{row_step(m)},
        across{column_step(m)} {}
  T& operator()(std::int64_t row, std::int64_t column) const noexcept {
    return first[(row * down) + (column * across)];
  }

  T* first;
  std::int64_t down;
  std::int64_t across;
};

}  // namespace plimsoll::detail::host_math

#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <plimsoll/sycl_math.hpp>
#include <string>
#include <vector>

#include "generated_matrices.hpp"

namespace bench {

namespace pl = plimsoll;
namespace math = pl::math;

template <class T>
pl::Array<T> upload(const pl::Stream& stream, const std::vector<T>& values) {
  pl::Array<T> array{stream.device(), values.size(), stream};
  stream.copy(array.data(), values.data(), array.size_bytes());
  stream.synchronize();
  return array;
}

struct Sparse {
  Sparse(const pl::Stream& stream, const GeneratedMatrix& matrix)
      : shape{math::csr(matrix.rows(), matrix.rows(), matrix.nonzeros())},
        offsets{upload(stream, matrix.row_offsets)},
        columns{upload(stream, matrix.columns)},
        values{upload(stream, matrix.values)} {}

  [[nodiscard]] math::MatrixOperand operand() { return {offsets, columns, values}; }

  math::Matrix shape;
  pl::Array<std::int32_t> offsets;
  pl::Array<std::int32_t> columns;
  pl::Array<double> values;
};

struct Times {
  double ours = 1e300;
  double theirs = 1e300;
};

/// The least seconds of each, in turns, until its work has ended: other programs only ever add time.
inline Times race(const pl::Stream& stream, const std::function<void()>& ours,
                  const std::function<void()>& theirs) {
  sycl::queue queue = pl::queue_of(stream);
  const auto seconds_of = [&](const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    queue.wait_and_throw();
    return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  };
  seconds_of(ours);
  seconds_of(theirs);
  Times least;
  double spent = 0;
  for (int round = 0; round < 3 || spent < 0.4; ++round) {
    const Times times{seconds_of(ours), seconds_of(theirs)};
    least = {std::min(least.ours, times.ours), std::min(least.theirs, times.theirs)};
    spent += times.ours + times.theirs;
  }
  return least;
}

void compare_sparse(const pl::Stream& stream, int rows);

}  // namespace bench

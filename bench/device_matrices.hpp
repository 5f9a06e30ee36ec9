#pragma once

#include <plimsoll/math.hpp>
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

}  // namespace bench

#include "command/workspace/math_problem.hpp"

#include <algorithm>
#include <cstring>
#include <plimsoll/math/operation.hpp>

#include "library/math/normal_form.hpp"
#include "library/math/numbers.hpp"

namespace plimsoll::detail {
namespace {

using HostArray = std::vector<std::byte>;

void store_scalar(HostArray& array, math::Scalar scalar, std::int64_t at, std::complex<double> value) {
  with_type(scalar, [&]<class T>(T) {
    const T number = number_from<T>(value);
    std::memcpy(&array[bytes_of(scalar, at)], &number, sizeof(T));
  });
}

HostArray stored_values(const SparseMatrix& matrix, math::Scalar scalar) {
  HostArray array(bytes_of(scalar, std::ssize(matrix.values)));
  for (std::int64_t at = 0; const auto value : matrix.values) store_scalar(array, scalar, at++, value);
  return array;
}

HostArray stored_indices(const std::vector<std::int64_t>& indices, math::Index type) {
  HostArray array(bytes_of(type, std::ssize(indices)));
  with_type(type, [&]<class I>(I) {
    for (std::size_t at = 0; at < indices.size(); ++at) {
      const auto index = static_cast<I>(indices[at]);
      std::memcpy(&array[at * sizeof(I)], &index, sizeof(I));
    }
  });
  return array;
}

/// Rows of nearly equal length, each centred on the diagonal.
SparseMatrix band_like(const math::Matrix& m) {
  SparseMatrix band{m.rows, m.columns, {0}};
  band.column_indices.reserve(static_cast<std::size_t>(m.nonzeros));
  for (std::int64_t row = 0; row < m.rows; ++row) {
    const std::int64_t length = (m.nonzeros / m.rows) + (row < m.nonzeros % m.rows ? 1 : 0);
    const std::int64_t first = std::clamp<std::int64_t>(
        (row % std::max<std::int64_t>(m.columns, 1)) - (length / 2), 0, m.columns - length);
    for (std::int64_t column = first; column < first + length; ++column)
      band.column_indices.push_back(column);
    band.row_offsets.push_back(std::ssize(band.column_indices));
  }
  return band;
}

/// A factor replaces one triangle. Zeros in the other keep it out of the result's sum.
bool is_in_use(const math::Matrix& m, std::int64_t row, std::int64_t column) {
  return m.structure == math::Structure::general || (is_lower(m) ? row >= column : row <= column);
}

HostArray densified(const SparseMatrix& matrix, const math::Matrix& m, math::Scalar scalar,
                    std::int64_t copies) {
  HostArray array(bytes_of(scalar, span_of(m) * copies));
  for (std::int64_t copy = 0; copy < copies; ++copy) {
    std::size_t at = 0;
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      for (; std::cmp_less(at, matrix.row_offsets[static_cast<std::size_t>(row) + 1]); ++at) {
        const std::int64_t column = matrix.column_indices[at];
        if (!is_in_use(m, row, column)) continue;
        store_scalar(array, scalar, (copy * span_of(m)) + (row * row_step(m)) + (column * column_step(m)),
                     matrix.values[at]);
      }
    }
  }
  return array;
}

HostArray diagonally_dominant(const math::Matrix& m, math::Scalar scalar) {
  HostArray array(bytes_of(scalar, span_of(m)));
  for (std::int64_t column = 0; column < m.columns; ++column) {
    for (std::int64_t row = 0; row < m.rows; ++row) {
      if (!is_in_use(m, row, column)) continue;
      store_scalar(array, scalar, (row * row_step(m)) + (column * column_step(m)),
                   static_cast<double>(row == column ? m.rows + 1 : 1));
    }
  }
  return array;
}

HostArray& array_in(HostArrays& arrays, Slot slot) { return arrays[static_cast<std::size_t>(slot)]; }

void factor_on_host(const math::Description& solve, const Device& busy, HostArrays& arrays) {
  const Device host =
      Device::open(busy.info().name == "host:1" ? "host:0" : "host:1", {.budget = Budget::percent(100)});
  const Stream stream = host.make_stream();
  const bool is_lu = solve.kind == math::Kind::lu_solve;
  math::Arguments arguments{.a = array_in(arrays, Slot::a_values).data()};
  if (is_lu) {
    HostArray& pivots = array_in(arrays, Slot::pivots);
    pivots.resize(bytes_of(math::Index::int64, solve.a.rows));
    arguments.pivots = pivots.data();
  }
  math::Operation{
      host,
      {is_lu ? math::Kind::lu : math::Kind::cholesky, solve.scalar, solve.a.with(math::Transpose::none)}}
      .run(stream, arguments);
  stream.synchronize();
}

HostArray signal_from(const SparseMatrix& matrix, const math::Description& d) {
  if (d.kind != math::Kind::fft && !is_vector(matrix)) return stored_values(matrix, d.scalar);
  // A real transform in place has padded rows.
  const std::int64_t pitch = rank_of(d.fft) == 2 ? d.fft.input.dimensions[0] : matrix.columns;
  return densified(matrix, math::dense(matrix.rows, matrix.columns, math::Layout::row_major, pitch), d.scalar,
                   1);
}

}  // namespace

HostArrays contents_of(const MathProblem& problem, const Device& busy) {
  const auto& [d, matrix] = problem;
  HostArrays arrays;
  HostArray& values = array_in(arrays, Slot::a_values);
  if (d.a.is_sparse) {
    const SparseMatrix band = matrix ? SparseMatrix{} : band_like(d.a);
    const SparseMatrix& a = matrix ? *matrix : band;
    array_in(arrays, Slot::a_offsets) = stored_indices(a.row_offsets, d.a.index);
    array_in(arrays, Slot::a_columns) = stored_indices(a.column_indices, d.a.index);
    values = stored_values(a, d.scalar);
  } else if (!matrix) {
    if (d.kind >= math::Kind::lu && d.kind <= math::Kind::cholesky_solve)
      values = diagonally_dominant(d.a, d.scalar);
  } else if (!d.batch.empty()) {
    values = densified(*matrix, d.batch[0].a, d.scalar, std::ssize(d.batch));
  } else if (signature_of(d)[Slot::a_values].role != Parameter::Role::none) {
    values = densified(*matrix, d.a, d.scalar, 1);
  } else {
    array_in(arrays, Slot::x) = signal_from(*matrix, d);
  }
  if (d.kind == math::Kind::lu_solve || d.kind == math::Kind::cholesky_solve) factor_on_host(d, busy, arrays);
  return arrays;
}

}  // namespace plimsoll::detail

#pragma once

#include <span>

#include "command/workspace/matrix_market.hpp"

namespace plimsoll::detail {

enum class MatrixSymmetry : std::uint8_t { general, symmetric, skew_symmetric, hermitian };

struct MatrixEntry {
  std::int32_t row = 0;
  std::int32_t column = 0;
  std::complex<double> value;
};

/// Fills the arrays of a matrix that has its shape, from zero-based entries in any order. With a symmetry, an
/// entry off the diagonal also stands for its mirror image. Duplicates are summed in the order given.
void assemble_rows(std::span<const MatrixEntry> entries, MatrixSymmetry symmetry, SparseMatrix& matrix);

}  // namespace plimsoll::detail

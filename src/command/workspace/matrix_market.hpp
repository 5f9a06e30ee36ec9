#pragma once

#include <complex>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace plimsoll::detail {

/// Zero-based CSR. The columns of a row rise strictly.
struct SparseMatrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<std::int64_t> row_offsets;
  std::vector<std::int64_t> column_indices;
  std::vector<std::complex<double>> values;
  bool is_complex = false;
};

/// Reads a plain or gzip Matrix Market file of any format, field and symmetry. Symmetry is expanded,
/// duplicates are summed and a pattern's entries are ones. Zeros are kept from a coordinate file, and dropped
/// from an array.
///
/// A side has at most 2^31 - 1 rows or columns, and past 2^24 at most 64 for each entry, so the memory taken
/// follows what the file holds and not what it claims. Throws Error, with the file and the line.
SparseMatrix read_matrix_market(const std::filesystem::path& path);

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

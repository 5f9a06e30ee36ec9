#pragma once

#include <fmt/core.h>

#include <cmath>
#include <complex>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

// Matrix Market files with the shapes that public collections have. Their entries are known without the
// reader.

namespace plimsoll::test {

struct MatrixFile {
  std::string name;
  std::string text{};
  /// These are by row and column from zero, and include the half that a symmetry leaves out.
  std::map<std::pair<std::int64_t, std::int64_t>, std::complex<double>> entries{};
  /// This counts the structural nonzeros of the matrix times itself, and is zero if the matrix is not square.
  std::int64_t squared_nonzeros = 0;
};

inline std::int64_t nonzeros_of_square(const MatrixFile& file) {
  std::set<std::pair<std::int64_t, std::int64_t>> square;
  for (const auto& [left, value] : file.entries) {
    const auto end = file.entries.lower_bound({left.second + 1, 0});
    for (auto right = file.entries.lower_bound({left.second, 0}); right != end; ++right) {
      square.emplace(left.first, right->first.second);
    }
  }
  return std::ssize(square);
}

/// `has(row, column, random)` says where the entries are. With a symmetry it is asked only about the lower
/// half.
template <class Has>
MatrixFile generate_matrix_file(const std::string& field, const std::string& symmetry, int rows, int columns,
                                Has has) {
  MatrixFile file{fmt::format("{}_{}_{}x{}", field, symmetry, rows, columns)};
  std::mt19937 random{7};
  // Real values span six orders of magnitude.
  const auto number = [&] {
    const double whole = static_cast<double>(1 + (random() % 999)) * (random() % 2 == 0 ? 1 : -1);
    return field == "integer" ? whole : std::ldexp(whole, -static_cast<int>(random() % 11));
  };
  std::string lines;
  int line_count = 0;
  for (int column = 0; column < columns; ++column) {
    for (int row = symmetry == "general" ? 0 : column; row < rows; ++row) {
      if (!has(row, column, random)) continue;
      std::complex<double> value = field == "pattern" ? 1 : number();
      lines += fmt::format("{} {}", row + 1, column + 1);
      if (field != "pattern") lines += fmt::format(" {}", value.real());
      if (field == "complex") {
        value.imag(number());
        lines += fmt::format(" {:.12e}", value.imag());
      }
      lines += '\n';
      ++line_count;
      if (symmetry != "general") file.entries[{column, row}] = symmetry == "symmetric" ? value : -value;
      file.entries[{row, column}] = value;
    }
  }
  file.text = fmt::format("%%MatrixMarket matrix coordinate {} {}\n% {}\n{} {} {}\n{}", field, symmetry,
                          file.name, rows, columns, line_count, lines);
  if (rows == columns) file.squared_nonzeros = nonzeros_of_square(file);
  return file;
}

inline const std::vector<MatrixFile>& generated_matrix_files() {
  const auto grid = [](int row, int column, std::mt19937&) {
    return std::abs(row - column) <= 1 || std::abs(row - column) == 20;
  };
  // Its rows range from long to empty, as a social graph's do.
  const auto graph = [](int row, int column, std::mt19937& random) {
    return row != column && random() % static_cast<unsigned>((row + 1) * (column + 1)) < 40;
  };
  // One row and one column are full, as a circuit's ground makes them.
  const auto circuit = [](int row, int column, std::mt19937& random) {
    return row == column || row == 3 || column == 5 || random() % 100 == 0;
  };
  const auto scattered = [](int row, int column, std::mt19937& random) {
    return row != column && random() % 20 == 0;
  };
  static const std::vector<MatrixFile> files{
      generate_matrix_file("real", "symmetric", 400, 400, grid),
      generate_matrix_file("pattern", "symmetric", 300, 300, graph),
      generate_matrix_file("real", "general", 150, 150, circuit),
      generate_matrix_file("integer", "general", 30, 30, scattered),
      generate_matrix_file("real", "skew-symmetric", 90, 90, scattered),
      generate_matrix_file("complex", "general", 200, 200, grid),
      generate_matrix_file("real", "general", 70, 160, scattered)};
  return files;
}

}  // namespace plimsoll::test

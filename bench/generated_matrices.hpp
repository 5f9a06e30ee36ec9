#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

// Square CSR matrices with sorted rows and a dominant diagonal.

namespace bench {

struct GeneratedMatrix {
  std::string name;
  std::vector<int> row_offsets{0};
  std::vector<int> columns{};
  std::vector<double> values{};

  [[nodiscard]] int rows() const { return static_cast<int>(row_offsets.size()) - 1; }
  [[nodiscard]] int nonzeros() const { return row_offsets.back(); }
};

/// `neighbours(row, list)` lists a row's columns, in any order. Those outside the matrix are dropped.
template <class Neighbours>
GeneratedMatrix generate_matrix(std::string name, int rows, Neighbours neighbours) {
  GeneratedMatrix matrix{std::move(name)};
  std::vector<int> list;
  for (int row = 0; row < rows; ++row) {
    list.assign(1, row);
    neighbours(row, list);
    std::erase_if(list, [&](int column) { return column < 0 || column >= rows; });
    std::ranges::sort(list);
    list.erase(std::ranges::unique(list).begin(), list.end());
    for (const int column : list) {
      matrix.columns.push_back(column);
      matrix.values.push_back(column == row ? static_cast<double>(list.size()) : -0.5 - (column % 7 / 16.0));
    }
    matrix.row_offsets.push_back(static_cast<int>(matrix.columns.size()));
  }
  return matrix;
}

/// The pattern of the Laplacian on a square or a cube.
inline GeneratedMatrix poisson_matrix(int dimensions, int about_rows) {
  const auto side = static_cast<int>(std::lround(std::pow(about_rows, 1.0 / dimensions)));
  const int rows = dimensions == 2 ? side * side : side * side * side;
  return generate_matrix("Poisson " + std::to_string(dimensions) + "-D", rows, [&](int row, auto& list) {
    for (int step = 1; step < rows; step *= side) {
      if (row / step % side != 0) list.push_back(row - step);
      if (row / step % side != side - 1) list.push_back(row + step);
    }
  });
}

inline GeneratedMatrix stencil_matrix(int about_rows) {
  const auto edge = static_cast<int>(std::cbrt(about_rows));
  return generate_matrix("27-point stencil", edge * edge * edge, [&](int row, auto& list) {
    for (int i = 0; i < 27; ++i) {
      list.push_back(row + (i % 3 - 1) + ((i / 3 % 3 - 1) * edge) + ((i / 9 - 1) * edge * edge));
    }
  });
}

inline GeneratedMatrix random_matrix(int rows, int per_row, unsigned seed) {
  std::mt19937 random{seed};
  std::uniform_int_distribution column{0, rows - 1};
  return generate_matrix("Random", rows, [&](int /*row*/, auto& list) {
    for (int i = 1; i < per_row; ++i) list.push_back(column(random));
  });
}

/// The lengths of the rows have a Pareto distribution, with a mean of about 8.
inline GeneratedMatrix power_law_matrix(int rows, unsigned seed) {
  std::mt19937 random{seed};
  std::uniform_int_distribution column{0, rows - 1};
  std::uniform_real_distribution share{1.0 / rows, 1.0};
  return generate_matrix("Power law", rows, [&](int /*row*/, auto& list) {
    for (auto left = std::lround(2 * std::pow(share(random), -0.75)); left != 0; --left) {
      list.push_back(column(random));
    }
  });
}

inline GeneratedMatrix lower_triangle(const GeneratedMatrix& whole) {
  return generate_matrix(whole.name, whole.rows(), [&](int row, auto& list) {
    const auto first = whole.columns.begin();
    const auto index = static_cast<std::size_t>(row);
    std::copy_if(first + whole.row_offsets[index], first + whole.row_offsets[index + 1],
                 std::back_inserter(list), [&](int column) { return column < row; });
  });
}

}  // namespace bench

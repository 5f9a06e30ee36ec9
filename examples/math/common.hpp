#pragma once

// What the examples of math share: their command line, a model problem and their verdict.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <plimsoll/math.hpp>
#include <string>
#include <vector>

namespace pl = plimsoll;
namespace math = plimsoll::math;

inline pl::Device device_from(int argc, char** argv) { return pl::Device::open(argc > 1 ? argv[1] : "auto"); }

inline int size_from(int argc, char** argv, int otherwise, int most) {
  char* end = nullptr;
  const long size = argc > 2 ? std::strtol(argv[2], &end, 10) : otherwise;
  if (argc > 3 || (argc > 2 && *end != '\0') || size < 5 || size > most) {
    throw std::invalid_argument{"give a device, and a size from 5 to " + std::to_string(most)};
  }
  return static_cast<int>(size);
}

inline std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// What a block takes of an arena.
inline std::size_t padded(std::size_t bytes) { return round_up(bytes, 256); }

/// A square matrix on the host.
template <class T>
struct Csr {
  std::vector<int> row_offsets{0};
  std::vector<int> columns;
  std::vector<T> values;

  [[nodiscard]] std::size_t rows() const { return row_offsets.size() - 1; }
  [[nodiscard]] math::Matrix shape() const {
    const auto size = static_cast<std::int64_t>(rows());
    return math::csr(size, size, row_offsets.back());
  }
  [[nodiscard]] std::size_t device_bytes() const {
    return padded(row_offsets.size() * sizeof(int)) + padded(columns.size() * sizeof(int)) +
           padded(values.size() * sizeof(T));
  }
  [[nodiscard]] std::vector<T> times(const std::vector<T>& x) const {
    std::vector<T> y(rows());
    for (std::size_t row = 0, k = 0; row < rows(); ++row) {
      for (; k < static_cast<std::size_t>(row_offsets[row + 1]); ++k) {
        y[row] += values[k] * x[static_cast<std::size_t>(columns[k])];
      }
    }
    return y;
  }
};

/// Couples each point of a grid to its neighbours, with -1.
template <class T>
Csr<T> stencil(const std::vector<int>& sides, T diagonal, bool is_periodic = false) {
  int points = 1;
  for (const int side : sides) points *= side;
  Csr<T> matrix;
  for (int point = 0; point < points; ++point) {
    std::vector<int> row{point};
    int stride = 1;
    for (const int side : sides) {
      const int here = point / stride % side;
      for (const int there : {here - 1, here + 1}) {
        if (is_periodic || (there >= 0 && there < side))
          row.push_back(point + (((there + side) % side - here) * stride));
      }
      stride *= side;
    }
    std::ranges::sort(row);
    for (const int column : row) {
      matrix.columns.push_back(column);
      matrix.values.push_back(column == point ? diagonal : T{-1});
    }
    matrix.row_offsets.push_back(static_cast<int>(matrix.columns.size()));
  }
  return matrix;
}

/// The answer that the solvers are to find.
inline std::vector<double> known_solution(std::size_t size) {
  std::vector<double> x(size);
  for (std::size_t i = 0; i < size; ++i) x[i] = 1 + static_cast<double>(i % 7);
  return x;
}

inline bool is_known_solution(const pl::Array<double>& on_device) {
  std::vector<double> x(on_device.size());
  on_device.stream().copy(x.data(), on_device.data(), on_device.size_bytes());
  on_device.stream().synchronize();
  return std::ranges::equal(x, known_solution(x.size()),
                            [](double a, double b) { return std::abs(a - b) < 1e-5; });
}

/// `values` must live until the stream has copied them.
template <class T>
pl::Array<T> upload(const std::vector<T>& values, const pl::Stream& stream,
                    const pl::AllocateOptions& options) {
  pl::Array<T> array{stream.device(), values.size(), stream, options};
  stream.copy(array.data(), values.data(), array.size_bytes());
  return array;
}

/// The exit status.
inline int verdict(const pl::Device& device, std::size_t budget_bytes, bool is_right) {
  const std::size_t peak_bytes = device.statistics().peak_held_bytes;
  std::cout << "the result is " << (is_right ? "right" : "WRONG") << "; " << device.info().name
            << " held at most " << peak_bytes << " of the " << budget_bytes << " bytes\n";
  return is_right && peak_bytes <= budget_bytes ? 0 : 1;
}

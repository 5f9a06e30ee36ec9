#pragma once

#include <driver_types.h>

#include <array>
#include <complex>
#include <cstdint>

#include "library/math/check_kernels.hpp"
#include "library/math/conversion_kernels.hpp"
#include "library/math/shapes.hpp"

// Plimsoll's own kernels, for what NVIDIA's libraries lack or cannot do in little memory. Each function
// queues them and returns. Scratch is as its *_bytes function says. A scan result, which may be null, can
// stop them.

namespace plimsoll::detail::kernels {

void scan(cudaStream_t stream, const Check& check);
void conclude(cudaStream_t stream, const Check& check);
void convert(cudaStream_t stream, const Conversion& conversion, std::complex<double> alpha,
             const ScanResult* scan_result);

/// Four nested loops over two arrays. The strides count elements.
struct Box {
  std::array<std::int64_t, 4> counts{1, 1, 1, 1};
  std::array<std::int64_t, 4> to_strides{};
  std::array<std::int64_t, 4> from_strides{};
};

/// to = factor * from, which may be the same array. With a factor of zero it is not read.
void copy_box(cudaStream_t stream, math::Scalar scalar, const Box& box, void* to, const void* from,
              std::complex<double> factor, bool conjugates = false);
void swap_rows(cudaStream_t stream, math::Scalar scalar, const math::Matrix& b, void* values,
               const std::int64_t* pivots, math::Direction direction, const ScanResult* scan_result);
void transpose_square(cudaStream_t stream, math::Scalar scalar, const math::Matrix& a, void* values);

/// What a product or a solve works on.
struct Operands {
  std::complex<double> alpha;
  std::complex<double> beta;
  MatrixArrays a;
  const void* x;
  void* y;
  const ScanResult* scan_result = nullptr;
};

/// `table` has one BatchEntry for each item. `tiles` blocks share the rows of an item.
void batch_product(cudaStream_t stream, math::Scalar scalar, const void* table, std::size_t items,
                   unsigned tiles, const Operands& operands);
constexpr std::int64_t batch_tile_rows = 32;

/// dot or nrm2, by one block and without scratch.
void reduce(cudaStream_t stream, const math::Description& description, const void* x, const void* y,
            void* result);

/// y = alpha a x + beta y for any structure. `x` and `y` have the shapes `b` and `c`.
void sparse_product(cudaStream_t stream, math::Scalar scalar, const math::Matrix& a, const math::Matrix& b,
                    const math::Matrix& c, const Operands& operands);

/// y = alpha inverse(a) x, not transposed, without an analysis: each row waits for those that it needs.
void sparse_solve(cudaStream_t stream, math::Scalar scalar, const math::Matrix& a, const math::Matrix& b,
                  const math::Matrix& c, const Operands& operands, void* scratch);
constexpr std::size_t sparse_solve_bytes(std::int64_t rows) { return 8 + static_cast<std::size_t>(rows); }

struct SparseOperands {
  std::complex<double> alpha;
  std::complex<double> beta;
  MatrixArrays a;
  MatrixArrays b;
  MatrixArrays c;
  const ScanResult* scan_result;
};

/// The sum of row lengths to offsets goes in at most this many parts.
constexpr std::int64_t scan_parts(std::int64_t rows) { return rows < (1 << 22) ? (rows / 4096) + 1 : 1024; }
constexpr std::size_t scan_bytes(std::int64_t rows) {
  return 8 * static_cast<std::size_t>(scan_parts(rows) + 1);
}

/// A usual row of this spgemm is too little work for a warp, and there are enough rows to fill a card.
constexpr bool has_few_products(const math::Description& d) {
  const auto usual_length = [](const math::Matrix& m) {
    return static_cast<double>(m.nonzeros) / static_cast<double>(m.rows);
  };
  return usual_length(d.a) * usual_length(d.b) <= 100 && d.a.rows >= 4096;
}

/// Writes the row offsets of spgemm or spadd, and their total as a std::int64_t to the start of the scratch.
void count_result(cudaStream_t stream, const math::Description& description, const SparseOperands& operands,
                  void* scratch);
void compute_result(cudaStream_t stream, const math::Description& description, const SparseOperands& operands,
                    bool has_columns);
void sparse_transpose(cudaStream_t stream, const math::Description& description,
                      const SparseOperands& operands, void* scratch);

}  // namespace plimsoll::detail::kernels

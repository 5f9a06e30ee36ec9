// Usage: simulate-intel max|iris|arc bench_onemkl_operations [ROUNDS]
// Counts what the first run of each operation takes besides the workspace that it declares, at random shapes.
// Sparse solves and the operations with stages are missing: they read back what their kernels have computed.

#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>

#include "library/driver/intel/survey.hpp"

namespace {

namespace math = plimsoll::math;
using math::dense;
using math::Kind;

class Shapes {
 public:
  std::vector<math::Description> next() {
    const std::int64_t m = size();
    const std::int64_t n = size();
    const std::int64_t k = size();
    const std::int64_t small = std::min<std::int64_t>(m, 3000);
    const std::int64_t stride = 1 + pick(3);
    layout_ = static_cast<math::Layout>(pick(2));
    const auto half = static_cast<math::Triangle>(pick(2));
    const auto side = static_cast<math::Side>(pick(2));
    const std::int64_t order = side == math::Side::left ? m : n;
    const math::Matrix triangle = any(m, m).triangular(half);
    const math::Matrix sparse = math::csr(m, k, m);
    const math::Matrix factor = plain(small, small);
    const std::int64_t depth = 200'000 / stride;
    return {math::gemm<float>(any(m, k), any(k, n), plain(m, n)),
            math::gemm<float>(any(32, depth), any(depth, 32), plain(32, 32)),
            math::symm<float>(plain(order, order).hermitian(half), plain(m, n), plain(m, n), side),
            math::syrk<float>(any(m, k), plain(m, m).symmetric(half)),
            math::trsm<float>(any(order, order).triangular(half), plain(m, n), side),
            math::copy<float>(any(m, n), plain(m, n)),
            math::gemv<float>(any(m, n), stride),
            math::symv<float>(plain(m, m).hermitian(half), stride),
            math::trmv<float>(triangle, stride),
            math::trsv<float>(triangle, stride),
            math::axpy<float>(m * n),
            math::dot<float>(m * n),
            math::nrm2<float>(m * n),
            math::gemv_batch<float>({{plain(m, n)}}),
            math::lu<float>(factor),
            math::lu_solve<float>(factor, plain(small, n)),
            math::cholesky<float>(plain(m, m).hermitian(half)),
            math::cholesky_solve<float>(plain(m, m).hermitian(half), plain(m, n)),
            math::spmv<float>(sparse),
            math::spmm<float>(sparse, plain(k, n), plain(m, n)),
            math::sptranspose<float>(sparse),
            math::fft<float>({.lengths = {m * 16}, .batch = stride}),
            math::fft<float>({.lengths = {small, std::min<std::int64_t>(n, 3000)}})};
  }

 private:
  std::int64_t pick(std::int64_t count) {
    return std::uniform_int_distribution<std::int64_t>{0, count - 1}(dice_);
  }
  std::int64_t size() {
    constexpr std::array<std::int64_t, 10> sizes{1, 7, 65, 257, 600, 1024, 2049, 3000, 4096, 8000};
    return sizes.at(static_cast<std::size_t>(pick(sizes.size())));
  }
  [[nodiscard]] math::Matrix plain(std::int64_t rows, std::int64_t columns) const {
    return dense(rows, columns, layout_);
  }
  math::Matrix any(std::int64_t rows, std::int64_t columns) {
    return pick(2) == 0 ? plain(rows, columns) : plain(columns, rows).transposed();
  }

  std::mt19937 dice_{17};
  math::Layout layout_{};
};

struct Row {
  std::size_t runs = 0;
  std::size_t driver_allocations = 0;
  std::size_t runs_in_heap = 0;
  std::size_t runs_that_pin = 0;
  std::size_t most_scratch_bytes = 0;
};

}  // namespace

int main(int count, char** arguments) {
  // The runtime's own pool of USM would hide requests from the driver.
  setenv("UR_L0_DISABLE_USM_ALLOCATOR", "1", 1);
  const long rounds = count > 1 ? std::strtol(arguments[1], nullptr, 10) : 24;
  const auto device = plimsoll::Device::open("sycl:0");
  plimsoll::test::Survey survey{device.make_stream(), std::size_t{1} << 30U};
  Shapes shapes;
  std::map<Kind, Row> rows;
  for (long round = 0; round < rounds; ++round) {
    for (math::Description description : shapes.next()) {
      description.scalar = static_cast<math::Scalar>(round % 4);
      plimsoll::test::Excess excess;
      try {
        excess = survey.of(description);
      } catch (const plimsoll::Error& error) {
        if (error.code() != plimsoll::ErrorCode::unsupported) throw;
        continue;  // Only Max has doubles.
      }
      Row& row = rows[description.kind];
      ++row.runs;
      row.driver_allocations += excess.driver_allocations;
      row.runs_in_heap += excess.heap_bytes != 0 ? 1 : 0;
      row.runs_that_pin += excess.pinned_bytes != 0 ? 1 : 0;
      row.most_scratch_bytes = std::max(row.most_scratch_bytes, excess.needs.scratch_bytes);
      if (excess.is_none()) continue;
      std::printf(
          "%s in round %ld declared %zu bytes, and took %zu from the heap and %zu times from the driver\n",
          std::string{name_of(description.kind)}.c_str(), round, excess.needs.scratch_bytes,
          excess.heap_bytes, excess.driver_allocations);
    }
  }

  std::printf("%-16s %5s %19s %17s %15s %14s\n", "operation", "runs", "driver allocations",
              "runs in the heap", "runs that pin", "most scratch");
  std::size_t faults = 0;
  for (const auto& [kind, row] : rows) {
    std::printf("%-16s %5zu %19zu %17zu %15zu %14zu\n", std::string{name_of(kind)}.c_str(), row.runs,
                row.driver_allocations, row.runs_in_heap, row.runs_that_pin, row.most_scratch_bytes);
    faults += row.driver_allocations + row.runs_in_heap;
  }
  return faults == 0 ? 0 : 1;
}

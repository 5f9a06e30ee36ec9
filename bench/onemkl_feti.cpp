// Usage: [simulate-intel max|iris|arc] bench_onemkl_feti native|heap|workspace
// The dual operator of a FETI solver, assembled and solved with in plain oneMKL calls. On a simulated card it
// counts what oneMKL takes from the driver. On any other device it checks the answer.

#include <cstdio>
#include <cstdlib>
#include <oneapi/mkl/blas.hpp>
#include <oneapi/mkl/lapack.hpp>
#include <oneapi/mkl/spblas.hpp>
#include <plimsoll/onemkl.hpp>

#include "stand_in/intel/simulation.hpp"

namespace {

namespace mkl = oneapi::mkl;
namespace blas = mkl::blas::column_major;
using plimsoll::Array;

constexpr int subdomains = 8;
constexpr int unknowns = 4096;
constexpr int multipliers = 256;
constexpr auto plain = mkl::transpose::nontrans;
constexpr auto transposed = mkl::transpose::trans;
constexpr auto lower = mkl::uplo::lower;
constexpr auto nonunit = mkl::diag::nonunit;

class Feti {
 public:
  explicit Feti(const plimsoll::Stream& stream) : stream_{stream}, queue_{queue_of(stream)} {
    // Each subdomain's stiffness matrix has the same bidiagonal factor, and its gluing picks single unknowns.
    std::vector<int> offsets{0};
    std::vector<int> columns;
    std::vector<float> values;
    for (int row = 0; row < unknowns; ++row) {
      for (int column = std::max(row - 1, 0); column <= row; ++column) {
        columns.push_back(column);
        values.push_back(column == row ? 2 : -1);
      }
      offsets.push_back(static_cast<int>(columns.size()));
    }
    std::vector<float> gluing(std::size_t{unknowns} * multipliers);
    for (std::size_t column = 0; column < multipliers; ++column)
      gluing[(column * unknowns) + (column * 2)] = 1;
    offsets_ = upload(offsets);
    columns_ = upload(columns);
    values_ = upload(values);
    solved_ = upload(gluing);
    gluing_ = upload(gluing);
    dual_ = upload(std::vector<float>(std::size_t{multipliers} * multipliers));
    factor_ = upload(std::vector<float>(dual_.size()));
    lambda_ = upload(std::vector<float>(multipliers, 1));
    residual_ = upload(std::vector<float>(multipliers + 1, 1));
    scratchpad_ = upload(std::vector<float>(static_cast<std::size_t>(
        1 + mkl::lapack::potrf_scratchpad_size<float>(queue_, lower, multipliers, multipliers))));
  }

  /// Adds B inverse(L transpose(L)) transpose(B) to the dual operator.
  void assemble_subdomain() {
    mkl::sparse::matrix_handle_t factor = nullptr;
    mkl::sparse::init_matrix_handle(&factor);
    mkl::sparse::set_csr_data(queue_, factor, unknowns, unknowns, static_cast<std::int64_t>(values_.size()),
                              mkl::index_base::zero, offsets_.data(), columns_.data(), values_.data());
    // This analysis reads back what its kernels found, so it cannot run in simulation.
    if (!is_simulated()) mkl::sparse::optimize_trsv(queue_, lower, plain, nonunit, factor);
    mkl::sparse::trsm(queue_, mkl::layout::col_major, plain, plain, lower, nonunit, 1.F, factor,
                      gluing_.data(), multipliers, unknowns, solved_.data(), unknowns);
    const sycl::event done = blas::syrk(queue_, lower, transposed, multipliers, unknowns, 1.F, solved_.data(),
                                        unknowns, 1.F, dual_.data(), multipliers);
    mkl::sparse::release_matrix_handle(queue_, &factor, {done}).wait();
  }

  /// Solves for a right side of ones, and returns the square of the residual.
  float solve() {
    stream_.copy(factor_.data(), dual_.data(), dual_.size_bytes());
    stream_.synchronize();
    try {
      mkl::lapack::potrf(queue_, lower, multipliers, factor_.data(), multipliers, scratchpad_.data(),
                         static_cast<std::int64_t>(scratchpad_.size()));
    } catch (const mkl::lapack::computation_error&) {
      if (!is_simulated()) throw;
    }
    for (const mkl::transpose how : {plain, transposed})
      blas::trsv(queue_, lower, how, nonunit, multipliers, factor_.data(), multipliers, lambda_.data(), 1);
    blas::symv(queue_, lower, multipliers, -1.F, dual_.data(), multipliers, lambda_.data(), 1, 1.F,
               residual_.data(), 1)
        .wait();
    float* const square = residual_.data() + multipliers;
    blas::dot(queue_, multipliers, residual_.data(), 1, residual_.data(), 1, square).wait();
    float result = 0;
    queue_.copy(square, &result, 1).wait();
    return result;
  }

  static bool is_simulated() { return std::getenv("SetCommandStreamReceiver") != nullptr; }

 private:
  template <class T>
  Array<T> upload(const std::vector<T>& values) {
    Array<T> array{stream_.device(), values.size(), stream_};
    stream_.copy(array.data(), values.data(), array.size_bytes());
    stream_.synchronize();
    return array;
  }

  plimsoll::Stream stream_;
  sycl::queue queue_;
  Array<int> offsets_, columns_;
  Array<float> values_, gluing_, solved_, dual_, factor_, lambda_, residual_, scratchpad_;
};

}  // namespace

int main(int count, char** arguments) {
  const std::string mode = count == 2 ? arguments[1] : "";
  if (mode != "native" && mode != "heap" && mode != "workspace") {
    std::fputs("Usage: bench_onemkl_feti native|heap|workspace\n", stderr);
    return 2;
  }
  // The runtime's own pool of USM would hide requests from the driver.
  setenv("UR_L0_DISABLE_USM_ALLOCATOR", "1", 1);
  const auto device = plimsoll::Device::open("sycl:0");
  const plimsoll::Stream stream = device.make_stream();
  Feti feti{stream};
  const auto taken = [] {
    if (!Feti::is_simulated()) return std::pair<std::size_t, std::size_t>{};
    const auto& driver = plimsoll::test::intel_simulation();
    return std::pair{driver.device_allocations.load(), driver.device_bytes.load()};
  };
  const auto before = taken();

  if (mode != "native") plimsoll::onemkl::use_heap(device);
  const auto assemble = [&] { feti.assemble_subdomain(); };
  if (mode == "workspace") {
    const plimsoll::onemkl::Need need = plimsoll::onemkl::measure(stream, assemble);
    std::printf("A subdomain needs a workspace of %zu bytes, and sycl::buffers of %zu.\n",
                need.workspace_bytes, need.buffer_bytes);
    Array<std::byte> memory{device, need.workspace_bytes, stream};
    plimsoll::onemkl::Workspace workspace{stream, memory.data(), memory.size()};
    for (int subdomain = 1; subdomain < subdomains; ++subdomain) workspace.run(assemble);
    workspace.end();
  } else {
    for (int subdomain = 0; subdomain < subdomains; ++subdomain) assemble();
  }
  const float square = feti.solve();

  if (Feti::is_simulated()) {
    std::printf("Outside the heap: %zu allocations of device memory, with %zu bytes.\n",
                taken().first - before.first, taken().second - before.second);
    return 0;
  }
  std::printf("The residual is %g.\n", std::sqrt(square));
  return square < 1e-6 ? 0 : 1;
}

// Usage: bench_math_sycl [--ffts COUNT] [--rows ROWS]
// Measures the math of sycl:0, and prints Markdown tables. ROWS is the size of the largest sparse matrix.
// Zero for either leaves that table out.

#include "math_sycl.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <oneapi/mkl/blas.hpp>
#include <oneapi/mkl/dft.hpp>
#include <oneapi/mkl/lapack.hpp>

#include "process_status.hpp"

namespace bench {
namespace {

namespace mkl = oneapi::mkl;

/// Positive definite.
pl::Array<double> dominant_matrix(const pl::Stream& stream, std::int64_t size) {
  std::vector<double> values(static_cast<std::size_t>(size * size), 0.5 / static_cast<double>(size));
  for (std::size_t i = 0; i < values.size(); i += static_cast<std::size_t>(size) + 1) values[i] = 1;
  return upload(stream, values);
}

/// It comes first, because it reads the peak of the process.
void measure_fft_growth(const pl::Stream& stream, std::size_t count) {
  const auto x = upload(stream, std::vector<float>(1024, 1));
  auto y = upload(stream, std::vector<std::complex<float>>(513));
  math::Operation fft{stream.device(), math::fft<float>({{1024}})};
  const auto run = [&](std::size_t times) {
    while (times-- != 0) fft.run(stream, {.x = x, .y = y});
    stream.synchronize();
  };
  run(1);
  const auto start = std::chrono::steady_clock::now();
  const std::size_t before = status_bytes("VmRSS:");
  run(count);
  const std::size_t growth = status_bytes("VmHWM:") - before;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf(
      "\n### Real single-precision FFTs of 1,024 points, with no wait\n\n"
      "| FFTs | Growth in MiB (target 32) | Seconds |\n|--:|--:|--:|\n| %zu | %.1f | %.1f |\n",
      count, static_cast<double>(growth) / (1 << 20), time.count());
}

void compare_dense(const pl::Stream& stream, std::int64_t n) {
  namespace blas = mkl::blas::column_major;
  constexpr auto as_stored = mkl::transpose::nontrans;
  sycl::queue queue = pl::queue_of(stream);
  auto a = dominant_matrix(stream, n);
  auto b = dominant_matrix(stream, n);
  auto c = dominant_matrix(stream, n + 2);
  const math::Matrix square = math::dense(n, n);
  // Small calls are timed many at once, as they are used.
  const int calls = n < 100 ? 200 : 1;

  const auto compare = [&](const math::Description& description, const math::Arguments& arguments,
                           const std::function<void()>& direct) {
    math::Operation operation{stream.device(), description};
    const auto repeated = [&](const auto& work) {
      return [=] {
        for (int call = 0; call < calls; ++call) work();
      };
    };
    const Times times = race(stream, repeated([&] { operation.run(stream, arguments); }), repeated(direct));
    std::printf("| %s | %ld | %.1f | %.1f | %.2fx |\n", std::string{name_of(description.kind)}.c_str(), n,
                times.ours * 1e6 / calls, times.theirs * 1e6 / calls, times.ours / times.theirs);
  };
  compare(math::gemm<double>(square, square, square), {.a = a, .b = b, .c = c}, [&] {
    blas::gemm(queue, as_stored, as_stored, n, n, n, 1.0, a.data(), n, b.data(), n, 0.0, c.data(), n);
  });
  compare(math::gemv<double>(square), {.a = a, .x = b, .y = c},
          [&] { blas::gemv(queue, as_stored, n, n, 1.0, a.data(), n, b.data(), 1, 0.0, c.data(), 1); });
  compare(math::dot<double>(n * n), {.x = a, .y = b, .result = c},
          [&] { blas::dot(queue, n * n, a.data(), 1, b.data(), 1, c.data()); });

  mkl::dft::descriptor<mkl::dft::precision::DOUBLE, mkl::dft::domain::REAL> descriptor{{n, n}};
  descriptor.set_value(mkl::dft::config_param::PLACEMENT, mkl::dft::config_value::NOT_INPLACE);
  descriptor.set_value(mkl::dft::config_param::FWD_STRIDES, std::vector<std::int64_t>{0, n, 1});
  descriptor.set_value(mkl::dft::config_param::BWD_STRIDES, std::vector<std::int64_t>{0, (n / 2) + 1, 1});
  descriptor.commit(queue);
  auto* const spectrum = reinterpret_cast<std::complex<double>*>(c.data());
  compare(math::fft<double>({{n, n}}), {.x = a, .y = spectrum},
          [&] { mkl::dft::compute_forward(descriptor, a.data(), spectrum); });

  // The factors of a dominant matrix, read as a matrix, dominate too.
  pl::Array<std::int64_t> pivots{stream.device(), static_cast<std::size_t>(n), stream};
  pl::Array<std::int32_t> status{stream.device(), 1, stream};
  const std::int64_t size = mkl::lapack::getrf_scratchpad_size<double>(queue, n, n, n);
  pl::Array<double> scratchpad{stream.device(), static_cast<std::size_t>(size), stream};
  compare(math::lu<double>(square), {.a = b, .pivots = pivots, .result = status},
          [&] { mkl::lapack::getrf(queue, n, n, b.data(), n, pivots.data(), scratchpad.data(), size); });
}

/// Counts with the layer of opencl_allocations.cpp, which knows nothing of Plimsoll.
class AllocationCensus {
 public:
  explicit AllocationCensus(const pl::Stream& stream) : stream_{stream} {
    void* const layer = dlopen(LAYER_PATH, RTLD_NOW | RTLD_NOLOAD);
    if (layer != nullptr) count_ = reinterpret_cast<decltype(count_)>(dlsym(layer, "opencl_allocations"));
  }

  /// False if the device is not behind OpenCL, or its loader takes no layers.
  [[nodiscard]] bool is_counting() const {
    if (count_ == nullptr) return false;
    const sycl::queue queue = pl::queue_of(stream_);
    const std::size_t before = count_();
    sycl::free(sycl::malloc_device(64, queue), queue);
    return count_() == before + 1;
  }

  /// The first run of each algorithm counts too.
  void take(const math::Description& description, const math::Arguments& arguments) const {
    math::Operation operation{stream_.device(), description};
    std::string names;
    std::size_t allocations = 0;
    for (const math::Needs& needs : operation.algorithms()) {
      operation.choose({.algorithm = needs.algorithm});
      pl::Array<std::byte> scratch{stream_.device(), needs.scratch_bytes, stream_};
      pl::Array<std::byte> state{stream_.device(), needs.state_bytes, stream_};
      const std::size_t before = count_();
      if (description.kind == math::Kind::spgemm || description.kind == math::Kind::spadd) {
        (void)operation.count(stream_, arguments, {scratch, state});
      }
      for (int run = 0; run < 2; ++run) operation.run(stream_, arguments, {scratch, state});
      stream_.synchronize();
      allocations += count_() - before;
      names += (names.empty() ? "" : ", ") + needs.algorithm;
    }
    std::printf("| %s%s | %s | %zu |\n", std::string{name_of(description.kind)}.c_str(),
                description.a.transpose != math::Transpose::none ? ", transposed" : "", names.c_str(),
                allocations);
  }

 private:
  pl::Stream stream_;
  std::size_t (*count_)() = nullptr;
};

void count_allocations(const pl::Stream& stream) {
  std::printf("\n### Device allocations during runs with the caller's workspace\n\n");
  const AllocationCensus census{stream};
  if (!census.is_counting()) {
    std::printf("Not counted: the OpenCL layer does not see this device.\n");
    return;
  }
  std::printf("| Operation | Algorithms | Allocations (target 0) |\n|---|---|--:|\n");
  constexpr std::int64_t n = 512;
  auto a = dominant_matrix(stream, n);
  auto in = dominant_matrix(stream, n);
  auto out = dominant_matrix(stream, n + 2);
  pl::Array<std::int64_t> pivots{stream.device(), n, stream};
  const math::Matrix square = math::dense(n, n);
  const math::Matrix mirrored = square.symmetric(math::Triangle::lower);
  const math::Matrix triangle = square.triangular(math::Triangle::lower);
  census.take(math::gemm<double>(square, square, square), {.a = a, .b = in, .c = out});
  census.take(math::gemv<double>(square), {.a = a, .x = in, .y = out});
  census.take(math::symv<double>(mirrored), {.a = a, .x = in, .y = out});
  census.take(math::trmv<double>(triangle), {.a = a, .x = out});
  census.take(math::trsv<double>(triangle), {.a = a, .x = out});
  census.take(math::trsm<double>(triangle, square), {.a = a, .b = out});
  census.take(math::syrk<double>(square, mirrored), {.a = a, .c = out});
  census.take(math::axpy<double>(n * n), {.x = in, .y = out});
  census.take(math::dot<double>(n * n), {.x = a, .y = in, .result = out});
  census.take(math::nrm2<double>(n * n), {.x = in, .result = out});
  census.take(math::gemv_batch<double>({{math::dense(30, 70)}, {math::dense(200, 9)}}),
              {.a = a, .x = in, .y = out});
  census.take(math::symv_batch<double>({{mirrored}}), {.a = a, .x = in, .y = out});
  census.take(math::lu<double>(square), {.a = a, .pivots = pivots});
  census.take(math::lu_solve<double>(square, square), {.a = a, .b = out, .pivots = pivots});
  census.take(math::cholesky<double>(mirrored), {.a = a});
  census.take(math::cholesky_solve<double>(mirrored, square), {.a = a, .b = out});
  census.take(math::fft<double>({{n - 3, n}}), {.x = in, .y = static_cast<void*>(out.data())});

  constexpr std::int32_t rows = 128 * 128;
  Sparse band{stream, poisson_matrix(2, rows)};
  const math::Matrix tall = math::dense(rows, 4);
  for (const math::Matrix& shape : {band.shape, band.shape.transposed()}) {
    const math::Matrix half = shape.triangular(math::Triangle::lower);
    census.take(math::spmv<double>(shape), {.a = band.operand(), .x = in, .y = out});
    census.take(math::sptrsv<double>(half), {.a = band.operand(), .x = in, .y = out});
    census.take(math::spmm<double>(shape, tall, tall), {.a = band.operand(), .b = in, .c = out});
    census.take(math::sptrsm<double>(half, tall, tall), {.a = band.operand(), .b = in, .c = out});
  }
  pl::Array<std::int32_t> offsets{stream.device(), rows + 1, stream};
  pl::Array<std::int32_t> columns{stream.device(), out.size(), stream};
  const math::MatrixOperand result{offsets, columns, out};
  census.take(math::spgemm<double>(band.shape, band.shape),
              {.a = band.operand(), .b = band.operand(), .c = result});
  census.take(math::spadd<double>(band.shape, band.shape),
              {.a = band.operand(), .b = band.operand(), .c = result});
  census.take(math::sptranspose<double>(band.shape), {.a = band.operand(), .c = result});
}

void measure_all(const std::vector<std::string>& words) {
  std::size_t ffts = 524'288;
  int rows = 600'000;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    if (i + 1 == words.size() || (words[i] != "--ffts" && words[i] != "--rows")) {
      throw std::invalid_argument{"usage: bench_math_sycl [--ffts COUNT] [--rows ROWS]"};
    }
    if (words[i] == "--ffts") ffts = std::stoul(words[i + 1]);
    if (words[i] == "--rows") rows = std::stoi(words[i + 1]);
  }
  setenv("OPENCL_LAYERS", LAYER_PATH, 1);
  const pl::Stream stream = pl::Device::open("sycl:0").make_stream();
  std::printf("## Math on SYCL (%s)\n",
              pl::queue_of(stream).get_device().get_info<sycl::info::device::name>().c_str());

  if (ffts != 0) measure_fft_growth(stream, ffts);
  count_allocations(stream);
  std::printf(
      "\n### Dense operations on n x n doubles, in microseconds\n\n"
      "| Operation | n | Plimsoll | oneMKL, directly | Time |\n|---|--:|--:|--:|--:|\n");
  for (const std::int64_t n : {8, 1024}) compare_dense(stream, n);
  if (rows != 0) compare_sparse(stream, std::max(rows, 1000));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    bench::measure_all({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

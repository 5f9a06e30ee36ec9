// Usage: bench_math_sycl_cuda [ROWS]
// Plimsoll's own sparse kernels on one NVIDIA card: those of sycl:0 against the same algorithms of cuda:0.

#include <chrono>
#include <cstdio>
#include <functional>
#include <plimsoll/math.hpp>

#include "device_matrices.hpp"

namespace {

namespace pl = plimsoll;
namespace math = pl::math;

using bench::Sparse;
using bench::upload;

struct Timing {
  std::string operation;
  double seconds = 0;
  /// A weighted sum of the start of the output, by which the devices are compared.
  double checksum = 0;
};

/// The operations on one matrix and one device.
class Contestant {
 public:
  Contestant(const std::string& device, const bench::GeneratedMatrix& whole,
             const bench::GeneratedMatrix& lower)
      : is_cuda_{device.starts_with("cuda")},
        stream_{pl::Device::open(device).make_stream()},
        a_{stream_, whole},
        l_{stream_, lower},
        x_{upload(stream_, ramp(static_cast<std::size_t>(whole.rows()) * many))},
        y_{stream_.device(), x_.size(), stream_} {}

  std::vector<Timing> run(bool has_solves) {
    const char* const product = is_cuda_ ? "rows" : "teams";
    time("spmv", math::spmv<double>(a_.shape), product, {.a = a_.operand(), .x = x_, .y = y_});
    time("spmv, symmetric", math::spmv<double>(l_.shape.symmetric(math::Triangle::lower)), product,
         {.a = l_.operand(), .x = x_, .y = y_});
    for (const auto layout : {math::Layout::column_major, math::Layout::row_major}) {
      const std::string suffix = layout == math::Layout::row_major ? ", by rows" : "";
      const math::Matrix dense = math::dense(a_.shape.rows, many, layout);
      time("spmm" + suffix, math::spmm<double>(a_.shape, dense, dense), product,
           {.a = a_.operand(), .b = x_, .c = y_});
      if (!has_solves) continue;
      const auto solve = math::sptrsm<double>(l_.shape.triangular(math::Triangle::lower), dense, dense);
      time("sptrsm" + suffix, solve, "waiting_rows", {.a = l_.operand(), .b = x_, .c = y_});
      time("sptrsm" + suffix + ", each device's choice", solve, "", {.a = l_.operand(), .b = x_, .c = y_});
    }
    square();
    return timings_;
  }

 private:
  static constexpr int many = 8;

  static std::vector<double> ramp(std::size_t count) {
    std::vector<double> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = 1 + (static_cast<double>(i % 101) / 101);
    return values;
  }

  void time(const std::string& name, const math::Description& description, const char* algorithm,
            const math::Arguments& arguments) {
    math::Operation operation{
        stream_.device(), description, {.algorithm = algorithm, .assumes_unchanged = true}};
    record(name, y_, [&] { operation.run(stream_, arguments); });
  }

  void square() {
    math::Operation operation{stream_.device(),
                              math::spgemm<double>(a_.shape, a_.shape),
                              {.algorithm = "row_panels", .reuses_columns = true, .assumes_unchanged = true}};
    pl::Array<std::int32_t> offsets{stream_.device(), a_.offsets.size(), stream_};
    const math::Arguments to_count{.a = a_.operand(), .b = a_.operand(), .c = {offsets, {}, {}}};
    const auto nonzeros = static_cast<std::size_t>(operation.count(stream_, to_count));
    pl::Array<std::int32_t> columns{stream_.device(), nonzeros, stream_};
    pl::Array<double> values{stream_.device(), nonzeros, stream_};
    const math::Arguments arguments{.a = a_.operand(), .b = a_.operand(), .c = {offsets, columns, values}};
    record("spgemm", values, [&] {
      static_cast<void>(operation.count(stream_, to_count));
      operation.run(stream_, arguments);
    });
    record("spgemm, new values only", values, [&] { operation.run(stream_, arguments); });
  }

  /// Takes the best of three batches of about 10 ms, after a run that loads the kernels.
  void record(const std::string& name, pl::Array<double>& output, const std::function<void()>& work) {
    const auto seconds_each = [&](int count) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < count; ++i) work();
      stream_.synchronize();
      return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count() / count;
    };
    stream_.fill(output.data(), 0, output.size());
    seconds_each(1);
    Timing timing{name, seconds_each(1)};
    const int count = 1 + static_cast<int>(0.01 / timing.seconds);
    for (int batch = 0; batch < 3; ++batch) timing.seconds = std::min(timing.seconds, seconds_each(count));

    std::vector<double> values(std::min(output.size(), x_.size()));
    stream_.copy(values.data(), output.data(), values.size() * sizeof(double));
    stream_.synchronize();
    for (std::size_t i = 0; i < values.size(); ++i) {
      timing.checksum += std::abs(values[i]) * static_cast<double>(1 + (i % 97));
    }
    timings_.push_back(timing);
  }

  bool is_cuda_;
  pl::Stream stream_;
  Sparse a_;
  /// Its lower triangle.
  Sparse l_;
  pl::Array<double> x_;
  pl::Array<double> y_;
  std::vector<Timing> timings_;
};

void compare(const bench::GeneratedMatrix& matrix, bool has_solves = true) {
  const bench::GeneratedMatrix lower = bench::lower_triangle(matrix);
  const std::vector<Timing> cuda = Contestant{"cuda:0", matrix, lower}.run(has_solves);
  const std::vector<Timing> sycl = Contestant{"sycl:0", matrix, lower}.run(has_solves);
  for (std::size_t i = 0; i < cuda.size(); ++i) {
    if (!(std::abs(sycl[i].checksum - cuda[i].checksum) < 1e-10 * cuda[i].checksum)) {
      throw std::runtime_error{"the devices differ in " + cuda[i].operation + " on " + matrix.name};
    }
    std::printf("| %s | %d | %s | %.0f | %.0f | %.2f |\n", matrix.name.c_str(), matrix.rows(),
                cuda[i].operation.c_str(), sycl[i].seconds * 1e6, cuda[i].seconds * 1e6,
                sycl[i].seconds / cuda[i].seconds);
  }
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  const int rows = argc > 1 ? std::stoi(argv[1]) : 1'000'000;
  std::printf(
      "| Matrix | Rows | Operation | sycl:0, µs | cuda:0, µs | Ratio (target 1.25) "
      "|\n|---|--:|---|--:|--:|--:|\n");
  compare(bench::poisson_matrix(2, rows));
  compare(bench::poisson_matrix(3, rows));
  // Each row of this one needs the row before, so only a small one is solved with.
  compare(bench::stencil_matrix(rows / 4), false);
  compare(bench::stencil_matrix(rows / 400));
  compare(bench::random_matrix(rows / 2, 16, 1));
  compare(bench::power_law_matrix(rows, 2));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

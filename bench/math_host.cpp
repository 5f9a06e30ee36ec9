// The host's own sparse kernels against Eigen's, the growth of a loop of transforms that never waits, and
// small calls with their waits.
//
// Usage: bench_math_host [ROWS [OPERATIONS]]
// OPERATIONS is a list such as "spmv,sptrsv,fft,small".
// PLIMSOLL_THREADS and OMP_NUM_THREADS set the threads of each side. With one each, it counts processor time,
// which other programs disturb less.

#include <fmt/format.h>
#include <malloc.h>

#include <Eigen/SparseCore>
#include <ctime>
#include <map>
#include <plimsoll/math.hpp>
#include <plimsoll/plimsoll.hpp>
#include <thread>

#include "generated_matrices.hpp"
#include "harness.hpp"
#include "library/driver/host/thread_pool.hpp"
#include "process_status.hpp"

namespace {

namespace pl = plimsoll;
namespace math = pl::math;

using Sparse = Eigen::SparseMatrix<double, Eigen::RowMajor>;
using ByRows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Work = std::function<void()>;
constexpr auto lower = math::Triangle::lower;

bool is_listed(const std::string& operation, const std::string& list) {
  return list.empty() || list.find(operation) != std::string::npos;
}

double best_seconds(const Work& work) {
  static const bool is_serial = Eigen::nbThreads() == 1 && pl::detail::pool_threads() == 1;
  // Until the other side's threads have stopped spinning.
  std::this_thread::sleep_for(std::chrono::milliseconds{is_serial ? 0 : 20});
  return bench::least_of(2, [&] {
    const std::clock_t start = std::clock();
    const double seconds = bench::seconds_of(std::cref(work));
    return is_serial ? static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC : seconds;
  });
}

Sparse to_eigen(const bench::GeneratedMatrix& m) {
  return Eigen::Map<const Sparse>{m.rows(),         m.rows(),       m.nonzeros(), m.row_offsets.data(),
                                  m.columns.data(), m.values.data()};
}
math::Matrix shape_of(const Sparse& m) { return math::csr(m.rows(), m.cols(), m.nonZeros()); }
math::MatrixOperand arrays_of(const Sparse& m) {
  return {m.outerIndexPtr(), m.innerIndexPtr(), m.valuePtr()};
}

/// Both sides read the same arrays, and must give the same result.
class Contest {
 public:
  Contest(const pl::Stream& stream, std::string only) : stream_{stream}, only_{std::move(only)} {}

  void enter(const bench::GeneratedMatrix& matrix, const bench::GeneratedMatrix& other) {
    heading_ += fmt::format(" {} |", matrix.name);
    const Sparse a = to_eigen(matrix);
    const Sparse l = to_eigen(bench::lower_triangle(matrix));
    with_vectors(a, l);
    with_matrices(a, l);
    with_sparse_results(a, to_eigen(other));
  }

  void print() const {
    fmt::print(
        "Eigen's time over Plimsoll's, in double precision. Threads: {} for Eigen, {} for Plimsoll.\n\n",
        Eigen::nbThreads(), pl::detail::pool_threads());
    fmt::print("| Operation |{}\n|---|", heading_);
    for (auto bars = std::ranges::count(heading_, '|'); bars != 0; --bars) fmt::print("---|");
    for (const std::string& name : order_) fmt::print("\n| {} |{}", name, cells_.at(name));
    fmt::print("\n");
  }

 private:
  [[nodiscard]] bool is_left_out(const std::string& name) const {
    return !is_listed(name.substr(0, name.find_first_of(", ")), only_);
  }

  void race(const std::string& name, const Work& ours, const Work& theirs) {
    double our_seconds = HUGE_VAL;
    double their_seconds = HUGE_VAL;
    for (int round = 0; round == 0 || (round < 8 && round * their_seconds < 0.3); ++round) {
      our_seconds = std::min(our_seconds, best_seconds([&] { ours(), stream_.synchronize(); }));
      their_seconds = std::min(their_seconds, best_seconds(theirs));
    }
    if (!cells_.contains(name)) order_.push_back(name);
    cells_[name] += fmt::format(" {:.2f}× |", their_seconds / our_seconds);
  }

  template <class Dense, class Theirs>
  void dense_result(const std::string& name, const math::Description& description, const Sparse& a,
                    const Dense& in, Theirs theirs) {
    if (is_left_out(name)) return;
    Dense out{in.rows(), in.cols()};
    math::Operation operation{
        stream_.device(), description, {.state_limit_bytes = 0, .assumes_unchanged = true}};
    const auto ours = [&] {
      operation.run(stream_, in.cols() == 1
                                 ? math::Arguments{.a = arrays_of(a), .x = in.data(), .y = out.data()}
                                 : math::Arguments{.a = arrays_of(a), .b = in.data(), .c = out.data()});
    };
    race(name, ours, [&] { theirs(out); });
    const Dense expected = out;
    out.setZero();
    ours();
    stream_.synchronize();
    if (!out.isApprox(expected)) throw std::runtime_error{name + ": the results differ"};
  }

  void with_vectors(const Sparse& a, const Sparse& l) {
    const Eigen::VectorXd x = Eigen::VectorXd::Random(a.rows());
    const math::Matrix triangle = shape_of(l).triangular(lower);
    dense_result("spmv", math::spmv<double>(shape_of(a)), a, x, [&](auto& y) { y.noalias() = a * x; });
    dense_result("spmv, transposed, no copy", math::spmv<double>(shape_of(a).transposed()), a, x,
                 [&](auto& y) { y.noalias() = a.transpose() * x; });
    dense_result("spmv, symmetric", math::spmv<double>(shape_of(l).symmetric(lower)), l, x,
                 [&](auto& y) { y.noalias() = l.selfadjointView<Eigen::Lower>() * x; });
    dense_result("spmv, triangular", math::spmv<double>(triangle), l, x,
                 [&](auto& y) { y.noalias() = l.triangularView<Eigen::Lower>() * x; });
    dense_result("sptrsv", math::sptrsv<double>(triangle), l, x,
                 [&](auto& y) { l.triangularView<Eigen::Lower>().solveInPlace(y = x); });
    dense_result("sptrsv, transposed", math::sptrsv<double>(triangle.transposed()), l, x,
                 [&](auto& y) { l.transpose().triangularView<Eigen::Upper>().solveInPlace(y = x); });
  }

  void with_matrices(const Sparse& a, const Sparse& l) {
    const ByRows wide = ByRows::Random(a.rows(), 16);
    const Eigen::MatrixXd tall = Eigen::MatrixXd::Random(a.rows(), 8);
    const math::Matrix by_rows = math::dense(a.rows(), wide.cols(), math::Layout::row_major);
    const math::Matrix by_columns = math::dense(a.rows(), tall.cols());
    dense_result("spmm, 16 columns, row-major", math::spmm<double>(shape_of(a), by_rows, by_rows), a, wide,
                 [&](auto& c) { c.noalias() = a * wide; });
    dense_result("spmm, 8 columns, column-major", math::spmm<double>(shape_of(a), by_columns, by_columns), a,
                 tall, [&](auto& c) { c.noalias() = a * tall; });
    dense_result("sptrsm, 8 columns",
                 math::sptrsm<double>(shape_of(l).triangular(lower), by_columns, by_columns), l, tall,
                 [&](auto& c) { l.triangularView<Eigen::Lower>().solveInPlace(c = tall); });
  }

  /// Each time from the start: counting, allocating and filling.
  void sparse_result(const std::string& name, const math::Description& description, math::Arguments arguments,
                     const std::function<void(Sparse&)>& theirs, std::string_view algorithm = {}) {
    if (is_left_out(name)) return;
    const pl::Device device = stream_.device();
    math::Operation operation{device, description, {.algorithm = algorithm, .assumes_unchanged = true}};
    pl::Array<int> offsets{device, static_cast<std::size_t>(description.a.rows) + 1, stream_};
    pl::Array<int> columns;
    pl::Array<double> values;
    const auto ours = [&] {
      columns.reset();
      values.reset();
      arguments.c = {offsets, nullptr, nullptr};
      const auto nonzeros = static_cast<std::size_t>(description.kind == math::Kind::sptranspose
                                                         ? description.a.nonzeros
                                                         : operation.count(stream_, arguments));
      columns = {device, nonzeros, stream_};
      values = {device, nonzeros, stream_};
      arguments.c = {offsets, columns, values};
      operation.run(stream_, arguments);
    };
    Sparse c;
    race(name, ours, [&] { theirs(c); });
    if (!std::equal(offsets.begin(), offsets.end(), c.outerIndexPtr()) ||
        !std::equal(columns.begin(), columns.end(), c.innerIndexPtr()) ||
        !Eigen::VectorXd::Map(values.data(), c.nonZeros()).isApprox(c.coeffs().matrix())) {
      throw std::runtime_error{name + ": the results differ"};
    }
  }

  void with_sparse_results(const Sparse& a, const Sparse& b) {
    const math::Description square = math::spgemm<double>(shape_of(a), shape_of(a));
    const auto their_square = [&](Sparse& c) { c = a * a; };
    sparse_result("spgemm", square, {.a = arrays_of(a), .b = arrays_of(a)}, their_square);
    sparse_result("spgemm in row panels", square, {.a = arrays_of(a), .b = arrays_of(a)}, their_square,
                  "row_panels");
    sparse_result("spadd", math::spadd<double>(shape_of(a), shape_of(b)),
                  {.alpha = 2, .a = arrays_of(a), .b = arrays_of(b), .beta = 3},
                  [&](Sparse& c) { c = 2 * a + 3 * b; });
    sparse_result("sptranspose", math::sptranspose<double>(shape_of(a)), {.a = arrays_of(a)},
                  [&](Sparse& c) { c = a.transpose(); });
  }

  pl::Stream stream_;
  std::string only_;
  std::string heading_;
  std::vector<std::string> order_;
  std::map<std::string, std::string> cells_;
};

/// It comes first, because it reads the process's peak.
void print_growth_of_transforms(const pl::Stream& stream) {
  constexpr int count = 524'288;
  constexpr std::int64_t length = 1024;
  const std::vector<float> x(length, 1);
  std::vector<std::complex<float>> y((length / 2) + 1);
  const std::size_t before = bench::status_bytes("VmRSS:");
  math::Operation fft{stream.device(), math::fft<float>({.lengths = {length}})};
  for (int i = 0; i < count; ++i) fft.run(stream, {.x = x.data(), .y = y.data()});
  stream.synchronize();
  if (y[0].real() != length) throw std::runtime_error{"fft: the result is wrong"};
  fmt::print("{} real transforms of {} floats with no wait: the process grew by {}, with loading FFTW.\n\n",
             count, length, pl::format_size(bench::status_bytes("VmHWM:") - before));
}

/// Times calls on 256 bytes, each with its wait, on a stream that is otherwise idle.
void print_small_calls(const pl::Stream& stream) {
  constexpr std::size_t size = 32;
  constexpr int calls = 500;
  std::vector<double> ordinary(size, 2);
  pl::Array<double> x{stream.device(), size, stream};
  pl::Array<double> y{stream.device(), size, stream};
  math::Operation dot{stream.device(), math::dot<double>(size)};
  double sum = 0;
  fmt::print("| A small call with its wait | Microseconds (target 2) |\n|---|---|\n");
  const auto time = [&](const char* name, const Work& call) {
    const double seconds = bench::least_of(40, [&] {
      return bench::seconds_of([&] {
        for (int i = 0; i < calls; ++i) {
          call();
          stream.synchronize();
        }
      });
    });
    fmt::print("| {} | {:.2f} |\n", name, seconds * 1e6 / calls);
  };
  time("A copy from ordinary memory", [&] { stream.copy(x.data(), ordinary.data(), x.size_bytes()); });
  time("A copy within the device", [&] { stream.copy(y.data(), x.data(), x.size_bytes()); });
  time("`dot`", [&] { dot.run(stream, {.x = x, .y = y, .result = &sum}); });
  if (sum != 4 * size) throw std::runtime_error{"dot: the result is wrong"};
  time("An empty task, which goes to the stream's thread", [&] { stream.enqueue([] {}); });
  fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  const int rows = argc > 1 ? std::stoi(argv[1]) : 1'000'000;
  if (rows < 1000) throw std::runtime_error{"it takes at least 1000 rows"};
  const std::string only = argc > 2 ? argv[2] : "";
  const pl::Stream stream = pl::Device::open("host").make_stream();
  if (is_listed("fft", only)) print_growth_of_transforms(stream);
  if (is_listed("small", only)) print_small_calls(stream);
  if (only == "fft" || only == "small") return 0;

  // Then Eigen's results reuse their pages, as those in Plimsoll's heap do.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  Contest contest{stream, only};
  for (const int dimensions : {2, 3}) {
    const bench::GeneratedMatrix matrix = bench::poisson_matrix(dimensions, rows);
    contest.enter(matrix, bench::lower_triangle(matrix));
  }
  contest.enter(bench::random_matrix(rows / 4, 10, 1), bench::random_matrix(rows / 4, 10, 2));
  contest.enter(bench::power_law_matrix(rows / 4, 3), bench::power_law_matrix(rows / 4, 4));
  contest.print();
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_math_host: {}\n", error.what());
  return 1;
}

// The time of each sparse operation on CSC, one-based and unsorted input, relative to the same matrix in
// sorted, zero-based CSR. Then the time of the conversions, relative to a plain copy of the dense matrix.
//
// Usage: bench_math_formats [DEVICE [ROWS [SECONDS]]]
// Each figure is the best that was seen in about so many seconds. A busy machine needs more.

#include <fmt/format.h>

#include <numeric>
#include <plimsoll/math.hpp>
#include <plimsoll/plimsoll.hpp>

#include "device_matrices.hpp"
#include "harness.hpp"

namespace {

namespace pl = plimsoll;
namespace math = pl::math;
using bench::GeneratedMatrix;

struct Format {
  const char* name;
  bool is_by_columns;
  bool is_one_based;
  bool is_unsorted;
};

constexpr std::array<Format, 5> formats{{{"CSR, µs", false, false, false},
                                         {"One-based", false, true, false},
                                         {"CSC", true, false, false},
                                         {"CSC, one-based", true, true, false},
                                         {"Unsorted", false, false, true}}};
constexpr int right_hand_sides = 8;

GeneratedMatrix transposed(const GeneratedMatrix& m) {
  GeneratedMatrix result = m;
  std::ranges::fill(result.row_offsets, 0);
  for (const int column : m.columns) ++result.row_offsets[static_cast<std::size_t>(column)];
  std::partial_sum(result.row_offsets.begin(), result.row_offsets.end(), result.row_offsets.begin());
  for (auto row = static_cast<std::size_t>(m.rows()); row-- != 0;) {
    for (auto from = static_cast<std::size_t>(m.row_offsets[row]);
         std::cmp_less(from, m.row_offsets[row + 1]); ++from) {
      const auto to =
          static_cast<std::size_t>(--result.row_offsets[static_cast<std::size_t>(m.columns[from])]);
      result.columns[to] = static_cast<int>(row);
      result.values[to] = m.values[from];
    }
  }
  return result;
}

void shuffle_rows(GeneratedMatrix& m) {
  std::minstd_rand random{1};
  for (std::size_t row = 0; row + 1 < m.row_offsets.size(); ++row) {
    const auto begin = static_cast<std::size_t>(m.row_offsets[row]);
    for (std::size_t place = begin + 1; std::cmp_less(place, m.row_offsets[row + 1]); ++place) {
      const std::size_t other = begin + (random() % (place - begin + 1));
      std::swap(m.columns[place], m.columns[other]);
      std::swap(m.values[place], m.values[other]);
    }
  }
}

using bench::upload;

/// One matrix in one format, on the device.
struct Stored {
  Stored(const pl::Stream& stream, const GeneratedMatrix& given, const Format& format) {
    GeneratedMatrix m = format.is_by_columns ? transposed(given) : given;
    shape = (format.is_by_columns ? math::csc<> : math::csr<>)(m.rows(), m.rows(), m.nonzeros());
    if (format.is_unsorted) shuffle_rows(m);
    if (format.is_one_based) {
      shape = shape.one_based();
      for (int& offset : m.row_offsets) ++offset;
      for (int& column : m.columns) ++column;
    }
    offsets = upload(stream, m.row_offsets);
    columns = upload(stream, m.columns);
    values = upload(stream, m.values);
  }

  math::Matrix shape;
  pl::Array<int> offsets;
  pl::Array<int> columns;
  pl::Array<double> values;
};

struct Case {
  const char* name;
  bool is_on_triangle;
  math::Description (*describe)(const math::Matrix& a, const math::Matrix& dense);
};

using Shape = const math::Matrix&;
constexpr auto lower = math::Triangle::lower;
constexpr std::array<Case, 8> cases{{
    {"spmv", false, [](Shape a, Shape) { return math::spmv<double>(a); }},
    {"spmv, symmetric", true, [](Shape a, Shape) { return math::spmv<double>(a.symmetric(lower)); }},
    {"spmm", false, [](Shape a, Shape b) { return math::spmm<double>(a, b, b); }},
    {"sptrsv", true, [](Shape a, Shape) { return math::sptrsv<double>(a.triangular(lower)); }},
    {"sptrsm", true, [](Shape a, Shape b) { return math::sptrsm<double>(a.triangular(lower), b, b); }},
    {"spgemm", true, [](Shape a, Shape) { return math::spgemm<double>(a, a); }},
    {"spadd", false, [](Shape a, Shape) { return math::spadd<double>(a, a); }},
    {"sptranspose", false, [](Shape a, Shape) { return math::sptranspose<double>(a); }},
}};

/// One operation on one stored matrix, ready to be timed.
class Runner {
 public:
  Runner(const pl::Stream& stream, const Case& each, const Stored& a, const pl::Array<double>& input,
         bool is_promised)
      : stream_{stream} {
    const auto rows = static_cast<std::size_t>(a.shape.rows);
    const math::Description d = each.describe(a.shape, math::dense(a.shape.rows, right_hand_sides));
    operation_ = {stream.device(), d, {.assumes_unchanged = is_promised}};
    arguments_.a = {a.offsets, a.columns, a.values};
    const auto allocate = [&]<class T>(pl::Array<T>& array, std::size_t size) -> pl::Array<T>& {
      return array = pl::Array<T>{stream.device(), size, stream};
    };
    if (d.kind == math::Kind::spmv || d.kind == math::Kind::sptrsv) {
      arguments_.x = input;
      arguments_.y = allocate(output_, rows);
    } else if (d.c.columns != 0) {
      arguments_.b = input;
      arguments_.c = allocate(output_, input.size());
    } else {
      arguments_.c.row_offsets = allocate(offsets_, rows + 1);
      if (d.b.is_sparse) arguments_.b = arguments_.a;
      const auto nonzeros =
          static_cast<std::size_t>(d.b.is_sparse ? operation_.count(stream, arguments_) : a.shape.nonzeros);
      arguments_.c = {offsets_, allocate(columns_, nonzeros), allocate(output_, nonzeros)};
    }
    // The first run makes the state, and the second is the first that knows the check has passed.
    (void)seconds(1);
    (void)seconds(1);
  }

  [[nodiscard]] double seconds(int runs) {
    return bench::seconds_of([&] {
             for (int run = 0; run < runs; ++run) operation_.run(stream_, arguments_);
             stream_.synchronize();
           }) /
           runs;
  }

  [[nodiscard]] double sum() const {
    std::vector<double> values(output_.size());
    stream_.copy(values.data(), output_.data(), output_.size_bytes());
    stream_.synchronize();
    return std::accumulate(values.begin(), values.end(), 0.0);
  }

 private:
  pl::Stream stream_;
  math::Operation operation_;
  math::Arguments arguments_;
  pl::Array<int> offsets_;
  pl::Array<int> columns_;
  pl::Array<double> output_;
};

/// The formats take turns, so that a busy machine slows them alike.
std::string compare(std::vector<Runner>& runners, double seconds) {
  const double once = runners[0].seconds(1);
  const int runs = std::clamp(static_cast<int>(0.002 / once), 1, 20);
  std::vector<double> best(runners.size(), HUGE_VAL);
  for (int round = 0; round < 3 || round * runs * once < seconds; ++round) {
    for (std::size_t i = 0; i < runners.size(); ++i) best[i] = std::min(best[i], runners[i].seconds(runs));
  }
  const double expected = runners[0].sum();
  std::string cells = fmt::format(" {:.0f} |", best[0] * 1e6);
  for (std::size_t i = 1; i < runners.size(); ++i) {
    const bool agrees = std::abs(runners[i].sum() - expected) <= 1e-8 * std::abs(expected);
    if (!agrees) throw std::runtime_error{fmt::format("the result for {} differs", formats[i].name)};
    cells += fmt::format(" {:.2f} |", best[i] / best[0]);
  }
  return cells;
}

void measure(const pl::Stream& stream, const GeneratedMatrix& matrix, double seconds) {
  const GeneratedMatrix triangle = bench::lower_triangle(matrix);
  std::array<std::vector<Stored>, 2> stored;
  for (const Format& format : formats) {
    stored[0].emplace_back(stream, matrix, format);
    stored[1].emplace_back(stream, triangle, format);
  }
  const auto input =
      upload(stream, std::vector<double>(static_cast<std::size_t>(matrix.rows()) * right_hand_sides, 1));
  for (const bool is_promised : {true, false}) {
    for (const Case& each : cases) {
      std::vector<Runner> runners;
      for (const Stored& a : stored[each.is_on_triangle ? 1 : 0])
        runners.emplace_back(stream, each, a, input, is_promised);
      fmt::print("| {} | {} | {} |{}\n", matrix.name, is_promised ? "Yes" : "No", each.name,
                 compare(runners, seconds));
    }
  }
}

void measure_conversions(const pl::Stream& stream, int size) {
  const Stored a{stream, bench::random_matrix(size, size / 20, 1), formats[0]};
  const math::Matrix square = math::dense(size, size);
  pl::Array<double> dense{stream.device(), static_cast<std::size_t>(square.rows * square.columns), stream};
  pl::Array<double> other{stream.device(), dense.size(), stream};
  pl::Array<int> offsets{stream.device(), a.offsets.size(), stream};
  pl::Array<int> indices{stream.device(), a.columns.size(), stream};
  const auto time = [&](auto work) {
    return bench::least_of(5, [&] { return bench::seconds_of([&] { work(), stream.synchronize(); }); });
  };
  const double plain = time([&] { stream.copy(other.data(), dense.data(), dense.size_bytes()); });
  fmt::print("\n| {0} x {0}, column-major | µs | Relative to a plain copy |\n|---|---|---|\n", size);
  const auto row = [&](const char* name, const math::Description& d, const math::Arguments& arguments) {
    math::Operation operation{stream.device(), d};
    const double seconds = time([&] {
      if (d.c.is_sparse) (void)operation.count(stream, arguments);
      operation.run(stream, arguments);
    });
    fmt::print("| {} | {:.0f} | {:.2f} |\n", name, seconds * 1e6, seconds / plain);
  };
  row("sparse_to_dense", math::sparse_to_dense<double>(a.shape, square),
      {.a = {a.offsets, a.columns, a.values}, .c = dense});
  row("copy, transposed", math::copy<double>(square.transposed(), square), {.a = dense, .c = other});
  const math::Arguments compressed{.a = dense, .c = {offsets, indices, other}};
  row("dense_to_sparse to CSR, with count", math::dense_to_sparse<double>(square, a.shape), compressed);
  row("dense_to_sparse to CSC, with count", math::dense_to_sparse<double>(square, math::csc(size, size, 0)),
      compressed);
}

}  // namespace

int main(int count, char** arguments) try {
  const pl::Device device = pl::Device::open(count > 1 ? arguments[1] : "auto");
  const int rows = count > 2 ? std::stoi(arguments[2]) : 1'000'000;
  const double seconds = count > 3 ? std::stod(arguments[3]) : 0.03;
  const pl::Stream stream = device.make_stream();
  fmt::print("{}, about {} rows, in double precision.\n\n| Matrix | `assumes_unchanged` | Operation |",
             device.info().name, rows);
  for (const Format& format : formats) fmt::print(" {} |", format.name);
  fmt::print("\n|---|---|---|---|---|---|---|---|\n");
  measure(stream, bench::poisson_matrix(3, rows), seconds);
  measure(stream, bench::random_matrix(rows, 12, 1), seconds);
  measure_conversions(stream, 8 * static_cast<int>(std::sqrt(rows)));
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_math_formats: {}\n", error.what());
  return 1;
}

// A job applies A A + A to a field in two ways at once, and compares them: one stream forms that sparse
// matrix, and the other goes through Fourier space, where the periodic Laplacian A is diagonal. The job tells
// its bytes beforehand, and runs under a budget of exactly that.
//
//   example_job [DEVICE] [POINTS ALONG A SIDE]

#include <array>
#include <numbers>
#include <plimsoll/job.hpp>
#include <random>

#include "common.hpp"

using Complex = std::complex<double>;

namespace {

Csr<Complex> in_fourier_space(int side) {
  const auto wave = [&](int k) { return 2 - (2 * std::cos(2 * std::numbers::pi * k / side)); };
  Csr<Complex> diagonal;
  for (int mode = 0; mode < side * side; ++mode) {
    const double eigenvalue = wave(mode / side) + wave(mode % side);
    diagonal.values.emplace_back((eigenvalue * eigenvalue) + eigenvalue);
    diagonal.columns.push_back(mode);
    diagonal.row_offsets.push_back(mode + 1);
  }
  return diagonal;
}

/// A matrix that the job keeps from run to run.
struct KeptMatrix {
  KeptMatrix(pl::Job& job, const std::string& name, Csr<Complex> matrix)
      : host{std::move(matrix)},
        row_offsets{job.kept<int>(name + " rows", host.row_offsets.size())},
        columns{job.kept<int>(name + " columns", host.columns.size())},
        values{job.kept<Complex>(name + " values", host.values.size())} {}

  [[nodiscard]] pl::JobMatrix arrays() const { return {row_offsets, columns, values}; }
  void upload(const pl::Job& job, const pl::Stream& stream) const {
    stream.copy(job.data(row_offsets), host.row_offsets.data(), row_offsets.size_bytes());
    stream.copy(job.data(columns), host.columns.data(), columns.size_bytes());
    stream.copy(job.data(values), host.values.data(), values.size_bytes());
  }

  Csr<Complex> host;
  pl::JobArray<int> row_offsets;
  pl::JobArray<int> columns;
  pl::JobArray<Complex> values;
};

}  // namespace

int main(int argc, char** argv) try {
  const int side = size_from(argc, argv, 1024, 8192);
  const pl::Device device = device_from(argc, argv);
  const pl::Stream sparse = device.make_stream();
  const pl::Stream spectral = device.make_stream();

  pl::Job job{device};
  const KeptMatrix a{job, "A", stencil<Complex>({side, side}, 4, true)};
  const KeptMatrix symbol{job, "symbol", in_fourier_space(side)};
  const std::size_t points = a.host.rows();
  const std::int64_t n = a.host.shape().rows;
  const auto field = job.input<Complex>("field", points);
  const auto norms = job.output<double>("norms", 2);

  const auto spectrum = job.temporary<Complex>("spectrum", points);
  const auto filtered = job.temporary<Complex>("filtered", points);
  const auto by_fft = job.temporary<Complex>("result by FFT", points);
  const math::Fft forward{.lengths = {side, side}};
  const math::Fft backward{
      .lengths = {side, side}, .direction = math::Direction::backward, .scale = 1.0 / (side * side)};
  job.add(spectral, math::fft<Complex>(forward), {.x = field, .y = spectrum});
  job.add(spectral, math::spmv<Complex>(symbol.host.shape()),
          {.a = symbol.arrays(), .x = spectrum, .y = filtered});
  job.add(spectral, math::fft<Complex>(backward), {.x = filtered, .y = by_fft});

  // The size of a sparse result depends on the data, so its arrays give a capacity: here 16 nonzeros a row.
  const auto sparse_temporary = [&](const std::string& name) {
    return pl::JobMatrix{job.temporary<int>(name + " rows", points + 1),
                         job.temporary<int>(name + " columns", 16 * points),
                         job.temporary<Complex>(name + " values", 16 * points)};
  };
  const math::Matrix roomy = math::csr(n, n, 16 * n);
  const pl::JobMatrix square = sparse_temporary("A A");
  const pl::JobMatrix sum = sparse_temporary("A A + A");
  const auto by_matrix = job.temporary<Complex>("result by matrix", points);
  job.add(sparse, math::spgemm<Complex>(a.host.shape(), a.host.shape()),
          {.a = a.arrays(), .b = a.arrays(), .c = square});
  job.add(sparse, math::spadd<Complex>(roomy, a.host.shape()), {.a = square, .b = a.arrays(), .c = sum});
  job.add(sparse, math::spmv<Complex>(roomy), {.a = sum, .x = field, .y = by_matrix});
  job.add(sparse, math::nrm2<Complex>(n), {.x = by_matrix, .result = norms.slice(0, 1)});
  // This step reads what the other stream wrote, so the job makes it wait.
  job.add(sparse, math::axpy<Complex>(n), {.alpha = -1, .x = by_fft, .y = by_matrix});
  job.add(sparse, math::nrm2<Complex>(n), {.x = by_matrix, .result = norms.slice(1, 1)});

  const pl::JobPlan plan = job.plan();
  const std::size_t budget_bytes = round_up(plan.total_bytes, device.info().page_bytes);
  std::cout << "the job needs " << plan.total_bytes << " bytes: an arena of "
            << pl::format_size(plan.arena_bytes) << ", and " << pl::format_size(plan.vendor_bytes)
            << " for vendors' libraries\nlive at its peak:\n";
  for (const pl::JobPart& part : plan.peak)
    std::cout << "  " << part.name << ": " << pl::format_size(part.bytes) << '\n';
  device.set_budget(budget_bytes);

  job.reserve(sparse);
  a.upload(job, sparse);
  symbol.upload(job, sparse);
  bool is_right = true;
  std::mt19937 random{1};
  std::vector<Complex> noise(points);
  for (int run = 0; run < 3; ++run) {
    for (Complex& value : noise) value = std::normal_distribution{}(random);
    std::array<double, 2> found{};
    sparse.copy(job.data(field), noise.data(), field.size_bytes());
    job.run(sparse);
    sparse.copy(found.data(), job.data(norms), norms.size_bytes());
    sparse.synchronize();
    std::cout << "the result has the norm " << found[0] << ", and the two ways differ by " << found[1]
              << '\n';
    is_right = is_right && found[1] < 1e-12 * found[0];
  }
  return verdict(device, budget_bytes, is_right);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

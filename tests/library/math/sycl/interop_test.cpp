// What only SYCL's math has: events, queues that are out of order, and programs that call oneMKL themselves.

#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <oneapi/mkl/lapack.hpp>
#include <oneapi/mkl/spblas.hpp>
#include <plimsoll/onemkl.hpp>
#include <plimsoll/sycl_math.hpp>
#include <thread>

namespace {

namespace pl = plimsoll;
namespace math = pl::math;
namespace mkl = oneapi::mkl;
using namespace std::chrono_literals;

constexpr std::int64_t size = 8;
using Bytes = std::vector<std::byte>;

bool has_finished(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

bool finishes(const sycl::event& event) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!has_finished(event) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
  return has_finished(event);
}

/// An event that happens when the gate is opened or destroyed.
class Gate {
 public:
  explicit Gate(sycl::queue queue)
      : event_{queue.submit([&](sycl::handler& group) {
          group.host_task([opened = promise_->get_future().share()] { opened.wait(); });
        })} {}
  [[nodiscard]] const sycl::event& event() const { return event_; }
  void open() { promise_.reset(); }

 private:
  std::optional<std::promise<void>> promise_{std::in_place};
  sycl::event event_;
};

class SyclMath : public testing::Test {
 protected:
  void SetUp() override {
    try {
      device_ = pl::Device::open("sycl:0");
    } catch (const pl::Error& error) {
      GTEST_SKIP() << "lacks its device: " << error.what();
    }
    stream_ = device_.make_stream();
    const sycl::queue ordered = pl::queue_of(stream_);
    unordered_ = pl::wrap_queue(device_, {ordered.get_context(), ordered.get_device()});
  }

  template <class T>
  pl::Array<T> upload(const std::vector<T>& values) {
    pl::Array<T> array{device_, values.size(), stream_};
    stream_.copy(array.data(), values.data(), array.size_bytes());
    stream_.synchronize();
    return array;
  }

  template <class T>
  std::vector<T> download(const pl::Array<T>& array) {
    std::vector<T> values(array.size());
    unordered_.synchronize();
    stream_.copy(values.data(), array.data(), array.size_bytes());
    stream_.synchronize();
    return values;
  }

  [[nodiscard]] std::size_t held_by(std::string_view label) const {
    for (const pl::Holder& holder : device_.holders()) {
      if (holder.label == label) return holder.live_bytes;
    }
    return 0;
  }

  pl::Device device_;
  pl::Stream stream_;
  pl::Stream unordered_;
};

/// Room for five arrays of `size` x `size` scalars, of which the first is positive definite.
constexpr std::size_t room_bytes = size * size * sizeof(std::complex<double>);

template <class T>
Bytes operands_in() {
  std::vector<T> values(5 * room_bytes / sizeof(T), T{0.25F});
  for (std::size_t i = 0; i < size; ++i) values[i * (size + 1)] = T{4};
  const auto* start = reinterpret_cast<const std::byte*>(values.data());
  return {start, start + (5 * room_bytes)};
}

std::vector<std::pair<math::Description, math::Arguments>> dense_runs(math::Scalar scalar, std::byte* start) {
  using enum math::Kind;
  const auto array = [&](std::size_t index) { return static_cast<void*>(start + (index * room_bytes)); };
  void* const a = array(0);
  void* const in = array(1);
  void* const out = array(2);
  const math::Matrix full = math::dense(size, size);
  const math::Matrix mirrored = full.hermitian(math::Triangle::lower);
  const math::Matrix triangle = full.triangular(math::Triangle::lower);
  return {{{gemm, scalar, full, full, full}, {.a = a, .b = in, .c = out}},
          {{gemv, scalar, full}, {.a = a, .x = in, .y = out}},
          {{symv, scalar, mirrored}, {.a = a, .x = in, .y = out}},
          {{trmv, scalar, triangle}, {.a = a, .x = out}},
          {{trsv, scalar, triangle}, {.a = a, .x = out}},
          {{trsm, scalar, triangle, full}, {.a = a, .b = out}},
          {{syrk, scalar, full, {}, mirrored}, {.a = a, .c = out}},
          {{.kind = axpy, .scalar = scalar, .size = size}, {.x = in, .y = out}},
          {{.kind = dot, .scalar = scalar, .size = size}, {.x = in, .y = a, .result = out}},
          {{.kind = nrm2, .scalar = scalar, .size = size}, {.x = in, .result = out}},
          {{lu, scalar, full}, {.a = a, .pivots = array(3), .result = array(4)}},
          {{cholesky, scalar, mirrored}, {.a = a, .result = array(4)}},
          {{cholesky_solve, scalar, mirrored, full}, {.a = a, .b = out}},
          {{.kind = gemv_batch, .scalar = scalar, .batch = {{full}}}, {.a = a, .x = in, .y = out}},
          {{.kind = fft, .scalar = scalar, .fft = {{size}}}, {.x = a, .y = out}}};
}

// oneMKL runs some calls on the caller's thread, whatever is in the queue.
TEST_F(SyclMath, OperationsKeepTheirPlaceBetweenCopies) {
  const std::array all{std::pair{math::Scalar::float32, operands_in<float>()},
                       std::pair{math::Scalar::float64, operands_in<double>()},
                       std::pair{math::Scalar::complex64, operands_in<std::complex<float>>()},
                       std::pair{math::Scalar::complex128, operands_in<std::complex<double>>()}};
  for (const auto& [scalar, operands] : all) {
    const auto source = upload(operands);
    auto data = upload(operands);
    auto copy = upload(operands);
    for (const auto& [description, arguments] : dense_runs(scalar, data.data())) {
      SCOPED_TRACE(std::string{name_of(description.kind)} + " of scalar " +
                   std::to_string(static_cast<int>(scalar)));
      math::Operation operation{device_, description, {.checks = math::Checks::none}};
      const std::string last = operation.algorithms().back().algorithm;
      operation.choose({.algorithm = last, .checks = math::Checks::none});
      stream_.copy(data.data(), source.data(), data.size());
      stream_.synchronize();
      operation.run(stream_, arguments);
      const Bytes expected = download(data);
      ASSERT_NE(expected, operands);

      const auto hold_up = [&](const pl::Stream& stream) {
        stream_.fill(data.data(), std::byte{0}, data.size());
        stream_.fill(copy.data(), std::byte{0}, copy.size());
        stream_.synchronize();
        return pl::queue_of(stream).submit(
            [](sycl::handler& group) { group.host_task([] { std::this_thread::sleep_for(3ms); }); });
      };
      for (const pl::Stream& stream : {stream_, unordered_}) {
        hold_up(stream);
        stream.copy(data.data(), source.data(), data.size());
        operation.run(stream, arguments);
        stream.copy(copy.data(), data.data(), data.size());
        EXPECT_TRUE(download(copy) == expected)
            << (pl::queue_of(stream).is_in_order() ? "in order" : "out of order");
      }
      sycl::queue queue = pl::queue_of(unordered_);
      const sycl::event filled = queue.memcpy(data.data(), source.data(), data.size(), hold_up(unordered_));
      queue.memcpy(copy.data(), data.data(), data.size(),
                   math::run(operation, unordered_, arguments, {filled}));
      EXPECT_TRUE(download(copy) == expected) << "with events";
    }
  }
}

TEST_F(SyclMath, APlainMemcpyDoesNotOvertakeARunBehindAHostTask) {
  const auto x = upload<float>({3});
  auto y = upload<float>({0});
  math::Operation axpy{device_, math::axpy<float>(1)};
  sycl::queue queue = pl::queue_of(unordered_);
  queue.submit([](sycl::handler& group) { group.host_task([] { std::this_thread::sleep_for(100ms); }); });
  axpy.run(unordered_, {.x = x, .y = y});
  float result = 0;
  queue.memcpy(&result, y.data(), sizeof result).wait();
  EXPECT_EQ(result, 3);
  unordered_.synchronize();
}

TEST_F(SyclMath, ARunWithEventsWaitsForThoseAndNothingElse) {
  const auto offsets = upload<std::int32_t>({0, 1, 3});
  const auto columns = upload<std::int32_t>({0, 0, 1});
  const auto values = upload<float>({2, 3, 4});
  const auto x = upload<float>({1, 10});
  auto held = upload<float>({0, 0});
  auto passing = upload<float>({0, 0});
  math::Operation spmv{device_, math::spmv<float>(math::csr(2, 2, 3))};

  Gate gate{pl::queue_of(unordered_)};
  const sycl::event first =
      math::run(spmv, unordered_, {.a = {offsets, columns, values}, .x = x, .y = held}, {gate.event()});
  EXPECT_TRUE(finishes(math::run(spmv, unordered_, {.a = {offsets, columns, values}, .x = x, .y = passing})));
  EXPECT_FALSE(has_finished(first));
  gate.open();
  EXPECT_TRUE(finishes(first));
  EXPECT_EQ(download(held), (std::vector<float>{2, 43}));
  EXPECT_EQ(download(passing), (std::vector<float>{2, 43}));
}

TEST_F(SyclMath, ASmallFactorisationDoesNotWait) {
  auto a = upload<float>({1, 2, 3, 6});
  auto pivots = upload<std::int64_t>({0, 0});
  auto status = upload<std::int32_t>({-1});
  math::Operation lu{device_, math::lu<float>(math::dense(2, 2))};
  Gate gate{pl::queue_of(stream_)};
  EXPECT_FALSE(has_finished(math::run(lu, stream_, {.a = a, .pivots = pivots, .result = status})));
  gate.open();
  EXPECT_EQ(download(a), (std::vector<float>{2, 0.5, 6, 0}));
  EXPECT_EQ(download(status)[0], 2);
}

TEST_F(SyclMath, ARunWithNothingToDoPassesItsEventsOn) {
  math::Operation axpy{device_, math::axpy<float>(0)};
  EXPECT_TRUE(finishes(math::run(axpy, unordered_, {})));
  Gate gate{pl::queue_of(unordered_)};
  const sycl::event done = math::run(axpy, unordered_, {}, {sycl::event{}, gate.event()});
  std::this_thread::sleep_for(20ms);
  EXPECT_FALSE(has_finished(done));
  gate.open();
  EXPECT_TRUE(finishes(done));
}

TEST_F(SyclMath, AnFftIsChargedUntilItsLastRunHasEnded) {
  const auto x = upload(std::vector<float>(4096, 1));
  auto y = upload(std::vector<std::complex<float>>(2049));
  math::Operation fft{device_, math::fft<float>({{4096}})};
  EXPECT_GT(fft.needs().vendor_bytes, 0U);
  EXPECT_EQ(held_by("oneMKL FFT tables"), fft.needs().vendor_bytes);

  Gate gate{pl::queue_of(stream_)};
  fft.run(stream_, {.x = x, .y = y});
  const std::jthread opener{[&] {
    std::this_thread::sleep_for(50ms);
    gate.open();
  }};
  fft = {};
  EXPECT_EQ(held_by("oneMKL FFT tables"), 0U);
  EXPECT_EQ(download(y)[0], std::complex<float>{4096});
}

TEST_F(SyclMath, TheUsersOwnDescriptorIsOnTheBudget) {
  auto data = upload(std::vector<std::complex<float>>(1 << 14, 1));
  {
    mkl::dft::descriptor<mkl::dft::precision::SINGLE, mkl::dft::domain::COMPLEX> descriptor{1 << 14};
    const pl::DftWorkspace workspace = pl::attach_workspace(descriptor, stream_);
    EXPECT_GT(workspace.tables.kept_bytes, 0U);
    EXPECT_EQ(held_by("oneMKL FFT tables"), workspace.tables.peak_bytes);
    mkl::dft::compute_forward(descriptor, data.data());
    const auto spectrum = download(data);
    EXPECT_EQ(spectrum[0], std::complex<float>{1 << 14});
    EXPECT_LT(std::abs(spectrum[1]), 1e-2F);
  }
  EXPECT_EQ(held_by("oneMKL FFT tables"), 0U);
}

TEST_F(SyclMath, ALapackCallBorrowsItsScratchpad) {
  sycl::queue queue = pl::queue_of(stream_);
  const std::int64_t needed = mkl::lapack::potrf_scratchpad_size<double>(queue, mkl::uplo::lower, 2, 2);
  const auto source = upload<double>({4, 2, 2, 10});
  auto a = upload<double>({0, 0, 0, 0});
  const auto potrf = [&](sycl::queue& on, double* scratchpad, std::int64_t count, const auto& after) {
    EXPECT_GE(held_by("oneMKL LAPACK scratchpad"), static_cast<std::size_t>(needed) * sizeof(double));
    return mkl::lapack::potrf(on, mkl::uplo::lower, 2, a.data(), 2, scratchpad, count, after);
  };
  EXPECT_THROW(pl::with_scratchpad<double>(stream_, needed, potrf).wait_and_throw(),
               mkl::lapack::computation_error);

  stream_.enqueue([] { std::this_thread::sleep_for(20ms); });
  stream_.copy(a.data(), source.data(), a.size_bytes());
  pl::with_scratchpad<double>(stream_, needed, potrf).wait();
  EXPECT_EQ(download(a), (std::vector<double>{2, 1, 2, 3}));
  EXPECT_EQ(held_by("oneMKL LAPACK scratchpad"), 0U);
  EXPECT_THROW(pl::with_scratchpad<double>(stream_, -1, potrf), pl::Error);
}

TEST_F(SyclMath, HeadroomCoversWhatASparseHandleKeeps) {
  constexpr std::int32_t rows = 200'000;
  std::vector<std::int32_t> starts{0};
  std::vector<std::int32_t> indices;
  for (std::int32_t row = 0; row < rows; ++row) {
    if (row >= 1000) indices.push_back(row - 1000);
    indices.push_back(row);
    starts.push_back(static_cast<std::int32_t>(indices.size()));
  }
  auto offsets = upload(starts);
  auto columns = upload(indices);
  auto values = upload(std::vector<double>(indices.size(), 1));
  sycl::queue queue = pl::queue_of(stream_);
  mkl::sparse::matrix_handle_t handle = nullptr;
  mkl::sparse::init_matrix_handle(&handle);
  mkl::sparse::set_csr_data(queue, handle, rows, rows, starts.back(), mkl::index_base::zero, offsets.data(),
                            columns.data(), values.data());

  math::Headroom headroom = math::keep_headroom(stream_, "oneMKL analysis", [&] {
    mkl::sparse::optimize_trsv(queue, mkl::uplo::lower, mkl::transpose::nontrans, mkl::diag::nonunit, handle);
  });
  EXPECT_GE(headroom.kept_bytes, rows * sizeof(std::int32_t));
  EXPECT_EQ(held_by("oneMKL analysis"), headroom.peak_bytes);
  mkl::sparse::release_matrix_handle(queue, &handle).wait();
  headroom = {};
  EXPECT_EQ(held_by("oneMKL analysis"), 0U);
}

}  // namespace

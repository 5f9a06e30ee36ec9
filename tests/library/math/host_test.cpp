// What only the host's back end has: threads, libraries in the process, and kernels for wide operands.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <numeric>

#include "library/math/math_rig.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::test {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool has_foreign_malloc = true;
#else
constexpr bool has_foreign_malloc = false;
#endif

/// Queues c += a a, where a is all ones, so many times.
class QueuedSquares {
 public:
  QueuedSquares(const Stream& stream, std::int64_t size, int count)
      : stream_{stream}, a_(size * size, 1.0), c_(size * size), expected_{static_cast<double>(size * count)} {
    const math::Matrix square = math::dense(size, size);
    math::Operation product{stream.device(), math::gemm<double>(square, square, square)};
    while (count-- != 0) product.run(stream, {.a = a_.data(), .b = a_.data(), .beta = 1, .c = c_.data()});
  }
  [[nodiscard]] bool end_well() const {
    stream_.synchronize();
    return std::ranges::count(c_, expected_) == std::ssize(c_);
  }

 private:
  Stream stream_;
  std::vector<double> a_;
  std::vector<double> c_;
  double expected_;
};

TEST(SmallMathOnHost, RunsAtOnceOnlyWhileItsStreamIsIdle) {
  const Stream stream = Device::open("host").make_stream();
  const std::vector offsets{0, 1, 2};
  const std::vector columns{0, 1};
  const std::vector values{1.0, 0.0, 0.0, 1.0};
  std::vector x{1.0, 1.0};
  std::vector y{0.0, 0.0};
  math::Operation dense{stream.device(), math::gemv<double>(math::dense(2, 2))};
  math::Operation sparse{stream.device(), math::spmv<double>(math::csr(2, 2, 2))};
  const auto add_twice = [&] {
    dense.run(stream, {.a = values.data(), .x = x.data(), .beta = 1, .y = y.data()});
    sparse.run(
        stream,
        {.a = {offsets.data(), columns.data(), values.data()}, .x = x.data(), .beta = 1, .y = y.data()});
  };
  stream.synchronize();
  add_twice();
  EXPECT_EQ(y[0], 2);

  std::promise<void> gate;
  stream.enqueue([&, opened = gate.get_future().share()] {
    opened.wait();
    x[0] = 5;
  });
  add_twice();
  gate.set_value();
  stream.synchronize();
  EXPECT_EQ(y[0], 12);
}

class MathOnHost : public MathRig {
 protected:
  [[nodiscard]] std::size_t table_bytes() const {
    const std::vector<Holder> holders = device_.holders();
    const auto found = std::ranges::find(holders, "FFTW tables", &Holder::label);
    return found != holders.end() ? found->live_bytes : 0;
  }
};

TEST_P(MathOnHost, MultipliesStripsOfEveryWidth) {
  for (const math::Scalar scalar : all_scalars) {
    for (const math::Layout layout : {math::Layout::row_major, math::Layout::column_major}) {
      examine_case([&](Dice& dice) {
        Choices choices{dice.between(0, 1)};
        Table a = random_pattern(70, 50, dice, [&](std::int64_t) { return dice.between(0, 9); });
        Sketch sketch = sketch_on(math::Kind::spmm, scalar, std::move(a), {}, 29, choices, dice);
        sketch.description.b = math::dense(50, 29, layout, 53);
        sketch.description.c = math::dense(70, 29, layout, 71);
        return sketch;
      });
    }
  }
}

TEST_P(MathOnHost, TurnsALargeOperandIntoPanels) {
  examine_case([&](Dice& dice) {
    Choices choices{0};
    Table a = random_pattern(2000, 17'000, dice, [](std::int64_t) { return 40; });
    Sketch sketch = sketch_on(math::Kind::spmm, math::Scalar::float64, std::move(a), {}, 11, choices, dice);
    EXPECT_EQ(math::Operation(device_, sketch.description).needs().algorithm, "gather_from_panels");
    return sketch;
  });
}

TEST_P(MathOnHost, CutsABatchOfTransformsIntoUnequalPieces) {
  for (const math::Scalar scalar : all_scalars) {
    examine_case([&](Dice& dice) {
      Choices choices = any_choices(dice);
      return fft_sketch(scalar, {15}, 4999, choices, dice);
    });
  }
}

TEST_P(MathOnHost, TakesVectorsBeyondTheIndicesOfBlas) {
  constexpr std::int64_t size = 625;
  constexpr std::int64_t stride = std::int64_t{1} << 23;
  constexpr std::size_t bytes = size * stride * sizeof(float);
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) GTEST_SKIP() << "the system does not grant 20 GiB of addresses";
  const detail::ScopeExit unmap{[&] { munmap(pages, bytes); }};
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  auto* y = static_cast<float*>(pages);
  std::vector<float> x(size, 1);
  float norm = 0;
  float sum = 0;
  math::Operation{device_, math::axpy<float>(size, 1, stride)}.run(stream_,
                                                                   {.alpha = 2, .x = x.data(), .y = y});
  math::Operation{device_, math::nrm2<float>(size, stride)}.run(stream_, {.x = y, .result = &norm});
  stream_.synchronize();
  std::iota(x.begin(), x.end(), 1.0F);
  math::Operation{device_, math::dot<float>(size, 1, stride)}.run(stream_,
                                                                  {.x = x.data(), .y = y, .result = &sum});
  stream_.synchronize();
  EXPECT_NEAR(norm, 50, 1e-4);
  EXPECT_EQ(sum, size * (size + 1));
}

TEST_P(MathOnHost, RowPanelsNeedAMebibyteAtMost) {
  constexpr std::int64_t size = std::int64_t{1} << 40;
  const math::Matrix huge = math::csr<std::int64_t>(size, size, 16 * size);
  const math::Operation product{
      device_, math::spgemm<std::complex<double>>(huge, huge), {.limit_bytes = 1 << 20}};
  EXPECT_EQ(product.needs().algorithm, "row_panels");
}

TEST_P(MathOnHost, EqualTransformsShareTablesThatAreOnTheBudget) {
  if (has_foreign_malloc) GTEST_SKIP() << "a sanitizer's malloc has no statistics";
  {
    const math::Operation first{device_, math::fft<double>({.lengths = {10'007}})};
    const math::Operation second{device_, math::fft<double>({.lengths = {10'007}, .scale = 2})};
    EXPECT_GT(first.needs().vendor_bytes, 10'007 * sizeof(double));
    EXPECT_EQ(second.needs().vendor_bytes, first.needs().vendor_bytes);
    EXPECT_EQ(table_bytes(), first.needs().vendor_bytes);
  }
  EXPECT_EQ(table_bytes(), 0U);
}

TEST_P(MathOnHost, TablesBeyondTheMachineAreRefused) {
  EXPECT_THROW(math::Operation(device_, math::fft<double>({.lengths = {(std::int64_t{1} << 44) + 1}})),
               OutOfMemory);
}

TEST_P(MathOnHost, ManyStreamsCallBlasAtOnce) {
  std::vector<QueuedSquares> all;
  all.reserve(160);
  while (all.size() != 160) all.emplace_back(device_.make_stream(), 48, 8);
  for (const QueuedSquares& squares : all) EXPECT_TRUE(squares.end_well());
}

TEST_P(MathOnHost, WorkSurvivesAFork) {
  const QueuedSquares squares{stream_, 300, 30};
  for (int round = 0; round < 4; ++round) {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    ASSERT_EQ(waitpid(child, nullptr, 0), child);
  }
  EXPECT_TRUE(squares.end_well());
}

TEST_P(MathOnHost, AProgramMayEndWithWorkQueued) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto leave = [&] {
    const QueuedSquares squares{stream_, 400, 1000};
    std::exit(0);
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(0), "");
}

INSTANTIATE_TEST_SUITE_P(On, MathOnHost, testing::Values("host"),
                         [](const auto& each) { return each.param; });

TEST(MathOnOrdinaryMemory, AnErrorLeavesOnlyAfterTheQueuedRuns) {
  const Stream stream = Device::open("host").make_stream();
  math::Operation add{stream.device(), math::axpy<double>(2)};
  const std::vector<double> x{1, 2};
  std::vector<double> y{10, 20};
  stream.enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds{50}); });
  add.run(stream, {.x = x.data(), .y = y.data()});
  EXPECT_THROW(add.run(stream, {.x = x.data()}), Error);
  EXPECT_THAT(y, testing::ElementsAre(11, 22));
  stream.synchronize();
}

}  // namespace
}  // namespace plimsoll::test

#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

using testing::ElementsAre;
using MathOperands = MathRig;

TEST_P(MathOperands, BuffersArraysAndViewsMix) {
  const Buffer<double> a{{1, 2, 3, 4, 5, 6}};
  Buffer<double> x{{1, 10, 100}};
  Array<double> between{device_, 2, stream_};
  Buffer<double> y = Buffer<double>::uninitialized(3, stream_);
  const math::Matrix shape = math::dense(2, 3, math::Layout::row_major);

  math::Operation{device_, math::gemv<double>(shape)}.run(stream_,
                                                          {.a = a, .x = x.read(stream_), .y = between});
  math::Operation{device_, math::gemv<double>(shape.transposed())}.run(stream_,
                                                                       {.a = a, .x = between, .y = y});
  math::Operation{device_, math::axpy<double>(3)}.run(stream_,
                                                      {.alpha = -1, .x = y, .y = x.read_write(stream_)});
  EXPECT_THAT(y.take_vector(), ElementsAre(2937, 3912, 4887));
  EXPECT_THAT(x.take_vector(), ElementsAre(-2936, -3902, -4787));
}

TEST_P(MathOperands, SleepingOperandsAreRefusedAndTheStateStaysAwake) {
  if (!device_.info().maps_pages) GTEST_SKIP() << "only mapped pages sleep";
  Array<double> x{device_, 3, stream_};
  Array<double> y{device_, 3, stream_};
  Job job{stream_, sparse_sketch(math::Kind::spmv, math::Transpose::transpose), {.assumes_unchanged = true}};
  ASSERT_NE(job.operation.needs().state_bytes, 0U);
  EXPECT_EQ(job.fault(), "");

  math::Operation axpy{device_, math::axpy<double>(3)};
  device_.sleep();
  EXPECT_GE(device_.statistics().live_bytes, job.operation.needs().state_bytes);
  const auto run = [&] { axpy.run(stream_, {.x = x, .y = y}); };
  EXPECT_THAT(run, throws_error(ErrorCode::invalid_argument, "is asleep"));
  device_.wake();
  EXPECT_EQ(job.fault(), "");
}

TEST_P(MathOperands, AnOutputBufferKeepsWhatIsNotWritten) {
  const Buffer<float> a{{2, 0, 0, 3}};
  const Buffer<float> x{{1, 1}};
  Buffer<float> strided{{7, 8, 9}};
  Buffer<float> longer{{7, 8, 9}};
  math::Operation{device_, math::gemv<float>(math::dense(2, 2), 1, 2)}.run(stream_,
                                                                           {.a = a, .x = x, .y = strided});
  math::Operation{device_, math::gemv<float>(math::dense(2, 2))}.run(stream_, {.a = a, .x = x, .y = longer});
  EXPECT_THAT(strided.take_vector(), ElementsAre(2, 8, 3));
  EXPECT_THAT(longer.take_vector(), ElementsAre(2, 3, 9));
}

TEST_P(MathOperands, ASparseProductGoesIntoBuffers) {
  const Buffer<int> offsets{{0, 2, 3}};
  const Buffer<int> columns{{0, 1, 1}};
  const Buffer<double> values{{1, 2, -1}};
  const math::MatrixOperand a{offsets, columns, values};
  math::Operation square{device_, math::spgemm<double>(math::csr(2, 2, 3), math::csr(2, 2, 3))};
  auto c_offsets = Buffer<int>::uninitialized(3, stream_);
  const std::int64_t count = square.count(stream_, {.a = a, .b = a, .c = {c_offsets, {}, {}}});
  auto c_columns = Buffer<int>::uninitialized(count, stream_);
  auto c_values = Buffer<double>::uninitialized(count, stream_);
  square.run(stream_, {.a = a, .b = a, .c = {c_offsets, c_columns, c_values}});
  EXPECT_THAT(c_offsets.take_vector(), ElementsAre(0, 2, 3));
  EXPECT_THAT(c_columns.take_vector(), ElementsAre(0, 1, 1));
  EXPECT_THAT(c_values.take_vector(), ElementsAre(1, 0, 1));
}

TEST_P(MathOperands, StateKnowsBuffersByTheirContentsAndNotTheirAddresses) {
  math::Operation product{device_, math::spmv<double>(math::csr(2, 2, 2).transposed())};
  const Buffer<int> offsets{{0, 1, 2}};
  const Buffer<double> x{{1, 10}};
  const auto run = [&](const Buffer<int>& columns, const Buffer<double>& values) {
    Buffer<double> y{{0, 0}};
    product.run(stream_, {.a = {offsets, columns, values}, .x = x, .y = y});
    return y.take_vector();
  };
  // Each pair of buffers can take the place of the pair before.
  for (const int first : {0, 1, 0, 1}) {
    const Buffer<int> columns{{first, 1 - first}};
    Buffer<double> values{{2, 3}};
    EXPECT_EQ(run(columns, values)[first], 2);
    values.read_write_host()[0] = 5;
    EXPECT_EQ(run(columns, values)[first], 5);
  }
}

TEST_P(MathOperands, AVectorMayBeAddedToItself) {
  Array<float> x{device_, 100, stream_};
  stream_.fill(x.data(), 2, x.size());
  math::Operation{device_, math::axpy<float>(100)}.run(stream_, {.alpha = 3, .x = x, .y = x});
  std::vector<float> got(x.size());
  stream_.copy(got.data(), x.data(), x.size_bytes());
  stream_.synchronize();
  EXPECT_THAT(got, testing::Each(8));
}

TEST_P(MathOperands, ANormNeitherOverflowsNorUnderflows) {
  for (const double unit : {1e200, 1e-200}) {
    const Buffer<double> x{{3 * unit, 0, -4 * unit}};
    auto norm = Buffer<double>::uninitialized(1, stream_);
    math::Operation{device_, math::nrm2<double>(3)}.run(stream_, {.x = x, .result = norm});
    EXPECT_NEAR(norm.take_vector()[0] / unit, 5, 1e-14);
  }
}

PLIMSOLL_RUN_ON(MathOperands, math_devices);

}  // namespace
}  // namespace plimsoll::test

#include "common/labels.hpp"
#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

static_assert(math::dense(2, 3).transposed().transposed().transpose == math::Transpose::none);
static_assert(math::dense(2, 3).transposed().adjoint().transpose == math::Transpose::conjugate);

/// The square of {{1, 1}, {0, 1}}.
class MathStages : public MathRig {
 protected:
  math::Operation square() { return {device_, math::spgemm<double>(math::csr(2, 2, 3), math::csr(2, 2, 3))}; }
  void count(math::Operation& operation) {
    ASSERT_EQ(operation.count(stream_, {.a = a(), .b = a(), .c = {offsets_, {}, {}}}), 3);
  }
  math::MatrixOperand a() { return {a_offsets_, a_columns_, a_values_}; }
  math::Arguments whole() { return {.a = a(), .b = a(), .c = {offsets_, columns_, values_}}; }

  void TearDown() override {
    for (Buffer<int>* each : {&a_offsets_, &a_columns_, &offsets_, &columns_}) *each = {};
    a_values_ = {};
    values_ = {};
    MathRig::TearDown();
  }

  Buffer<int> a_offsets_{std::vector{0, 2, 3}};
  Buffer<int> a_columns_{std::vector{0, 1, 1}};
  Buffer<double> a_values_{std::vector(3, 1.0)};
  Buffer<int> offsets_{std::vector(3, 0)};
  Buffer<int> columns_{std::vector(3, 0)};
  Buffer<double> values_{std::vector(3, 0.0)};
};

PLIMSOLL_LABEL_SUITE(MathStages, "own_kernels");

TEST_P(MathStages, ARunRefusesAnotherPatternThanWasCounted) {
  math::Operation operation = square();
  count(operation);
  a_columns_.read_write_host()[2] = 0;
  EXPECT_THAT([&] { operation.run(stream_, whole()); },
              throws_error(ErrorCode::invalid_argument, "that count was given"));
}

TEST_P(MathStages, EachRunWritesTheColumns) {
  math::Operation operation = square();
  count(operation);
  operation.run(stream_, whole());
  columns_.read_write_host()[1] = 0;
  operation.run(stream_, whole());
  EXPECT_EQ(columns_.read_host()[1], 1);
  EXPECT_EQ(values_.read_host()[1], 2);
}

TEST_P(MathStages, TheCountOutlastsAPressureCallbackThatDropsState) {
  math::Operation operation = square();
  count(operation);
  int calls = 0;
  device_.set_pressure_callback([&](const Shortage& /*shortage*/) {
    ++calls;
    operation.drop_state();
    return false;
  });
  const std::size_t budget_bytes = device_.budget_bytes();
  const std::size_t held_bytes = device_.statistics().held_bytes;
  device_.set_budget(held_bytes);
  EXPECT_THROW((void)device_.allocate(held_bytes + 1, stream_), OutOfMemory);
  device_.set_budget(budget_bytes);
  device_.set_pressure_callback({});
  EXPECT_NE(calls, 0);
  operation.run(stream_, whole());
  EXPECT_EQ(values_.read_host()[1], 2);
}

PLIMSOLL_RUN_ON(MathStages, math_devices);

}  // namespace
}  // namespace plimsoll::test

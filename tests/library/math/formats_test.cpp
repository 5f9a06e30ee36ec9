#include "common/labels.hpp"
#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

using math::Kind;
using testing::ElementsAre;
using testing::ElementsAreArray;

/// Matrices as solvers hand them over: CSC, one-based or unsorted.
class MathFormats : public MathRig {
 protected:
  void examine_formats(Kind kind) {
    for (int number = 0; number < 120; ++number) {
      examine_case([&](Dice& dice) {
        const auto size = [&] { return dice.one_in(10) ? dice.between(0, 1) : dice.between(2, 40); };
        Choices choices = any_choices(dice);
        return in_any_format(
            sketch_of(kind, all_scalars[number % 4], {size(), size(), size()}, choices, dice), dice);
      });
    }
  }

  /// A sum or a product of unsorted operands that are not marked so.
  static Sketch unmarked(Kind kind) {
    Sketch sketch = sparse_sketch(kind);
    sketch.is_shuffled = true;
    return sketch;
  }

  static auto is_refused(const std::string& text) { return throws_error(ErrorCode::invalid_argument, text); }
};

PLIMSOLL_LABEL_SUITE(MathFormats, "own_kernels");

TEST_P(MathFormats, Spmv) { examine_formats(Kind::spmv); }
TEST_P(MathFormats, Spmm) { examine_formats(Kind::spmm); }
TEST_P(MathFormats, Sptrsv) { examine_formats(Kind::sptrsv); }
TEST_P(MathFormats, Sptrsm) { examine_formats(Kind::sptrsm); }
TEST_P(MathFormats, Spgemm) { examine_formats(Kind::spgemm); }
TEST_P(MathFormats, Spadd) { examine_formats(Kind::spadd); }
TEST_P(MathFormats, Sptranspose) { examine_formats(Kind::sptranspose); }
TEST_P(MathFormats, SparseToDense) { examine_formats(Kind::sparse_to_dense); }
TEST_P(MathFormats, DenseToSparse) { examine_formats(Kind::dense_to_sparse); }

TEST_P(MathFormats, CountFindsUnsortedIndicesWhateverTheChecks) {
  for (const Kind kind : {Kind::spgemm, Kind::spadd}) {
    for (const math::Checks checks : {math::Checks::in_stream, math::Checks::none}) {
      Job job{stream_, unmarked(kind), {.checks = checks}};
      const std::size_t before = job.operation.needs().state_bytes;
      EXPECT_EQ(job.fault(), "");
      EXPECT_GT(job.operation.needs().state_bytes, before);
      const Problem other = pose(unmarked(kind), 2);
      job.trial.load_values(other);
      job.operation.run(stream_, job.trial.arguments());
      EXPECT_EQ(job.trial.fault(), "");
    }
  }
}

TEST_P(MathFormats, WorkspaceWithoutRoomForASortedCopyIsRefused) {
  Job job{stream_, unmarked(Kind::spgemm)};
  const math::Needs before = job.operation.needs();
  const GuardedWorkspace small{stream_, before};
  EXPECT_THAT([&] { job.trial.run(job.operation, small.workspace()); }, is_refused("are unsorted"));
  EXPECT_TRUE(job.trial.is_untouched());
  EXPECT_EQ(job.operation.needs().state_bytes, before.state_bytes);

  job.operation.choose({.state_limit_bytes = 0});
  EXPECT_THAT([&] { job.trial.run(job.operation); },
              testing::ThrowsMessage<OutOfMemory>(HasSubstr("are unsorted")));

  job.operation.choose({});
  job.operation.inspect(stream_, job.trial.arguments());
  const GuardedWorkspace enough{stream_, job.operation.needs()};
  EXPECT_EQ(job.fault(enough.workspace()), "");
  EXPECT_EQ(enough.fault(), "");
}

TEST_P(MathFormats, RepeatedEntriesAddUp) {
  // The triangle has the rows 2, 3 4 and 1 0 2. Its 3 is in two parts.
  const Buffer<int> offsets{{0, 1, 4, 6}};
  const Buffer<int> columns{{0, 0, 1, 0, 2, 0}};
  const Buffer<double> values{{2, 1, 4, 2, 2, 1}};
  const math::MatrixOperand a{offsets, columns, values};
  const math::Matrix shape = math::csr(3, 3, 6).triangular(math::Triangle::lower);
  const math::Matrix column = math::dense(3, 1);
  for (const auto& [triangle, given] :
       {std::pair{shape, std::vector<double>{2, 11, 7}}, {shape.transposed(), {11, 8, 6}}}) {
    for (const math::Description& solve :
         {math::sptrsv<double>(triangle), math::sptrsm<double>(triangle, column, column)}) {
      math::Operation operation{device_, solve};
      for (const math::Needs& needs : operation.algorithms()) {
        operation.choose({.algorithm = needs.algorithm});
        auto x = Buffer<double>::copy_of(given.data(), given.size());
        operation.run(stream_, solve.kind == Kind::sptrsv ? math::Arguments{.a = a, .x = x, .y = x}
                                                          : math::Arguments{.a = a, .b = x, .c = x});
        EXPECT_THAT(x.take_vector(), ElementsAre(1, 2, 3)) << describe({solve}) << ' ' << needs.algorithm;
      }
    }
  }
  Buffer<double> dense{std::vector<double>(9, 7)};
  math::Operation{device_, math::sparse_to_dense<double>(shape, math::dense(3, 3))}.run(stream_,
                                                                                        {.a = a, .c = dense});
  EXPECT_THAT(dense.take_vector(), ElementsAreArray({2, 3, 1, 0, 4, 0, 0, 0, 2}));
}

TEST_P(MathFormats, ASolveIsInPlaceOnlyIfBothSidesLieAlike) {
  const Buffer<int> indices{{0, 1, 2}};
  const Buffer<double> values{{2, 4}};
  Buffer<double> x{{1, 2, 3, 4}};
  math::Operation solve{
      device_, math::sptrsm<double>(math::csr(2, 2, 2).triangular(math::Triangle::lower), math::dense(2, 2),
                                    math::dense(2, 2, math::Layout::row_major))};
  EXPECT_THAT([&] { solve.run(stream_, {.a = {indices, indices, values}, .b = x, .c = x}); },
              is_refused("b and c are the same buffer"));
  EXPECT_THAT(x.take_vector(), ElementsAre(1, 2, 3, 4));
}

TEST_P(MathFormats, ZerosThatMoveAfterTheirCountAreAnError) {
  Buffer<float> dense{{1, 0, -0.0F, 2}};
  Buffer<int> offsets{{0, 0, 0}};
  Buffer<int> rows{{0, 0}};
  Buffer<float> values{{0, 0}};
  const math::Arguments arguments{.a = dense, .c = {offsets, rows, values}};
  math::Operation compress{device_,
                           math::dense_to_sparse<float>(math::dense(2, 2), math::csc(2, 2, 0).one_based())};
  ASSERT_EQ(compress.count(stream_, arguments), 2);
  dense.read_write_host()[0] = 5;
  compress.run(stream_, arguments);
  EXPECT_EQ(values.read_host()[0], 5);
  dense.read_write_host()[1] = 6;
  compress.run(stream_, arguments);
  EXPECT_THAT([&] { stream_.synchronize(); }, is_refused("has changed since it was counted"));
  EXPECT_THAT(offsets.take_vector(), ElementsAre(1, 2, 3));
  EXPECT_THAT(rows.take_vector(), ElementsAre(1, 2));
}

PLIMSOLL_RUN_ON(MathFormats, math_devices);

}  // namespace
}  // namespace plimsoll::test

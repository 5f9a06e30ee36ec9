#include "common/labels.hpp"
#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

using math::Kind;

class MathResults : public MathRig {
 protected:
  /// Every combination of marks at small sizes, and then empty and thin shapes.
  void examine_small(Kind kind) {
    Dice unused{0};
    Choices counted{0};
    (void)sketch_of(kind, math::Scalar::float32, {}, counted, unused);
    for (const math::Scalar scalar : all_scalars) {
      for (std::int64_t number = 0; number < std::max<std::int64_t>(counted.combinations(), 16); ++number) {
        examine_case([&](Dice& dice) {
          const auto size = [&] { return dice.between(2, dice.one_in(8) ? 70 : 19); };
          Choices choices{number};
          return sketch_of(kind, scalar, {size(), size(), size()}, choices, dice);
        });
      }
    }
    for (int number = 0; number < 54; ++number) {
      examine_case([&](Dice& dice) {
        Choices shape{number};
        const auto size = [&] { return std::array{0, 1, 7}[shape.pick(3)]; };
        Choices choices = any_choices(dice);
        return sketch_of(kind, all_scalars[dice.between(0, 3)], {size(), size(), size()}, choices, dice);
      });
    }
  }

  void examine_dense(Kind kind, Sizes large) {
    examine_small(kind);
    for (const math::Scalar scalar : all_scalars) {
      examine_case([&](Dice& dice) {
        Choices choices = any_choices(dice);
        return sketch_of(kind, scalar, large, choices, dice);
      });
    }
  }
};

TEST_P(MathResults, Gemm) { examine_dense(Kind::gemm, {301, 133, 150}); }
TEST_P(MathResults, Symm) { examine_dense(Kind::symm, {201, 70}); }
TEST_P(MathResults, Hemm) { examine_dense(Kind::hemm, {201, 70}); }
TEST_P(MathResults, Copy) { examine_dense(Kind::copy, {701, 333}); }
TEST_P(MathResults, Gemv) { examine_dense(Kind::gemv, {701, 1, 333}); }
TEST_P(MathResults, Symv) { examine_dense(Kind::symv, {419}); }
TEST_P(MathResults, Trmv) { examine_dense(Kind::trmv, {419}); }
TEST_P(MathResults, Trsv) { examine_dense(Kind::trsv, {419}); }
TEST_P(MathResults, Trsm) { examine_dense(Kind::trsm, {301, 70}); }
TEST_P(MathResults, Syrk) { examine_dense(Kind::syrk, {270, 1, 67}); }
TEST_P(MathResults, Axpy) { examine_dense(Kind::axpy, {40'001}); }
TEST_P(MathResults, Dot) { examine_dense(Kind::dot, {40'001}); }
TEST_P(MathResults, Nrm2) { examine_dense(Kind::nrm2, {40'001}); }
PLIMSOLL_LABEL_CASE(MathResults, GemvBatch, "own_kernels");
TEST_P(MathResults, GemvBatch) { examine_dense(Kind::gemv_batch, {30, 500, 40}); }
PLIMSOLL_LABEL_CASE(MathResults, SymvBatch, "own_kernels");
TEST_P(MathResults, SymvBatch) { examine_dense(Kind::symv_batch, {290, 5}); }
TEST_P(MathResults, Lu) { examine_dense(Kind::lu, {270}); }
TEST_P(MathResults, LuSolve) { examine_dense(Kind::lu_solve, {200, 33}); }
TEST_P(MathResults, Cholesky) { examine_dense(Kind::cholesky, {270}); }
TEST_P(MathResults, CholeskySolve) { examine_dense(Kind::cholesky_solve, {200, 33}); }
PLIMSOLL_LABEL_CASE(MathResults, Spmv, "own_kernels");
TEST_P(MathResults, Spmv) { examine_small(Kind::spmv); }
PLIMSOLL_LABEL_CASE(MathResults, Sptrsv, "own_kernels");
TEST_P(MathResults, Sptrsv) { examine_small(Kind::sptrsv); }
PLIMSOLL_LABEL_CASE(MathResults, Sptrsm, "own_kernels");
TEST_P(MathResults, Sptrsm) { examine_small(Kind::sptrsm); }
PLIMSOLL_LABEL_CASE(MathResults, Spmm, "own_kernels");
TEST_P(MathResults, Spmm) { examine_small(Kind::spmm); }
PLIMSOLL_LABEL_CASE(MathResults, Spgemm, "own_kernels");
TEST_P(MathResults, Spgemm) { examine_small(Kind::spgemm); }
PLIMSOLL_LABEL_CASE(MathResults, Spadd, "own_kernels");
TEST_P(MathResults, Spadd) { examine_small(Kind::spadd); }
PLIMSOLL_LABEL_CASE(MathResults, Sptranspose, "own_kernels");
TEST_P(MathResults, Sptranspose) { examine_small(Kind::sptranspose); }
PLIMSOLL_LABEL_CASE(MathResults, SparseToDense, "own_kernels");
TEST_P(MathResults, SparseToDense) { examine_small(Kind::sparse_to_dense); }
TEST_P(MathResults, DenseToSparse) { examine_dense(Kind::dense_to_sparse, {150, 1, 1100}); }
TEST_P(MathResults, Fft) { examine_small(Kind::fft); }

PLIMSOLL_LABEL_CASE(MathResults, BatchesOfOtherProportions, "own_kernels");
TEST_P(MathResults, BatchesOfOtherProportions) {
  for (const auto& [kind, sizes] :
       {std::pair{Kind::gemv_batch, Sizes{300, 4, 330}}, {Kind::symv_batch, {20, 700}}}) {
    examine_case([&](Dice& dice) {
      Choices choices = any_choices(dice);
      return sketch_of(kind, all_scalars[dice.between(0, 3)], sizes, choices, dice);
    });
  }
}

TEST_P(MathResults, LargeTransforms) {
  const std::vector<math::Fft> transforms{{{1024}, 33},      {{32'768}, 1},    {{1031}, 2},
                                          {{2310}, 3},       {{262}, 5},       {{96, 131}, 1},
                                          {{16, 24, 32}, 2}, {{17, 1, 37}, 2}, {{8}, 2001}};
  for (const math::Fft& fft : transforms) {
    for (const math::Scalar scalar : all_scalars) {
      examine_case([&](Dice& dice) {
        Choices choices = any_choices(dice);
        return fft_sketch(scalar, fft.lengths, fft.batch, choices, dice);
      });
    }
  }
}

PLIMSOLL_RUN_ON(MathResults, math_devices);

}  // namespace
}  // namespace plimsoll::test

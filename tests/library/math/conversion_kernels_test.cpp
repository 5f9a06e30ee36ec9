#include "library/math/conversion_kernels.hpp"

#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

// Without a GPU, only this reaches the code by which a GPU's threads share a dense matrix.
TEST(MathConversion, TouchesEachElementHoweverItIsShared) {
  Dice dice{3};
  for (int round = 0; round < 20; ++round) {
    const std::int64_t rows = dice.between(1, 70);
    const std::int64_t columns = dice.between(1, round % 4 == 0 ? 1100 : 70);
    std::vector<float> by_rows(rows * columns);
    std::vector<float> expected(by_rows.size());
    for (std::int64_t place = 0; place < rows * columns; ++place) {
      by_rows[place] = dice.one_in(3) ? 0 : static_cast<float>(place);
      expected[(place % columns * rows) + (place / columns)] = 2 * by_rows[place];
    }
    const detail::Check check{.kind = math::Kind::dense_to_sparse,
                              .a = {.arrays = {.values = by_rows.data()},
                                    .rows = rows,
                                    .columns = columns,
                                    .diagonal_step = columns + 1},
                              .fingerprinting = detail::Fingerprinting::take};
    for (detail::CheckWorker worker : {detail::CheckWorker{0, 7}, {0, 768, 256, false}, {0, 8, 4, false}}) {
      std::vector<float> by_columns(by_rows.size(), -1);
      const detail::Conversion copy{.pass = detail::Conversion::Pass::copy_dense,
                                    .rows = rows,
                                    .columns = columns,
                                    .from = {by_rows.data(), columns, 1},
                                    .to = {by_columns.data(), 1, rows}};
      std::uint32_t fingerprint = 0;
      for (; worker.index < worker.count; ++worker.index) {
        detail::convert_share<float, int>(copy, 2, worker);
        fingerprint += scan_share(check, worker).fingerprint;
      }
      EXPECT_EQ(by_columns, expected) << round;
      EXPECT_EQ(fingerprint, scan_share(check, {}).fingerprint) << round;
    }
  }
}

}  // namespace
}  // namespace plimsoll::test

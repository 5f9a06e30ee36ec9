#include "library/math/check_kernels.hpp"

#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

struct Pattern {
  std::vector<int> offsets{0};
  std::vector<int> columns;

  void shift(int by) {
    for (int& offset : offsets) offset += by;
    for (int& column : columns) column += by;
  }
};

/// The first row that breaks a rule, or -1.
int first_bad_row(const Pattern& p, const detail::CheckedMatrix& rules) {
  const int rows = static_cast<int>(p.offsets.size()) - 1;
  const int nonzeros = static_cast<int>(p.columns.size());
  for (int row = 0; row < rows; ++row) {
    const int begin = p.offsets[row];
    const int end = p.offsets[row + 1];
    if (p.offsets[0] != 0 || end < begin || end > nonzeros || (row + 1 == rows && end != nonzeros))
      return row;
    const std::vector<int> own{p.columns.begin() + begin, p.columns.begin() + end};
    if (std::ranges::any_of(own, [&](int column) { return column < 0 || column >= rows; })) return row;
    const bool ascends = std::ranges::adjacent_find(own, std::greater_equal{}) == own.end();
    if ((rules.must_ascend && !ascends) || (rules.needs_diagonal && std::ranges::count(own, row) != 1))
      return row;
  }
  return -1;
}

detail::ScanResult scan_by(const detail::Check& check, detail::CheckWorker worker) {
  detail::ScanResult scan_result{};
  for (; worker.index < worker.count; ++worker.index) {
    const detail::ScanResult found = scan_share(check, worker);
    scan_result = {std::max(scan_result.flaw, found.flaw), scan_result.fingerprint + found.fingerprint};
  }
  return scan_result;
}

// Without a GPU, only this reaches the code by which a GPU's threads share a scan.
TEST(MathScan, FindsTheSameRowHoweverItIsShared) {
  Dice dice{5};
  const auto between = [&](std::int64_t least, std::int64_t most) {
    return static_cast<int>(dice.between(least, most));
  };
  for (int round = 0; round < 400; ++round) {
    const bool is_triangle = round % 2 == 0;
    const int rows = between(1, round % 5 == 0 ? 1200 : 40);
    Pattern p;
    for (int row = 0; row < rows; ++row) {
      const int reach = row % 97 == 1 ? rows : 3;
      for (int column = std::max(0, row - reach); column < std::min(rows, row + reach); ++column) {
        if (between(0, reach > 3 ? 1 : 3) == 0 || (column == row && (is_triangle || row == 0)))
          p.columns.push_back(column);
      }
      p.offsets.push_back(static_cast<int>(p.columns.size()));
    }
    std::vector<float> values(p.columns.size(), 1);
    const int base = between(0, 1);
    p.shift(base);
    const detail::Check check{.a = {.arrays = {p.offsets.data(), p.columns.data(), values.data(), base},
                                    .rows = rows,
                                    .columns = rows,
                                    .nonzeros = std::ssize(p.columns),
                                    .must_ascend = !is_triangle && between(0, 1) == 0,
                                    .needs_diagonal = is_triangle},
                              .fingerprinting = detail::Fingerprinting::take};
    const std::uint32_t sound_fingerprint = scan_by(check, {}).fingerprint;
    std::vector<int>& spoilt = round % 4 < 2 ? p.columns : p.offsets;
    const int change = between(-2, 2) * (round % 3 == 0 ? 1000 : 1);
    spoilt[between(0, std::ssize(spoilt) - 1)] += change;

    p.shift(-base);
    const int row = first_bad_row(p, check.a);
    p.shift(base);
    const detail::ScanResult alone = scan_by(check, {});
    EXPECT_EQ(alone.fingerprint == sound_fingerprint, change == 0) << round;
    for (const detail::CheckWorker& workers :
         {detail::CheckWorker{}, {0, 7}, {0, 24, 4, false}, {0, 5, 1, false}}) {
      const detail::ScanResult scan_result = scan_by(check, workers);
      EXPECT_EQ(static_cast<int>(~scan_result.flaw), row) << round;
      EXPECT_EQ(scan_result.fingerprint, alone.fingerprint) << round;
    }
  }
}

}  // namespace
}  // namespace plimsoll::test

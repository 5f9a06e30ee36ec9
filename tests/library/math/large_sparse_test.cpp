#include "common/labels.hpp"
#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

constexpr std::int64_t many_rows = 21'000;

/// Short and empty rows, some of 40 and of 600 entries, and one of 20,000.
Table ragged_pattern(std::int64_t rows, std::int64_t columns, Dice& dice) {
  const std::int64_t longest = dice.between(rows / 3, 2 * rows / 3);
  return random_pattern(rows, columns, dice, [&](std::int64_t row) -> std::int64_t {
    if (row == longest) return 20'000;
    if (row % 5000 == 4999) return 600;
    return row % 200 == 199 ? 40 : dice.between(0, 3);
  });
}

/// Each row depends on its neighbours.
Table deep_pattern(std::int64_t rows) {
  Table pattern{rows, std::vector<std::vector<Entry>>(rows)};
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const std::int64_t column : {row - 37, row - 1, row + 1, row + 37}) {
      if (column >= 0 && column < rows) pattern.rows[row].push_back({column});
    }
  }
  return pattern;
}

/// No row depends on its own third of the rows, so either triangle has three levels.
Table shallow_pattern(std::int64_t rows, Dice& dice) {
  Table pattern = random_pattern(rows, rows, dice, [](std::int64_t) { return 6; });
  for (std::int64_t row = 0; row < rows; ++row) {
    std::erase_if(pattern.rows[row], [&](const Entry& e) { return 3 * e.column / rows == 3 * row / rows; });
  }
  return pattern;
}

class MathLargeSparse : public MathRig {
 protected:
  using Maker = std::function<Table(Dice&)>;

  /// `number` holds the choices: the index type, then the transposition, and for spmv then the structure.
  void examine_on(math::Kind kind, std::int64_t number, const Maker& a, const Maker& b = {},
                  std::int64_t columns = 0) {
    const math::Scalar scalar = all_scalars[turn_++ % 4];
    examine_case([&](Dice& dice) {
      Choices choices{number};
      Table first = a(dice);
      return sketch_on(kind, scalar, std::move(first), b ? b(dice) : Table{}, columns, choices, dice);
    });
  }

  static Maker ragged(std::int64_t rows = many_rows, std::int64_t columns = many_rows) {
    return [=](Dice& dice) { return ragged_pattern(rows, columns, dice); };
  }

  void examine_solves(math::Kind kind, const std::vector<std::int64_t>& numbers, std::int64_t columns) {
    const std::array<Maker, 3> makers{ragged(), [](Dice&) { return deep_pattern(many_rows / 4); },
                                      [](Dice& dice) { return shallow_pattern(many_rows, dice); }};
    for (std::size_t i = 0; i < numbers.size(); ++i) examine_on(kind, numbers[i], makers[i % 3], {}, columns);
  }

 private:
  std::size_t turn_ = 0;
};

PLIMSOLL_LABEL_SUITE(MathLargeSparse, "own_kernels");

TEST_P(MathLargeSparse, Spmv) {
  for (const int number : {0, 1, 3, 4, 6, 37, 43, 18, 57}) examine_on(math::Kind::spmv, number, ragged());
  examine_on(math::Kind::spmv, 0, ragged(3, 50'000));
  examine_on(math::Kind::spmv, 0, [](Dice& dice) {
    return random_pattern(3000, 5000, dice, [&](std::int64_t) { return dice.between(20, 70); });
  });
}

TEST_P(MathLargeSparse, Spmm) {
  for (const int number : {0, 19, 8, 17}) examine_on(math::Kind::spmm, number, ragged(6000), {}, 3);
  for (const int number : {1, 18}) examine_on(math::Kind::spmm, number, ragged(1200, 900), {}, 67);
}

TEST_P(MathLargeSparse, Sptrsv) { examine_solves(math::Kind::sptrsv, {0, 1, 12, 19, 14, 6, 3, 18, 17}, 0); }

TEST_P(MathLargeSparse, Sptrsm) { examine_solves(math::Kind::sptrsm, {13, 72, 26}, 3); }

TEST_P(MathLargeSparse, Spgemm) {
  examine_on(math::Kind::spgemm, 0, ragged(), ragged(many_rows, 310'000));
  examine_on(math::Kind::spgemm, 1, ragged(6000), ragged());
  examine_on(math::Kind::spgemm, 16, ragged(3000, 2000), ragged(2000, 5000));
  // Many products fall on each entry.
  const Maker thick = [](Dice& dice) {
    return random_pattern(400, 400, dice, [](std::int64_t) { return 45; });
  };
  examine_on(math::Kind::spgemm, 0, thick, thick);
  // Rows of a few thousand entries, thinly spread over millions of columns.
  const Maker wide = [](Dice& dice) {
    return random_pattern(100, 4'000'000, dice, [](std::int64_t row) { return row == 0 ? 30'000 : 50; });
  };
  const Maker few = [](Dice& dice) {
    return random_pattern(12, 100, dice, [](std::int64_t row) { return 6 * row; });
  };
  for (const int number : {0, 1}) examine_on(math::Kind::spgemm, number, few, wide);
}

TEST_P(MathLargeSparse, Spadd) {
  for (const int number : {0, 7, 1}) examine_on(math::Kind::spadd, number, ragged(), ragged());
}

TEST_P(MathLargeSparse, Sptranspose) {
  for (const int number : {0, 1, 4}) examine_on(math::Kind::sptranspose, number, ragged(many_rows, 31'000));
  examine_on(math::Kind::sptranspose, 5,
             [](Dice& dice) { return turned(ragged()(dice), math::Transpose::transpose); });
}

TEST_P(MathLargeSparse, InAnyFormat) {
  using enum math::Kind;
  for (const math::Kind kind : {spmv, spmv, spmm, sptrsv, sptrsm, spgemm, spadd, sptranspose}) {
    for (const math::Scalar scalar : {math::Scalar::float32, math::Scalar::complex128}) {
      examine_case([&](Dice& dice) {
        Choices choices = any_choices(dice);
        const Maker make = ragged(7000, 7000);
        Table a = make(dice);
        return in_any_format(sketch_on(kind, scalar, std::move(a), make(dice), 3, choices, dice), dice);
      });
    }
  }
}

PLIMSOLL_RUN_ON(MathLargeSparse, math_devices);

}  // namespace
}  // namespace plimsoll::test

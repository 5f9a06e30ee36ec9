#include "command/workspace/matrix_market.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <random>
#include <set>

#include "common/matrix_files.hpp"
#include "common/process.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

class MatrixMarket : public testing::Test {
 protected:
  using Values = std::vector<std::complex<double>>;

  detail::SparseMatrix load(const std::string& text, const std::string& name = "a.mtx") {
    return detail::read_matrix_market(scratch_.write(name, text));
  }
  detail::SparseMatrix load_as(const std::string& type, const std::string& body) {
    return load("%%MatrixMarket matrix " + type + "\n" + body);
  }

  /// Row by row. It also checks the form of the arrays.
  static Values densely(const detail::SparseMatrix& matrix) {
    const auto width = static_cast<std::size_t>(matrix.columns);
    Values dense(static_cast<std::size_t>(matrix.rows) * width);
    EXPECT_EQ(std::ssize(matrix.row_offsets), matrix.rows + 1);
    EXPECT_EQ(matrix.row_offsets.at(0), 0);
    EXPECT_EQ(matrix.row_offsets.back(), std::ssize(matrix.values));
    EXPECT_EQ(matrix.column_indices.size(), matrix.values.size());
    for (std::size_t row = 0, at = 0; row + 1 < matrix.row_offsets.size(); ++row) {
      for (std::int64_t last = -1; std::cmp_less(at, matrix.row_offsets[row + 1]); ++at) {
        EXPECT_GT(matrix.column_indices.at(at), last);
        last = matrix.column_indices.at(at);
        dense.at((row * width) + static_cast<std::size_t>(last)) = matrix.values.at(at);
      }
    }
    return dense;
  }

  Scratch scratch_;
};

TEST_F(MatrixMarket, ReadsEveryFormatFieldAndSymmetry) {
  const std::vector<std::tuple<std::string, std::string, Values>> cases{
      {"coordinate real general", "2 3 3\n2 3 -1.5\n1 2 2\n2 1 3\n", {0, 2, 0, 3, 0, -1.5}},
      {"coordinate double symmetric", "2 2 2\n1 1 4\n2 1 0.5\n", {4, 0.5, 0.5, 0}},
      {"coordinate real symmetric", "2 2 2\n1 2 0.5\n1 1 4\n", {4, 0.5, 0.5, 0}},
      {"coordinate real hermitian", "2 2 1\n2 1 7\n", {0, 7, 7, 0}},
      {"coordinate integer skew-symmetric", "2 2 2\n2 1 7\n2 2 0\n", {0, -7, 7, 0}},
      {"coordinate pattern general", "1 3 2\n1 3\n1 1\n", {1, 0, 1}},
      {"coordinate pattern symmetric", "2 2 2\n2 1\n2 2\n", {0, 1, 1, 1}},
      {"coordinate complex general", "1 2 1\n1 2 1 -2\n", {0, {1, -2}}},
      {"coordinate complex symmetric", "2 2 1\n2 1 1 2\n", {0, {1, 2}, {1, 2}, 0}},
      {"coordinate complex skew-symmetric", "2 2 1\n2 1 1 2\n", {0, {-1, -2}, {1, 2}, 0}},
      {"coordinate complex hermitian", "2 2 2\n1 1 3 0\n2 1 1 2\n", {3, {1, -2}, {1, 2}, 0}},
      {"coordinate real general", "2 2 0\n", {0, 0, 0, 0}},
      {"coordinate real general", "0 0 0\n", {}},
      {"array real general", "2 3\n1\n2\n3\n4\n5\n6\n", {1, 3, 5, 2, 4, 6}},
      {"array integer symmetric", "3 3\n1\n2\n3\n4\n5\n6\n", {1, 2, 3, 2, 4, 5, 3, 5, 6}},
      {"array real skew-symmetric", "3 3\n1\n2\n3\n", {0, -1, -2, 1, 0, -3, 2, 3, 0}},
      {"array real skew-symmetric", "1 1\n", {0}},
      {"array complex hermitian", "2 2\n1 0\n2 3\n4 0\n", {1, {2, -3}, {2, 3}, 4}},
      {"array real general", "0 4\n", {}}};
  for (const auto& [type, body, expected] : cases) {
    const detail::SparseMatrix matrix = load_as(type, body);
    EXPECT_EQ(densely(matrix), expected) << type;
    EXPECT_EQ(matrix.is_complex, type.find("complex") != std::string::npos) << type;
  }
}

TEST_F(MatrixMarket, KeepsListedZerosButNotThoseOfAnArray) {
  EXPECT_EQ(load_as("coordinate real general", "2 1 3\n1 1 0\n2 1 5\n2 1 -5\n").values, (Values{0, 0}));
  EXPECT_EQ(load_as("array real general", "3 1\n0\n5\n0\n").values, Values{5});
}

TEST_F(MatrixMarket, SortsAndSumsManyEntries) {
  constexpr std::size_t side = 200;
  constexpr int count = 70000;
  std::mt19937 random{1};
  Values expected(side * side);
  std::string body = "200 200 70000\n";
  for (int value = 0; value < count; ++value) {
    const std::size_t at = random() % expected.size();
    expected[at] += value;
    body += fmt::format("{} {} {}\n", (at / side) + 1, (at % side) + 1, value);
  }
  EXPECT_EQ(densely(load_as("coordinate integer general", body)), expected);
}

TEST_F(MatrixMarket, GivesOneResultHoweverItWasSaved) {
  const std::string clean =
      "%%MatrixMarket matrix coordinate real symmetric\n% A comment\n2 2 3\n1 1 1.5e+03\n2 1 -0.25\n2 2 4\n";
  const Values expected{1500, -0.25, -0.25, 4};
  const auto with = [&](const char* text, const char* by) {
    return boost::replace_all_copy(clean, text, by);
  };
  for (const std::string& text : {clean,
                                  boost::to_upper_copy(clean),
                                  boost::to_lower_copy(clean),
                                  "\xEF\xBB\xBF" + clean,
                                  "\n% Saved on 3 May\n  " + clean,
                                  clean + "\x1a",
                                  with("\n", "\r\n"),
                                  with("\n", "\r"),
                                  with("\n", " \n\n \t\n  "),
                                  with("\n", "\n% between\n# too\n"),
                                  with("\n", " % after\n"),
                                  with(" ", "\t"),
                                  with("%%", "%"),
                                  with("%%", "%% "),
                                  with("4\n", "4"),
                                  with("e+03", "D+03"),
                                  with("e+03", "d3"),
                                  with("e+03", "+003"),
                                  with("1 1 1", "+1 +1 +1"),
                                  with("-0.25", "-.25"),
                                  with("2 2 4", "2.000e+00 002 4.")}) {
    EXPECT_EQ(densely(load(text)), expected) << text;
    EXPECT_EQ(densely(load(text, "a.mtx.gz")), expected) << text;
  }
  EXPECT_EQ(load_as("array real general", "2 1\n1e-400\n4.9e-324\n").values, Values{4.9e-324});
}

TEST_F(MatrixMarket, RefusesWithTheFileAndLine) {
  const std::string real = "coordinate real general";
  const std::vector<std::array<std::string, 3>> cases{
      {"coordinate real", "1 1 0\n", "1: expected a banner"},
      {"sparse real general", "1 1 0\n", "1: the banner's format is \"sparse\", but must be one of"},
      {"coordinate float general", "1 1 0\n", "1: the banner's field"},
      {"coordinate real lower", "1 1 0\n", "1: the banner's symmetry"},
      {"array pattern general", "1 1\n", "1: an array lists values"},
      {real, "% nothing\n", "2: the file ends before the line that gives its sizes"},
      {real, "2 2\n", "2: expected the counts of rows, columns and entries"},
      {real, "-2 2 0\n", "2: the count of rows is \"-2\""},
      {real, "2 2 2\n1 1 1\n", "3: the file ends after 1 entries, but line 2 promises 2"},
      {real, "2 2 1\n1 1 1\n\n2 2 1\n", "5: \"2 2 1\" follows the 1 entries that line 2 promises"},
      {real, "2 3 1\n3 1 1\n", "3: the row is \"3\", but must be a whole number from 1 to 2"},
      {real, "2 3 1\n1 0 1\n", "3: the column is \"0\", but must be a whole number from 1 to 3"},
      {real, "2 3 1\n1.5 1 1\n", "3: the row is \"1.5\""},
      {real, "2 2 1\n1 1\n", "3: expected a row, a column and a value"},
      {real, "2 2 1\n1 1 1 2\n", "3: expected a row, a column and a value"},
      {real, "2 2 1\n1,1,1\n", "3: expected a row, a column and a value, with blanks between"},
      {real, "2 2 1\n1 1 1,5\n", "3: \"1,5\" is not a number"},
      {real, "2 2 1\n1 1 1e999\n", "3: \"1e999\" is not a number"},
      {real, "2 2 1\n1 1 3-4\n", "3: \"3-4\" is not a number"},
      {real, "2 2 1\n1 1 +-4\n", "3: \"+-4\" is not a number"},
      {real, "2 2 1\n1 1 " + std::string(70000, '1'), "3: the line is longer than 65536 bytes"},
      {"coordinate integer general", "1 1 1\n1 1 0.5\n", "3: \"0.5\" is not whole"},
      {"coordinate complex general", "1 1 1\n1 1 2\n", "3: expected a row, a column, a real part"},
      {"coordinate real symmetric", "2 3 0\n", "2: a matrix with a symmetry must be square"},
      {"coordinate real symmetric", "2 2 2\n2 1 1\n1 2 1\n", "4: line 4 is above the diagonal and line 3"},
      {"coordinate real skew-symmetric", "1 1 1\n1 1 2\n", "3: the diagonal of a skew-symmetric matrix"},
      {"coordinate complex hermitian", "1 1 1\n1 1 2 1\n", "3: the diagonal of a Hermitian matrix"},
      {"array real general", "2 2\n1 2\n3 4\n", "3: expected one value a line"},
      {real, "2147483648 1 0\n", "2: the count of rows is \"2147483648\""},
      {real, "2000000000 2000000000 1\n1 1 1\n", "2: 2000000000 x 2000000000 is too large for 1 entries"},
      {real, "9 9 9223372036854775807\n", "2: 9223372036854775807 entries take 48 bytes each"},
      {real, "9 9 99999999999999999999\n", "2: the count of entries"},
      {"array real general", "2000000000 2000000000\n1\n", "2: 4000000000000000000 entries take"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { load_as(bad[0], bad[1]); }, throws_error(ErrorCode::bad_file, "a.mtx:" + bad[2]));
  }
}

TEST_F(MatrixMarket, RefusesWhatIsNoMatrixMarketText) {
  const auto refusal = [](const char* text) { return throws_error(ErrorCode::bad_file, text); };
  EXPECT_THAT([&] { load(""); }, refusal("a.mtx:1: the file has no banner"));
  EXPECT_THAT([&] { load("2 2 1\n1 1 1\n"); }, refusal("a.mtx:1: expected a banner"));
  EXPECT_THAT([&] { load(std::string{"\xFF\xFE%\0%\0", 6}); }, refusal("a.mtx:1: this is not UTF-8"));
  EXPECT_THAT([&] { detail::read_matrix_market(scratch_.path("absent.mtx")); }, refusal("cannot open"));

  const std::string packed =
      read_file(scratch_.write("whole.gz", "%%MatrixMarket matrix array real general\n1 1\n1.23456789\n"));
  for (const std::size_t lost_bytes : {4U, 12U}) {
    EXPECT_THAT([&] { load(packed.substr(0, packed.size() - lost_bytes)); }, refusal("gzip file is cut off"));
  }
}

TEST_F(MatrixMarket, FindsEveryEntryOfGeneratedMatrices) {
  for (const MatrixFile& file : generated_matrix_files()) {
    const detail::SparseMatrix matrix = load(file.text);
    Values expected(static_cast<std::size_t>(matrix.rows * matrix.columns));
    for (const auto& [place, value] : file.entries) {
      expected.at(static_cast<std::size_t>((place.first * matrix.columns) + place.second)) = value;
    }
    EXPECT_EQ(matrix.values.size(), file.entries.size()) << file.name;
    EXPECT_TRUE(densely(matrix) == expected) << file.name;
  }
}

TEST_F(MatrixMarket, FindsThePatternsOfPublishedMatrices) {
  const std::filesystem::path folder = SOURCE_DIRECTORY "/../shared/data/matrices";
  if (!exists(folder)) GTEST_SKIP() << "there are no matrices in " << folder;
  for (const auto& [name, expected] : {std::pair{"494_bus.mtx", 4062U},
                                       {"Erdos971.mtx", 19677},
                                       {"Ragusa16.mtx", 255},
                                       {"plskz362.mtx", 5786},
                                       {"young1c.mtx", 10357}}) {
    const detail::SparseMatrix a = detail::read_matrix_market(folder / name);
    const auto columns_of = [&](std::int64_t row) {
      const std::int64_t* offsets = a.row_offsets.data() + row;
      return std::span{a.column_indices.data() + offsets[0], a.column_indices.data() + offsets[1]};
    };
    std::set<std::pair<std::int64_t, std::int64_t>> square;
    for (std::int64_t row = 0; row < a.rows; ++row) {
      for (const std::int64_t middle : columns_of(row)) {
        for (const std::int64_t column : columns_of(middle)) square.emplace(row, column);
      }
    }
    EXPECT_EQ(square.size(), expected) << name;
  }
}

}  // namespace
}  // namespace plimsoll::test

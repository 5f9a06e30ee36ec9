#include <random>
#include <regex>

#include "command/replay/workload.hpp"
#include "common/process.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

const std::string header = "Thread,Time,Action,Pointer,Size,Stream\n";
const std::string rows =
    "1,00:00:00.000001,allocate,0x7f10,1000,0x0\n"
    "1,00:00:00.000002,allocate,0x7fab,500,0xc0\n"
    "2,00:00:00.000003,free,0x7f10,1000,0x0\n"
    "2,00:00:00.000004,allocate,0x7f10,700,0x0\n";

std::string replaced(const std::string& text, const char* pattern, const char* by) {
  return std::regex_replace(text, std::regex{pattern}, by);
}

class CsvTrace : public testing::Test {
 protected:
  detail::Workload load(const std::string& text, const std::string& name = "log.csv") {
    return detail::load_workload(scratch_.write(name, text));
  }

  Scratch scratch_;
};

TEST_F(CsvTrace, GivesOneResultHoweverItWasSaved) {
  const std::string clean = header + rows;
  std::string upper = clean;
  std::ranges::transform(upper, upper.begin(), [](char c) { return static_cast<char>(std::toupper(c)); });
  for (const std::string& text : {
           clean,
           upper,
           "\xEF\xBB\xBF" + clean,
           "Run of 3 May, node 7\n\n" + clean,
           "sep=;\n" + replaced(clean, ",", ";"),
           replaced(clean, ",", "\t"),
           replaced(clean, ",", " , "),
           replaced(clean, "\n", "\r\n"),
           replaced(clean, "\n", "\r"),
           replaced(clean, "\n", ",,\n,,,,,,,\n\n"),
           replaced(clean, "([^,\n]+)", "\"$1\""),
           replaced(clean, "00:00:00.00000", "12:01 PM "),
           replaced(clean, "0x", ""),
           replaced(clean, "\n1,", "\n#N/A,"),
           replaced(clean, "1000", "1\u00A0000"),
           replaced(clean, "0,0x", "0.0,0x"),
           replaced(clean, "([^,\n]*),([^,\n]*),([^,\n]*),([^,\n]*),([^,\n]*),([^,\n]*)", "$5,$6,$4,$3"),
           replaced(clean, "\n2,00:00:00.000003", ("\n# a note\n" + header + "2,0").c_str()),
           clean.substr(0, clean.size() - 1),
       }) {
    const detail::Workload workload = load(text);
    EXPECT_EQ(workload.event_count, 4U) << text;
    EXPECT_EQ(workload.peak_live_bytes, 1500U) << text;
    EXPECT_EQ(workload.stream_count, 2U) << text;
    EXPECT_THAT(workload.warnings, testing::IsEmpty()) << text;
  }
}

TEST_F(CsvTrace, ReadsSizesWithGroupedDigits) {
  for (const char* size : {"1,048,576", "1.048.576", "1 048 576", "1'048'576", "1,048,576.00"}) {
    EXPECT_EQ(load(std::string{"Action;Pointer;Size\nallocate;a;"} + size).peak_live_bytes, 1_MiB) << size;
  }
}

TEST_F(CsvTrace, TakesNullPointersAndFailuresAsRmmWritesThem) {
  const detail::Workload workload =
      load(header + "1,0,allocate,(nil),0,(nil)\n1,0,allocate failure,(nil),99,0x0\n1,0,free,(nil),0,0x0\n" +
           rows);
  EXPECT_EQ(workload.event_count, 6U);
  EXPECT_EQ(workload.steps.size(), 4U);
  EXPECT_THAT(workload.warnings, testing::ElementsAre(HasSubstr("failed")));
}

TEST_F(CsvTrace, NamesTheLineAndTheCauseOfDamage) {
  for (const auto& [row, cause] :
       std::map<std::string, std::string>{{"1,0,realloc,0x1,8,0x0", "action \"realloc\""},
                                          {"1,0,allocate,0xZZ,8,0x0", "pointer \"0xZZ\""},
                                          {"1,0,allocate,0x1,-8,0x0", "size \"-8\""},
                                          {"1,0,allocate,0x1,1.000,0x0", "size \"1.000\""},
                                          {"1,0,allocate,0x1,1E+09,0x0", "exponent"},
                                          {"1,0,allocate,0x1,1,024,0x0", "more cells"},
                                          {"1,0,allocate,0x1", "fewer cells"},
                                          {"1,0,allocate,0x0,8,0x0", "null pointer"},
                                          {"1,0,allocate,0x7fab,8,0x0", "still live"},
                                          {"1,0,free,0x1,8,0x0", "double free"},
                                          {std::string(70'000, 'x'), "longer than"}}) {
    const auto read = [&, text = (header + rows).append(row).append("\n")] { load(text); };
    EXPECT_THAT(read, throws_error(ErrorCode::bad_file, "log.csv:6: "));
    EXPECT_THAT(read, throws_error(ErrorCode::bad_file, cause));
  }
  EXPECT_THAT([&] { load(rows); }, throws_error(ErrorCode::bad_file, "no header"));
  EXPECT_THAT([&] { load(""); }, throws_error(ErrorCode::bad_file, "empty"));
  EXPECT_THAT([&] { load({"\xFF\xFET\0h\0", 6}); }, throws_error(ErrorCode::bad_file, "UTF-8"));
}

TEST_F(CsvTrace, CutInsideARowGivesTheRowsBeforeAndAWarning) {
  const std::string last = "1,00:00:00.000005,allocate,0x9,123456,0x";
  for (std::size_t length = 1; length <= last.size(); ++length) {
    // With the stream cut to "0", nothing shows that the row is not whole.
    if (length == last.size() - 1) continue;
    const detail::Workload workload = load(header + rows + last.substr(0, length));
    EXPECT_EQ(workload.event_count, 4U);
    EXPECT_THAT(workload.warnings, testing::ElementsAre(HasSubstr("cut off"))) << length;
  }
}

TEST_F(CsvTrace, ACutGzipWarnsAndACorruptOneFails) {
  std::string text = header;
  for (int row = 1; row <= 5000; ++row) text += "1,0,allocate," + std::to_string(row) + ",1000,0x0\n";
  std::string bytes = read_file(scratch_.write("whole.gz", text));
  const detail::Workload workload = load(bytes.substr(0, bytes.size() / 2));
  EXPECT_GT(workload.event_count, 2000U);
  EXPECT_EQ(workload.peak_live_bytes, workload.event_count * 1000);
  EXPECT_THAT(workload.warnings, testing::ElementsAre(HasSubstr("cut off")));
  bytes[bytes.size() - 6] ^= 1;
  EXPECT_THAT([&] { load(bytes); }, throws_error(ErrorCode::bad_file, "damaged gzip"));
}

TEST_F(CsvTrace, RandomDamageIsReadOrRefusedAndNothingElse) {
  std::mt19937 random{3};
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    std::string text = header + rows;
    for (int change = 0; change < 3; ++change) text[random() % text.size()] = static_cast<char>(random());
    try {
      EXPECT_LE(load(text).event_count, 4U);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("log.csv"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace plimsoll::test

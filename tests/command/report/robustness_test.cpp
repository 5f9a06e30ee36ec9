#include <gmock/gmock.h>

#include <plimsoll/error.hpp>
#include <random>

#include "command/fuzz/analysis_checks.hpp"
#include "command/report/script.hpp"
#include "command/report/symbol_table.hpp"
#include "common/process.hpp"

namespace plimsoll::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

TEST(Robustness, UnknownFreesAndLiveAddressesAreWarnings) {
  Script script;
  script.free(0x123);
  const auto block = script.allocate(0, 5 * mib);
  script.add({.kind = Event::Kind::allocate, .address = block, .bytes = 3 * mib});
  const report::Report report = report_of(script);
  EXPECT_EQ(report.totals.peak_live_bytes, 5 * mib);
  EXPECT_THAT(report.warnings, Contains(HasSubstr("1 free of what was not live")));
  EXPECT_THAT(report.warnings, Contains(HasSubstr("at a live address")));
}

TEST(Robustness, CyclicAndEndlessStacksAreCut) {
  Script script;
  for (std::uint64_t stack = 1; stack <= 1000; ++stack) {
    script.add({.kind = Event::Kind::frame,
                .stack = stack,
                .other = stack == 1 ? 1000 : stack - 1,
                .text = "f\tg.py"});
  }
  script.fail(1000, mib);
  EXPECT_EQ(report_of(script).findings.at(0).stack.size(), 128U);
}

TEST(Robustness, ImpossibleSizesAreAnErrorWithTheirPlace) {
  Script script;
  script.fail(0, UINT64_MAX);
  EXPECT_EQ(report_of(script).findings.at(0).bytes, UINT64_MAX);
  script.allocate(0, UINT64_MAX);
  script.exit();
  EXPECT_THAT([&] { report_of(script); },
              testing::ThrowsMessage<Error>(HasSubstr("event 4: more than 256 PiB")));
}

TEST(Robustness, DevicesAndProcessesPastTheLimitAreLeftOut) {
  std::vector<Event> events;
  events.reserve(10'000);
  for (std::uint64_t number = 0; number < 10'000; ++number) {
    events.push_back(
        {.kind = Event::Kind::allocate, .device = number, .address = 1, .bytes = 1, .process = number / 3});
  }
  const report::Report report = report_of(std::vector<std::vector<Event>>{events});
  EXPECT_THAT(report.warnings, Contains(HasSubstr("more than 4096 devices")));
  EXPECT_THAT(report.warnings, Contains(HasSubstr("more than 2048 processes")));
}

TEST(Robustness, AProgramThatARunReplacesKeepsItsOwnBuild) {
  report::Quotas quotas;
  report::SymbolTable symbols{quotas};
  const auto* before = symbols.build_at("/work/solver", "aa");
  const auto* after = symbols.build_at("/work/solver", "bb");
  EXPECT_EQ(before->build_id, "aa");
  EXPECT_EQ(after->build_id, "bb");
  EXPECT_EQ(after->path, "/work/solver");
  EXPECT_EQ(symbols.build_at("/work/solver", "aa"), before);
}

TEST(Fuzzing, AnyEventsGiveASoundReportOrAnError) {
  int reports = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random{seed};
    std::string bytes(1000, 0);
    for (char& byte : bytes) byte = static_cast<char>(random() % (seed % 2 == 0 ? 228 : 256));
    reports += fuzz_analysis(bytes) ? 1 : 0;
  }
  EXPECT_GT(reports, 100);
}

TEST(Fuzzing, DamagedFilesGiveASoundReportOrAnError) {
  const Scratch scratch;
  Script script;
  for (int round = 0; round < 200; ++round)
    script.upload(script.allocate(script.at("solve"), mib), 0x1000, mib);
  write_run(scratch.path("trace"), {script});
  std::mt19937 random{1};
  for (const std::string& whole :
       {read_file(scratch.path("trace")),
        std::string{"Time,Action,Pointer,Size\n00:00:00.1,allocate,0x1,8\n1,free,0x1,8\n"}}) {
    ASSERT_TRUE(fuzz_readers(whole));
    int errors = 0;
    for (int trial = 0; trial < 100; ++trial) {
      std::string bytes = whole.substr(0, trial % 2 == 0 ? whole.size() : 1 + (random() % whole.size()));
      bytes[random() % bytes.size()] = static_cast<char>(random());
      errors += fuzz_readers(bytes) ? 0 : 1;
    }
    EXPECT_GT(errors, 10);
  }
}

}  // namespace
}  // namespace plimsoll::test

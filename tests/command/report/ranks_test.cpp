#include <gmock/gmock.h>

#include "command/report/script.hpp"

namespace plimsoll::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// As `plimsoll run` records it when a launcher starts one for each rank.
std::vector<Event> trace_of_rank(const Script& script, std::uint64_t rank, std::uint64_t rank_count = 0) {
  std::vector<Event> events = script.events;
  events.push_back({.kind = Event::Kind::fact, .text = "rank\t" + std::to_string(rank)});
  events.push_back({.kind = Event::Kind::fact, .text = "ranks\t" + std::to_string(rank_count)});
  return events;
}

Script holding(std::uint64_t bytes) {
  Script script;
  script.allocate(script.at("part"), bytes);
  return script;
}

TEST(Ranks, ShowTheirImbalance) {
  std::vector<std::vector<Event>> traces;
  for (const std::uint64_t rank : {3U, 1U, 0U, 2U}) {
    traces.push_back(trace_of_rank(holding((rank == 2 ? 500 : 100) * mib), rank, 4));
    traces.back().push_back({.kind = Event::Kind::exit, .other = rank == 2 ? 9U : 0U});
  }
  const report::Report report = report_of(traces);
  ASSERT_TRUE(report.balance);
  EXPECT_EQ(report.balance->members.at(report.balance->largest).name, "rank 2");
  EXPECT_EQ(report.balance->mean_bytes, 200 * mib);
  EXPECT_DOUBLE_EQ(report.balance->imbalance, 2.5);
  EXPECT_EQ(report.totals.peak_live_bytes, 500 * mib);
  EXPECT_EQ(report.traces.at(0).ending, "exited with status 0");
  EXPECT_EQ(report.traces.at(3).ending, "was killed by signal 9 (SIGKILL)");
  EXPECT_EQ(report.warnings, Names{});
}

TEST(Ranks, ThatNeverReachedADeviceCountInTheBalance) {
  Script idle;
  idle.events.clear();
  const report::Report report = report_of({trace_of_rank(holding(mib), 0), trace_of_rank(idle, 1)});
  ASSERT_TRUE(report.balance);
  EXPECT_DOUBLE_EQ(report.balance->imbalance, 2);
}

TEST(Ranks, ThatAreMissingOrComeTwiceGetAWarning) {
  const auto warnings_for = [](std::initializer_list<std::uint64_t> ranks, std::uint64_t count) {
    std::vector<std::vector<Event>> traces;
    for (const std::uint64_t rank : ranks) traces.push_back(trace_of_rank(holding(mib), rank, count));
    return report_of(traces).warnings;
  };
  EXPECT_THAT(warnings_for({0, 2}, 0), ElementsAre(HasSubstr("nothing of rank 1,")));
  EXPECT_THAT(warnings_for({0, 1}, 5), ElementsAre(HasSubstr("nothing of rank 2 and 2 others,")));
  EXPECT_THAT(warnings_for({0, 1, 1}, 2), ElementsAre(HasSubstr("rank 1 is in both")));
  EXPECT_EQ(warnings_for({3}, 4), Names{}) << "each rank's own summary must stay quiet";
}

TEST(Ranks, WithOneLargeLeakEachDoNotCrowdOutASmallOne) {
  Script script;
  for (int round = 0; round < 20; ++round) {
    script.allocate(script.at("large"), 8 * mib);
    script.allocate(script.at("small"), mib);
    script.work();
  }
  std::vector<std::vector<Event>> traces(24);
  for (std::uint64_t rank = 0; rank < traces.size(); ++rank) traces[rank] = trace_of_rank(script, rank);
  const report::Report report = report_of(traces);
  ASSERT_EQ(report.findings.size(), 48U);
  EXPECT_EQ(report.findings.back().site, "small (main.cpp:10)");
}

TEST(Findings, OfOneKindAreCutToTheLargestSites) {
  Script script;
  for (int round = 0; round < 20; ++round) {
    for (std::uint64_t site = 1; site <= 22; ++site)
      script.allocate(script.at("f" + std::to_string(site)), site);
    script.work();
  }
  const report::Report report = report_of(script);
  ASSERT_EQ(report.findings.size(), 20U);
  EXPECT_EQ(report.findings.back().site, "f3 (main.cpp:10)");
  EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("20 of 22 findings of the kind leak")));
}

TEST(Processes, AreNamedAfterAProgramWhosePathHasABlank) {
  Script script = holding(mib);
  script.events.front().text = "'/my work/solver' --fast";
  EXPECT_EQ(report_of(script).processes.at(0).name, "solver (pid 101)");
}

}  // namespace
}  // namespace plimsoll::test

// What the budget policy promises on every API. PLIMSOLL_TEST_PROGRAM names a program that plays the scripts
// of script.hpp, and PLIMSOLL_TEST_OPTIONS has more options for each run.

#include <cstdlib>
#include <sstream>

#include "common/labels.hpp"
#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

Observation play_script(const std::string& script, Words options = {}) {
  const char* const more = std::getenv("PLIMSOLL_TEST_OPTIONS");
  std::istringstream words{more != nullptr ? more : ""};
  for (std::string word; words >> word;) options.push_back(word);
  Observation seen = observe({scene_program(), "script", script}, options);
  EXPECT_EQ(seen.status, 0) << seen.err;
  return seen;
}

auto is_refusal(std::uint64_t bytes, Event::Refuser refuser) {
  return testing::AllOf(testing::Field(&Event::bytes, bytes),
                        testing::Field(&Event::count, number_of(refuser)));
}

TEST(BudgetPolicy, GrantsAllOfTheBudgetAndNoMore) {
  const Observation seen = play_script("total +66 +48 +18 +16 +2 -1 -3 +64", {"--budget", "64MiB"});
  EXPECT_EQ(seen.out, "64 refused granted refused granted refused granted ");
  EXPECT_EQ(seen.err, "");
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(48 * mib, 16 * mib, 64 * mib));
  EXPECT_THAT(seen.bytes_of(Event::Kind::free), testing::IsSupersetOf({48 * mib, 16 * mib}));
  constexpr auto budget = Event::Refuser::budget;
  EXPECT_THAT(
      seen.all(Event::Kind::failure),
      ElementsAre(is_refusal(66 * mib, budget), is_refusal(18 * mib, budget), is_refusal(2 * mib, budget)));
  EXPECT_EQ(seen.report.at("peak_live_bytes"), 64 * mib);
}

TEST(BudgetPolicy, TheDriversRefusalIsPassedOnAndChargesNothing) {
  // Were the first tebibyte still charged, the budget would refuse the second.
  const Observation seen = play_script("+1048576 +1048576 +8", {"--budget", "1536GiB"});
  EXPECT_EQ(seen.out, "refused refused granted ");
  EXPECT_THAT(seen.all(Event::Kind::failure),
              testing::AllOf(testing::SizeIs(2), Each(is_refusal(mib * mib, Event::Refuser::driver))));
}

TEST(BudgetPolicy, TheLeastBudgetRunsAndThreePerCentLessDoesNot) {
  // In the second, the heap's pages stay pinned by the blocks that are left.
  for (const std::string script : {"+8 +8 +8 -1 +16", "+1 +1 +1 +1 +1 +1 +1 +1 -0 -2 -4 -6 +65 -8 +3 +67"}) {
    SCOPED_TRACE(script);
    const Observation free_run = play_script(script);
    const std::uint64_t least_bytes = free_run.report.at("least_budget_bytes");
    EXPECT_EQ(play_script(script, {"--budget", std::to_string(least_bytes)}).out, free_run.out);
    EXPECT_THAT(play_script(script, {"--budget", std::to_string(least_bytes * 100 / 103)}).out,
                testing::HasSubstr("refused"));
  }
}

PLIMSOLL_LABEL_SUITE(OverflowPolicy, "overflow");

TEST(OverflowPolicy, GoesOnUpToTheHostLimitWithOneNotice) {
  const Observation seen = play_script("+24 +16 +16 +8 -1 +16 +4 -0 -2 -4 -5",
                                       {"--budget", "28MiB", "--overflow", "host", "--host-limit", "32MiB"});
  EXPECT_EQ(seen.out, "granted granted granted refused granted granted ");
  std::vector<std::uint64_t> on_host;
  for (const Event& block : seen.all(Event::Kind::allocate)) on_host.push_back(block.on_host);
  EXPECT_THAT(seen.all(Event::Kind::failure), ElementsAre(is_refusal(8 * mib, Event::Refuser::budget)));
  EXPECT_EQ(seen.count_of(Event::Notice::overflow_began), 1);
  // CUDA's blocks are paged, so it is their pages that go to the host.
  if (seen.devices().at(0).starts_with("cuda")) {
    EXPECT_THAT(on_host, Each(0));
    const auto moves = seen.all(Event::Kind::paging);
    EXPECT_THAT(moves, testing::Contains(testing::Field(&Event::address, testing::Ge(28 * mib))));
    EXPECT_THAT(moves, Each(testing::Field(&Event::address, testing::Le(32 * mib))));
    return;
  }
  EXPECT_THAT(on_host, ElementsAre(0, 1, 1, 1, 0));
  EXPECT_THAT(seen.err, testing::MatchesRegex("[^\n]*16 MiB did not fit[^\n]*host memory[^\n]*\n"));
  const auto device = seen.report.at("processes").at(0).at("devices").at(0);
  EXPECT_EQ(device.at("peak_live_bytes"), 28 * mib);
  EXPECT_EQ(device.at("peak_overflow_bytes"), 32 * mib);
}

}  // namespace
}  // namespace plimsoll::test

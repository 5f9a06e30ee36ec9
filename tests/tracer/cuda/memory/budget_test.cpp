#include <gmock/gmock.h>

#include <algorithm>
#include <plimsoll/size.hpp>

#include "common/labels.hpp"
#include "tracer/traced_run.hpp"

namespace plimsoll::test {
namespace {

using detail::Event;
using detail::number_of;
using testing::ElementsAre;
using testing::HasSubstr;

TracedRun run_scenario(const std::string& scenario, Words options = {}) {
  options.insert(options.end(), {"--budget", "256MiB"});
  TracedRun run = run_traced({PROGRAM_PATH, scenario, LIBRARY_PATH}, options);
  EXPECT_EQ(run.status, 0) << run.err;
  return run;
}

/// The stand-in also says whether memory was used out of order, and the most that the card ever held.
TracedRun run_within_budget(const std::string& scenario, const Words& options = {}) {
  TracedRun run = run_scenario(scenario, options);
  EXPECT_EQ(run.err, "");
  if (const auto place = run.out.find("peak "); place != std::string::npos) {
    EXPECT_LE(std::stoul(run.out.substr(place + 5)), 256U);
  }
  return run;
}

std::vector<std::uint64_t> mebibytes_of(const std::vector<Event>& events) {
  std::vector<std::uint64_t> sizes(events.size());
  std::ranges::transform(events, sizes.begin(), [](const Event& event) { return event.bytes / 1_MiB; });
  return sizes;
}

/// With the heap, and with the driver's own allocations.
class RunBudget : public testing::TestWithParam<Words> {};

// Only the heap's cases have several threads at work.
PLIMSOLL_LABEL_SUITE(RunBudget, "skip_tsan");

TEST_P(RunBudget, BlocksLookLikeTheDrivers) { run_within_budget("describe", GetParam()); }

TEST_P(RunBudget, CountsWhatTheProgramMapsOrPoolsAndCachesAreTrimmed) {
  const TracedRun run = run_within_budget("turns", GetParam());
  std::vector<Event::Source> sources;
  for (const Event& event : run.all(Event::Kind::allocate))
    sources.push_back(static_cast<Event::Source>(event.other));
  using enum Event::Source;
  const Event::Source served = GetParam() == Words{"--heap"} ? heap : plain;
  EXPECT_THAT(sources, ElementsAre(served, mapped, pooled, served, image, served));
  EXPECT_EQ(run.all(Event::Kind::free).size(), 5U);
}

TEST_P(RunBudget, EveryKindOfBlockOverflowsUnderOneHostLimit) {
  Words options = GetParam();
  options.insert(options.end(), {"--overflow", "host", "--host-limit", "256MiB"});
  // The program's own pages cannot move. They go to the host only where paged blocks cannot make room.
  const bool is_paged = !GetParam().empty();
  if (!is_paged) options.emplace_back("--legacy-ipc");
  const TracedRun run = run_scenario("overflow", options);
  auto on_host = run.all(Event::Kind::allocate);
  std::erase_if(on_host, [](const Event& event) { return event.on_host == 0; });
  EXPECT_EQ(mebibytes_of(on_host), is_paged ? std::vector<std::uint64_t>{} : std::vector<std::uint64_t>{64});
  EXPECT_THAT(mebibytes_of(run.all(Event::Kind::failure)), ElementsAre(100));
}

TEST_P(RunBudget, CountsAGraphsMemoryFromItsCapture) { run_within_budget("graph", GetParam()); }

TEST_P(RunBudget, APoolThatGrowsPastItIsTrimmed_stand_in) { run_within_budget("pool_grows", GetParam()); }

TEST_P(RunBudget, APoolIsChargedToItsStreamsDevice_stand_in) {
  run_within_budget("pool_elsewhere", GetParam());
}

TEST_P(RunBudget, HoldsAfterAReset) { run_within_budget("reset", GetParam()); }

TEST_P(RunBudget, IsTheCeilingOfAProgramThatLinksPlimsollWhichCountsOnce) {
  const TracedRun run = run_within_budget("linked", GetParam());
  EXPECT_THAT(mebibytes_of(run.all(Event::Kind::allocate)), ElementsAre(150, 100, 250));
  EXPECT_THAT(mebibytes_of(run.all(Event::Kind::failure)), ElementsAre(8, 8));
}

TEST_P(RunBudget, CountsManagedMemory_stand_in) { run_within_budget("managed", GetParam()); }

TEST_P(RunBudget, PointersAndSharingAreAsWithoutIt) {
  // The stand-in's figure for the card is another matter.
  const auto observed = [](std::string out) {
    for (std::size_t place = 0; (place = out.find("peak ")) != std::string::npos;)
      out.erase(place, out.find('\n', place) - place);
    return out;
  };
  for (const char* scenario : {"pointers", "share"}) {
    const Finished alone = run_program({PROGRAM_PATH, scenario, LIBRARY_PATH});
    EXPECT_EQ(alone.status, 0) << alone.err;
    EXPECT_EQ(observed(run_within_budget(scenario, GetParam()).out), observed(alone.out));
  }
}

TEST_P(RunBudget, ARefusedFreeStaysCharged) {
  EXPECT_THAT(run_within_budget("refused_frees", GetParam()).all(Event::Kind::free), testing::IsEmpty());
}

TEST_P(RunBudget, IsEveryDevicesTotal) { run_within_budget("totals", GetParam()); }

TEST_P(RunBudget, ATotalCountsTheDriversOwnMemory) {
  Words options = GetParam();
  options.insert(options.end(), {"--total-budget", "4GiB"});
  const TracedRun run = run_traced({PROGRAM_PATH, "drivers_own", LIBRARY_PATH}, options);
  EXPECT_EQ(run.status, 0) << run.err;
}

// A sanitizer may need the loader itself.
PLIMSOLL_LABEL_CASE(RunBudget, NoAllocationWaitsForAnotherThreadsLoading, "skip_sanitizers");
TEST_P(RunBudget, NoAllocationWaitsForAnotherThreadsLoading) {
  const auto blocks = run_within_budget("loading", GetParam()).all(Event::Kind::allocate);
  EXPECT_EQ(blocks.at(0).other, number_of(GetParam().empty() ? Event::Source::plain : Event::Source::heap));
}

TEST_P(RunBudget, TheLastReleaseOfAContextFreesItsBlocks) { run_within_budget("last_release", GetParam()); }

TEST_P(RunBudget, ALinkedProgramsOwnBudgetLeavesItsOtherMemoryAlone) {
  run_within_budget("linked_small", GetParam());
}

constexpr std::array mode_names{"driver", "heap"};
INSTANTIATE_TEST_SUITE_P(Modes, RunBudget, testing::Values(Words{}, Words{"--heap"}),
                         [](const auto& mode) { return mode_names.at(mode.index); });

TEST(RunHeap, AFreeWaitsForPendingWork) { run_within_budget("free_waits", {"--heap"}); }

TEST(RunHeap, AFreeThatMayNotWaitStillKeepsItsMemoryFromOthers) {
  run_within_budget("free_returns", {"--no-free-wait"});
  run_within_budget("free_async", {"--heap"});
}

TEST(RunHeap, AFreeLeavesACaptureWhole) { run_within_budget("capture", {"--heap"}); }

TEST(RunHeap, AnAbandonedCaptureKeepsNoFreedBlock_stand_in) {
  run_within_budget("abandoned_capture", {"--heap"});
}

TEST(RunHeap, APeersWorkKeepsAFreedBlock_stand_in) { run_within_budget("peer", {"--heap"}); }

TEST(RunHeap, ThreadsKeepTheirData) {
  EXPECT_EQ(run_within_budget("threads", {"--heap"}).all(Event::Kind::allocate).size(), 600U);
  run_within_budget("threads", {"--no-free-wait"});
}

TEST(RunHeap, ACopyOrFillPastABlocksEndIsRefused) { run_within_budget("past_the_end", {"--heap"}); }

TEST(RunHeap, ARequestWaitsOnlyUntilEnoughHasReturned_stand_in) {
  run_within_budget("gated_peer", {"--heap"});
}

TEST(RunHeap, OnlyTheOptionsThatImplyItTakeItAndLegacyIpcOverrulesThem) {
  using enum Event::Source;
  for (const auto& [options, source] : std::initializer_list<std::pair<Words, Event::Source>>{
           {{"--heap"}, heap},
           {{"--overflow", "host"}, heap},
           {{"--budget", "1GiB", "--no-free-wait"}, heap},
           {{"--budget", "1GiB"}, plain},
           {{"--overflow", "host", "--legacy-ipc"}, plain}}) {
    const TracedRun run = run_traced({PROGRAM_PATH, "describe", LIBRARY_PATH}, options);
    EXPECT_EQ(run.all(Event::Kind::allocate).at(0).other, number_of(source)) << options.back();
  }
}

PLIMSOLL_LABEL_SUITE(RunOverflow, "skip_tsan");

TEST(RunOverflow, WhatFitsTheCardIsNeverRefused_stand_in) {
  for (const Words& options : {Words{"--overflow", "host", "--host-limit", "2MiB"},
                               Words{"--overflow", "host", "--host-limit", "2MiB", "--legacy-ipc"}}) {
    const TracedRun run = run_traced({PROGRAM_PATH, "whole_card", LIBRARY_PATH}, options);
    EXPECT_EQ(run.status, 0) << run.err;
  }
}

PLIMSOLL_LABEL_SUITE(RunCoverage, "skip_tsan");

TEST(RunCoverage, ABudgetSaysOnceThatItLeavesTheHostAlone) {
  const TracedRun run = run_scenario("linked_system");
  EXPECT_THAT(run.err, HasSubstr("--system-budget"));
  EXPECT_EQ(std::ranges::count(run.err, '\n'), 1);
  EXPECT_THAT(run_traced({PROGRAM_PATH, "linked_system", LIBRARY_PATH}).err,
              testing::Not(HasSubstr("--budget")));
  EXPECT_EQ(run_scenario("linked_system", {"--system-budget", "1GiB"}).err, "");
  EXPECT_NE(run_traced({PROGRAM_PATH, "linked_system", LIBRARY_PATH}, {"--system-budget", "1"}).status, 0);
}

TEST(RunHeap, GivesPagesToAnotherProcessBetweenResets_stand_in) {
  const char* script = R"(sh -c 'echo $$; exec "$0" keep_asking "$1"' "$0" "$1" |
                          { read id; read line; "$0" reset_while_asked "$1"; status=$?; kill $id; exit $status; })";
  const TracedRun run =
      run_traced({"sh", "-c", script, PROGRAM_PATH, LIBRARY_PATH}, {"--heap", "--total-budget", "64MiB"});
  EXPECT_EQ(run.status, 0) << run.err;
}

TEST(RunHeap, EachDeviceHasTheBudgetAndCopiesReachAcross_stand_in) {
  run_within_budget("two_devices", {"--heap"});
}

TEST(RunHeap, CopiesReachACardWithoutPeerAccess_stand_in) {
  const TracedRun run = run_traced({PROGRAM_PATH, "two_devices", LIBRARY_PATH},
                                   {"--budget", "256MiB", "--heap"}, {"STAND_IN_LACKS_PEER_ACCESS=1"});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.err, "");
}

TEST(RunHeap, OverflowsPastTheCardWithoutABudget_stand_in) {
  const TracedRun run = run_traced({PROGRAM_PATH, "past_the_card", LIBRARY_PATH},
                                   {"--overflow", "host", "--host-limit", "1GiB"});
  EXPECT_EQ(run.status, 0) << run.err;
  EXPECT_EQ(run.all(Event::Kind::allocate).size(), 3U);
  // The driver keeps a sixteenth of the card.
  EXPECT_THAT(run.all(Event::Kind::paging),
              testing::Contains(testing::Field(&Event::address, testing::Ge(600_MiB))));
}

}  // namespace
}  // namespace plimsoll::test

#include <gmock/gmock.h>

#include <algorithm>
#include <plimsoll/memory.hpp>
#include <plimsoll/size.hpp>

#include "common/labels.hpp"
#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

TracedRun run_gate(const std::string& scenario, const Words& options = {"--budget", "256MiB"}) {
  TracedRun run = run_traced({PROGRAM_PATH, scenario}, options);
  EXPECT_EQ(run.status, 0) << run.err;
  return run;
}

void expect_one_notice(const TracedRun& run, Event::Notice notice, const std::string& text) {
  EXPECT_EQ(std::ranges::count(run.all(Event::Kind::notice), number_of(notice), &Event::memory), 1);
  EXPECT_THAT(run.err, HasSubstr(text));
  EXPECT_EQ(std::ranges::count(run.err, '\n'), 1) << run.err;
}

TEST(Gate, HoldsOtherThreadsCommandsButNotTheirWaitsAndFrees) {
  // These are the slow work and the other thread's fill.
  EXPECT_EQ(run_gate("holds", {}).all(Event::Kind::submit).size(), 2U);
}

TEST(Gate, WaitsForADestroyedStreamOfAnotherCard_stand_in) { run_gate("other_card"); }

TEST(Gate, GivesUpOnWorkThatWaitsForTheProgram) { run_gate("stuck"); }

TEST(Gate, LeavesACaptureWholeAndShowsTheGraphAsOneCommand) { run_gate("capture"); }

TEST(Gate, ShowsTheWordsOfArgumentsAndTheEndsOfCopies) { run_gate("arguments"); }

TEST(Gate, TimesOnlyTheCommandsThatAPagerAsksFor) { run_gate("durations"); }

TEST(Gate, DropsAPagerWithItsContext) { run_gate("reset"); }

// The child of a process with threads may find a sanitizer's own locks held.
PLIMSOLL_LABEL_CASE(Gate, DoesNotHoldAForkedChild_stand_in, "skip_sanitizers");
TEST(Gate, DoesNotHoldAForkedChild_stand_in) { run_gate("fork"); }

TEST(Gate, TakesUnusedPagesBackBeforeLiveOnes) {
  run_gate("give_back");
  run_gate("give_back", {"--budget", "256MiB", "--heap"});
}

TEST(Gate, WithoutABudgetTheRoomIsMostOfTheCard) { run_gate("card", {}); }

TEST(Gate, ChargesAPagersHostPagesToTheHostLimit) {
  run_gate("host_limit", {"--overflow", "host", "--host-limit", "8MiB"});
}

TEST(Gate, DescribesAPagedBlockAsTheDevicesAndPinsItBeforeOthersReachIt) { run_gate("pointers"); }

TEST(Gate, StopsOnlyOnceANewerFormThatWasLookedUpIsCalled_stand_in) {
  expect_one_notice(run_gate("newer_form"), Event::Notice::paging_stopped, "cuLaunchKernel ");
  expect_one_notice(run_gate("newer_symbol"), Event::Notice::paging_stopped, "cuLaunchKernel_v99");
}

TEST(Gate, StopsOnceALibraryLinksANewerForm_stand_in) {
  for (const char* scenario : {"newer_import", "late_import"})
    expect_one_notice(run_gate(scenario), Event::Notice::paging_stopped, "cuLaunchKernel_v99");
}

TEST(Gate, HoldsAnotherRuntimesCommandsAndLeavesItsCaptureWhole_stand_in) {
  const TracedRun run = run_gate("nested");
  EXPECT_EQ(run.err, "");
  EXPECT_THAT(run.all(Event::Kind::submit), testing::IsEmpty());
  // Only the last capture ends outside that runtime.
  EXPECT_EQ(std::ranges::count(run.all(Event::Kind::create), number_of(Event::Object::graph), &Event::memory),
            1);
}

TEST(Gate, ARepeatedLookUpStartsNoSearch_stand_in) { run_gate("look_up_again"); }

TEST(Gate, StopsForGoodOnceAVideoDecoderIsLoaded) {
  expect_one_notice(run_gate("decoder"), Event::Notice::paging_stopped, "NVDEC");
}

TEST(Gate, RecordsEachMoveAndTellsTheUserOnce) {
  const TracedRun run = run_gate("record");
  expect_one_notice(run, Event::Notice::overflow_began, "budget that would avoid");
  const auto moves = run.all(Event::Kind::paging);
  ASSERT_EQ(moves.size(), 3U);
  const Event& move = moves[0];
  EXPECT_THAT((std::array{move.bytes, move.other, move.address, move.arena, move.count, move.alignment}),
              testing::ElementsAre(1, 2, 3, 6, 5, 4));
  // The pages of a device's two pagers are added up.
  EXPECT_THAT((std::array{moves[1].address, moves[1].arena, moves[2].address, moves[2].arena}),
              testing::ElementsAre(13, 26, 11, 27));
}

/// The program checks its own values, and the stand-in that no page went from under queued work.
TracedRun run_paged(const char* scenario, int seed, const char* host_limit) {
  // The driver serves what the heap refuses at last, and the program counts on its free to wait.
  TracedRun run = run_traced({PROGRAM_PATH, scenario, std::to_string(seed)},
                             {"--budget", "28MiB", "--overflow", "host", "--host-limit", host_limit},
                             {"STAND_IN_FREE_WAITS_FIRST=1"});
  EXPECT_EQ(run.status, 0) << run.err;
  // During another thread's capture, a free has the driver allocate a page for a moment.
  if (const auto place = run.out.find("peak "); place != std::string::npos) {
    EXPECT_LE(std::stoul(run.out.substr(place + 5)), 28U + (3 * 2));
  }
  EXPECT_THAT(run.all(Event::Kind::allocate),
              testing::Each(testing::AnyOf(testing::Field(&Event::on_host, 0),
                                           testing::Field(&Event::memory, number_of(MemoryKind::pinned)))));
  return run;
}

void expect_moves_both_ways(const TracedRun& run) {
  const auto moves = run.all(Event::Kind::paging);
  EXPECT_THAT(moves, testing::Contains(testing::Field(&Event::bytes, testing::Gt(0))));
  EXPECT_THAT(moves, testing::Contains(testing::Field(&Event::other, testing::Gt(0))));
}

TEST(Paging, ThePoolAndThePagesTogetherStayWithinTheBudget) {
  const Observation run = observe({PROGRAM_PATH, "alternate"}, {"--budget", "64MiB", "--overflow", "host"});
  ASSERT_EQ(run.status, 0) << run.err;
  if (const auto place = run.out.find("peak "); place != std::string::npos) {
    EXPECT_LE(std::stoul(run.out.substr(place + 5)), 64U);
  }
  const nlohmann::json& device = run.report["processes"][0]["devices"][0];
  EXPECT_EQ(device["peak_live_bytes"], 96 * mib);
  EXPECT_EQ(device["peak_held_bytes"], 64 * mib);
}

class RunPaging : public testing::TestWithParam<int> {};

TEST_P(RunPaging, KeepsEveryValue) {
  const TracedRun run = run_paged("random", GetParam(), "256MiB");
  EXPECT_THAT(run.all(Event::Kind::failure), testing::IsEmpty());
  expect_moves_both_ways(run);
  expect_one_notice(run, Event::Notice::overflow_began, "pages now move");
}

TEST_P(RunPaging, LeavesAnExportedBlockWhereItsImporterHasIt) {
  expect_moves_both_ways(run_paged("sharing", GetParam(), "256MiB"));
}

TEST_P(RunPaging, KeepsEveryValueAtTheHostLimit) {
  const TracedRun run = run_paged("random", GetParam(), "10MiB");
  EXPECT_THAT(run.all(Event::Kind::failure), testing::Not(testing::IsEmpty()));
  EXPECT_THAT(run.all(Event::Kind::paging),
              testing::Each(testing::Field(&Event::address, testing::Le(10_MiB))));
}

TEST_P(RunPaging, KeepsEveryValueWhenTheDriverFails_stand_in) {
  expect_moves_both_ways(run_paged("faulty", GetParam(), "256MiB"));
}

INSTANTIATE_TEST_SUITE_P(Seeds, RunPaging, testing::Range(1, 3));

}  // namespace
}  // namespace plimsoll::test

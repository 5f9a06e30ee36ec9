#include <algorithm>

#include "common/labels.hpp"
#include "tracer/cuda/cuda_runs.hpp"

namespace plimsoll::test {
namespace {

using Direction = Event::Direction;

std::uint64_t time_held_back_ns(const Recording& run) {
  std::uint64_t sum = 0;
  for (const Event& notice : run.all(Event::Kind::notice)) {
    if (notice.memory == number_of(Event::Notice::held_back)) sum += notice.count;
  }
  return sum;
}

TEST(Cuda, CopiesHaveTheirDirectionAndSizeAndARefusedOneIsNone) {
  const TracedRun run = run_scenario("copies");
  EXPECT_THAT(copies_in(run),
              ElementsAre(Pair(Direction::to_device, 100), Pair(Direction::within_host, 200),
                          Pair(Direction::from_device, 300), Pair(Direction::within_device, 400),
                          Pair(Direction::within_device, 500), Pair(Direction::to_device, 600)));
  EXPECT_THAT(commands_by_name(run), ElementsAre(Pair("cuMemsetD8Async", 1)));
  const auto copies = run.all(Event::Kind::copy);
  ASSERT_EQ(copies.size(), 6);
  EXPECT_EQ(copies[3].address, copies[4].address + 4096) << "the volume starts one slice in";
}

TEST(Cuda, ABatchIsOneCopyForEachDirection) {
  const TracedRun run = run_scenario("batch");
  if (run.out == "no batches\n") GTEST_SKIP() << "the driver is older than CUDA 13";
  EXPECT_THAT(copies_in(run), ElementsAre(Pair(Direction::to_device, 30), Pair(Direction::from_device, 40)));
  EXPECT_THAT(commands_and_waited(run), ElementsAre(Pair(2, 2)));
}

TEST(CudaStandIn, AWaitForOneDeviceLeavesTheOthersWork) {
  const TracedRun run = run_scenario("peers");
  EXPECT_THAT(copies_in(run), ElementsAre(Pair(Direction::between_devices, 700)));
  EXPECT_THAT(commands_and_waited(run), ElementsAre(Pair(1, 0), Pair(2, 2)));
  EXPECT_EQ(run.all(Event::Kind::device).size(), 2);
}

TEST(Cuda, AWaitCoversWhatEventsOrderBeforeItAndNoMore) {
  EXPECT_THAT(commands_and_waited(run_scenario("events")), ElementsAre(Pair(5, 3), Pair(7, 7), Pair(9, 4)));
}

TEST(Cuda, OnlyBlockingStreamsKeepInStepWithTheLegacyStream) {
  EXPECT_THAT(commands_and_waited(run_scenario("legacy")), ElementsAre(Pair(8, 7), Pair(6, 6), Pair(4, 0)));
}

TEST(Cuda, EachThreadHasItsOwnPerThreadStream) {
  EXPECT_THAT(commands_and_waited(run_scenario("per_thread")),
              ElementsAre(Pair(3, 3), Pair(5, 0), Pair(7, 7)));
}

TEST(Cuda, AReusedHandleIsANewStream) {
  EXPECT_THAT(commands_and_waited(run_scenario("reused_handles")),
              ElementsAre(Pair(2, 2), Pair(3, 3), Pair(4, 0)));
}

TEST(Cuda, AResetOrTheLastReleaseEndsAContextsObjects) {
  const TracedRun run = run_scenario("reset");
  EXPECT_THAT(commands_and_waited(run), ElementsAre(Pair(300, 300), Pair(310, 310)));
  for (const Event::Object kind :
       {Event::Object::event, Event::Object::stream, Event::Object::context, Event::Object::program}) {
    EXPECT_EQ(count_of(run, Event::Kind::create, number_of(kind)), 2);
    EXPECT_EQ(count_of(run, Event::Kind::destroy, number_of(kind)), 2);
  }
}

TEST(Cuda, ACaptureSurvivesWorkBesideItAndSubmitsNothing) {
  for (const Words& options : {Words{}, Words{"--max-in-flight", "64"}}) {
    const TracedRun run = run_scenario("capture", options);
    EXPECT_THAT(commands_by_name(run), UnorderedElementsAre(Pair("idle()", 601), Pair("cuGraphLaunch", 1),
                                                            Pair("cuLaunchHostFunc", 1)));
    EXPECT_EQ(count_of(run, Event::Kind::create, number_of(Event::Object::graph)), 2);
    EXPECT_EQ(count_of(run, Event::Kind::destroy, number_of(Event::Object::graph)), 2);
  }
}

TEST(Cuda, WorkIsSeenToFinishWithoutAWait) {
  const TracedRun run = run_scenario("never_waits");
  EXPECT_THAT(run.all(Event::Kind::complete), Contains(testing::Field(&Event::other, 256)));
  EXPECT_THAT(run.all(Event::Kind::wait), IsEmpty());
}

TEST(CudaStandIn, AnAbandonedCaptureDoesNotEndThePolling) {
  for (const char* scenario : {"capture_destroyed", "capture_reset"}) {
    EXPECT_THAT(run_scenario(scenario).all(Event::Kind::complete),
                Contains(testing::Field(&Event::other, 256)))
        << scenario;
  }
}

// A sanitizer may need the loader itself.
PLIMSOLL_LABEL_CASE(CudaStandIn, NoCallWaitsForAnotherThreadsLoading, "skip_sanitizers");
TEST(CudaStandIn, NoCallWaitsForAnotherThreadsLoading) { expect_totals(run_scenario("loading"), "cuda:0"); }

TEST(CudaStandIn, TheLimitBoundsWhatTheDriverHasQueued) {
  EXPECT_GE(std::stoi(run_scenario("flood").out), 128);
  const TracedRun run = run_scenario("flood", {"--max-in-flight", "24"});
  EXPECT_EQ(run.out, "24\n");
  EXPECT_EQ(run.err, "");
  EXPECT_GT(time_held_back_ns(run), 0);
}

TEST(Cuda, WorkThatWaitsForTheProgramPassesTheLimitAtABoundedCost) {
  const TracedRun run = run_scenario("gated", {"--max-in-flight", "8"});
  EXPECT_THAT(run.err, HasSubstr("went past --max-in-flight"));
  EXPECT_EQ(count_of(run, Event::Kind::notice, number_of(Event::Notice::limit_passed)), 1);
  EXPECT_GT(time_held_back_ns(run), 1'000'000'000);
  EXPECT_LT(time_held_back_ns(run), 3'500'000'000) << "four gates must not cost a second each";
}

#ifdef HIP_PROGRAM
TEST(HipStandIn, LinkingAndDlsymGiveTheSameTotals) {
  for (const char* route : {"linked", "dlsym"})
    expect_totals(run_well({HIP_PROGRAM, route, "totals"}), "hip:0");
}

TEST(HipStandIn, TheLimitHoldsAndLeavesNoErrorBehind) {
  const TracedRun run = run_well({HIP_PROGRAM, "linked", "flood"}, {"--max-in-flight", "24"});
  EXPECT_EQ(run.out, "24\n");
  EXPECT_THAT(commands_and_waited(run), ElementsAre(Pair(201, 200)));
  EXPECT_EQ(count_of(run, Event::Kind::create, number_of(Event::Object::stream)), 1);
  EXPECT_EQ(count_of(run, Event::Kind::destroy, number_of(Event::Object::event)), 1);
}

TEST(HipStandIn, PollingLeavesCapturesAlone) { run_well({HIP_PROGRAM, "linked", "captures"}); }

TEST(HipStandIn, QueriesAndPagesFollowTheBudgetUntilAReset) {
  const TracedRun run = run_well({HIP_PROGRAM, "linked", "budget"}, {"--budget", "8MiB"});
  EXPECT_EQ(run.all(Event::Kind::allocate).size(), 4);
  std::vector<std::uint64_t> went_with_context;
  for (const Event& event : run.all(Event::Kind::free)) went_with_context.push_back(event.count);
  EXPECT_THAT(went_with_context, ElementsAre(0, 0, 1, 1)) << "a reset must not hide a leak";
}

TEST(HipStandIn, OverflowTakesNothingFromTheCard) {
  run_well({HIP_PROGRAM, "linked", "whole_card"}, {"--overflow", "host"});
}

// A sanitizer may need the loader itself.
PLIMSOLL_LABEL_CASE(HipStandIn, NoCallWaitsForAnotherThreadsLoading, "skip_sanitizers");
TEST(HipStandIn, NoCallWaitsForAnotherThreadsLoading) {
  EXPECT_EQ(run_well({HIP_PROGRAM, "linked", "loading"}).all(Event::Kind::allocate).size(), 1);
}
#else
TEST(HipStandIn, LinkingAndDlsymGiveTheSameTotals) { GTEST_SKIP() << "the build has no HIP headers"; }
#endif

}  // namespace
}  // namespace plimsoll::test

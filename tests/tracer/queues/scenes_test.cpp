// What must hold for OpenCL and for SYCL alike, and for Level Zero where no result is needed.

#include <csignal>

#include "common/labels.hpp"
#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

PLIMSOLL_LABEL_SUITE(Scenes, "pocl sycl");

PLIMSOLL_LABEL_CASE(Scenes, KnownAmountsAreCountedOnce, "intel rusticl cuda_loader");
TEST(Scenes, KnownAmountsAreCountedOnce) {
  using enum Event::Direction;
  const Observation seen = play("known_amounts");
  EXPECT_EQ(seen.out, "count 3\n");
  EXPECT_THAT(seen.devices(), ElementsAre(testing::EndsWith("cl:0")));
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib, 2 * mib, 5 * mib));
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 3);
  EXPECT_THAT(seen.copies(),
              ElementsAre(Pair(to_device, mib), Pair(within_device, mib / 2), Pair(from_device, mib / 4)));
  EXPECT_THAT(seen.labels_of(Event::Kind::submit),
              testing::AllOf(testing::SizeIs(3), Each(HasSubstr("dvance"))));
  EXPECT_EQ(seen.all(Event::Kind::wait).at(0).other, 6);
  EXPECT_EQ(seen.commands_left(), 0);
  EXPECT_THAT(seen.alarms(), IsEmpty());
  EXPECT_THAT(seen.report.at("processes").at(0).at("facts").dump(), HasSubstr("cl:0 driver"));
}

class SceneFindings : public testing::TestWithParam<std::string> {};

PLIMSOLL_LABEL_SUITE(SceneFindings, "findings pocl sycl");
// A simulated backlog holds too little memory to be a fault.
PLIMSOLL_LABEL_PARAMETERS(SceneFindings, "leak ping_pong small_copies churn", "level_zero");
const bool backlogs_are_labelled = add_label_rule({"SceneFindings", "", "backlog", "skip_nvidia"});

TEST_P(SceneFindings, TheFaultIsFoundInTheProgram) {
  const Observation seen = play(GetParam());
  EXPECT_THAT(seen.alarms(), ElementsAre(GetParam()));
  EXPECT_THAT(seen.finding(GetParam()).at("site"), HasSubstr("program.cpp:"));
}

TEST_P(SceneFindings, ItsTwinRaisesNoAlarm) {
  const Observation seen = play("no_" + GetParam());
  EXPECT_THAT(seen.alarms(), IsEmpty());
  EXPECT_EQ(seen.commands_left(), 0);
}

INSTANTIATE_TEST_SUITE_P(Scenes, SceneFindings,
                         testing::Values("leak", "backlog", "ping_pong", "small_copies", "churn"),
                         [](const auto& fault) { return fault.param; });

PLIMSOLL_LABEL_CASE(Scenes, AKilledBacklogIsNoLeak, "findings skip_nvidia");
TEST(Scenes, AKilledBacklogIsNoLeak) {
  const Observation seen = observe({scene_program(), "killed_backlog"});
  EXPECT_EQ(seen.status, 128 + SIGKILL);
  EXPECT_THAT(seen.alarms(), ElementsAre("backlog"));
}

PLIMSOLL_LABEL_CASE(Scenes, EventsLeakOnlyIfTheyAreKept, "level_zero");
TEST(Scenes, EventsLeakOnlyIfTheyAreKept) {
  const Observation kept = play("kept_events");
  EXPECT_THAT(kept.alarms(), ElementsAre("leak"));
  EXPECT_THAT(kept.finding("leak").at("site"), HasSubstr("launch"));
  EXPECT_THAT(play("waited_events").alarms(), IsEmpty());
}

PLIMSOLL_LABEL_CASE(Scenes, TheLargestBlockIsTheBudgetUnlessItCanOverflow, "level_zero");
TEST(Scenes, TheLargestBlockIsTheBudgetUnlessItCanOverflow) {
  EXPECT_EQ(play("capacity", {"--budget", "3000000"}).out, "3000000 3000000\n");
  EXPECT_THAT(play("capacity", {"--budget", "3000000", "--overflow", "host"}).out,
              testing::MatchesRegex("3000000 [0-9]{8,}\n"));
}

PLIMSOLL_LABEL_CASE(Scenes, ALimitHoldsSubmissionsBack, "skip_nvidia intel");
TEST(Scenes, ALimitHoldsSubmissionsBack) {
  EXPECT_GT(play("gated_kernels").peak_in_flight(), 250);
  const Observation seen = play("slow_kernels", {"--max-in-flight", "8"});
  EXPECT_EQ(seen.out, "count 300\n");
  EXPECT_LE(seen.peak_in_flight(), 8);
}

PLIMSOLL_LABEL_CASE(Scenes, ALimitIsLiftedForWorkThatWaitsForTheProgram, "skip_nvidia intel");
TEST(Scenes, ALimitIsLiftedForWorkThatWaitsForTheProgram) {
  const Observation seen = play("gated_kernels", {"--max-in-flight", "3"});
  EXPECT_EQ(seen.out, "count 300\n");
  EXPECT_EQ(seen.count_of(Event::Notice::limit_passed), 1);
}

TEST(Scenes, AProgramThatLinksPlimsollIsCountedByItsBlocks) {
  const Observation seen = play("plimsoll", {"--budget", "32MiB"});
  EXPECT_EQ(seen.out, "refused\n4 blocks\n");
  // The library names the device again if it knows more of it than the hooks do.
  EXPECT_THAT(seen.devices(), Each(seen.devices().at(0)));
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(8 * mib, 8 * mib, 8 * mib, 8 * mib));
  EXPECT_EQ(seen.all(Event::Kind::failure).size(), 1);
}

}  // namespace
}  // namespace plimsoll::test

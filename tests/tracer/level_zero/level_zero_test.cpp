#include <plimsoll/memory.hpp>

#include "common/labels.hpp"
#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

void expect_known_amounts(const Observation& seen, const std::string& device) {
  EXPECT_EQ(seen.status, 0) << seen.err;
  EXPECT_THAT(seen.devices(), ElementsAre(device));
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib, 2 * mib, 5 * mib));
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 3);
  using enum Event::Direction;
  EXPECT_THAT(seen.copies(),
              ElementsAre(Pair(to_device, mib), Pair(within_device, mib / 2), Pair(from_device, mib / 4)));
  EXPECT_THAT(seen.labels_of(Event::Kind::submit), ElementsAre("advance", "advance", "advance"));
  EXPECT_EQ(seen.all(Event::Kind::wait).at(0).other, 6);
  EXPECT_EQ(seen.objects_left(), 0);
}

PLIMSOLL_LABEL_SUITE(LevelZero, "lists level_zero");

TEST(LevelZero, KnownAmountsAreCountedOnce) { expect_known_amounts(play("known_amounts"), "level_zero:0"); }

TEST(LevelZero, EveryKindOfMemoryIsTold) {
  const Observation seen = play("every_kind", {"--budget", "8MiB"});
  EXPECT_EQ(seen.out, "70000003");
  const auto blocks = seen.all(Event::Kind::allocate);
  ASSERT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(2 * mib, 16 * mib, 4 * mib));
  EXPECT_EQ(blocks[0].alignment, 128);
  EXPECT_EQ(blocks[0].memory, number_of(MemoryKind::managed));
  EXPECT_EQ(blocks[1].memory, number_of(MemoryKind::pinned));
  EXPECT_EQ(blocks[2].other, number_of(Event::Source::mapped));
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 3);
  EXPECT_THAT(seen.copies(), ElementsAre(Pair(Event::Direction::to_device, 1000)));
}

TEST(LevelZero, AListCountsEachTimeThatItIsExecuted) {
  const Observation seen = play("one_list");
  EXPECT_THAT(seen.labels_of(Event::Kind::submit),
              testing::AllOf(testing::SizeIs(6), Each(HasSubstr("Fill"))));
  EXPECT_EQ(seen.all(Event::Kind::wait).size(), 3);
  EXPECT_EQ(seen.peak_in_flight(), 2);
}

TEST(LevelZero, EventsTellOfProgressOnADeviceThatIsNeverIdle) {
  EXPECT_EQ(play("waited_events").peak_in_flight(), 1);
}

TEST(LevelZero, ALimitHoldsUnlessNothingFinishes) {
  EXPECT_GT(play("gated_kernels").peak_in_flight(), 250);
  EXPECT_LE(play("slow_kernels", {"--max-in-flight", "4"}).peak_in_flight(), 4);
  EXPECT_EQ(play("gated_kernels", {"--max-in-flight", "4"}).count_of(Event::Notice::limit_passed), 1);
}

PLIMSOLL_LABEL_SUITE(LevelZeroLoaders, "loaders");

TEST(LevelZeroLoaders, OtherCardsAndTheLoadersLayersCountAlike) {
  for (const char* card : {"max-tiles", "iris", "arc"}) {
    SCOPED_TRACE(card);
    expect_known_amounts(observe({SIMULATE_INTEL_PATH, card, LEVEL_ZERO_PROGRAM_PATH, "known_amounts"}, {},
                                 {"ZE_ENABLE_TRACING_LAYER=1", "ZE_ENABLE_VALIDATION_LAYER=1"}),
                         "level_zero:0");
  }
}

TEST(LevelZeroLoaders, APluginWithItsOwnLoaderIsLimitedAndStillWorks) {
  const Observation seen =
      observe({SIMULATE_INTEL_PATH, "max", PLUGIN_HOST_PATH, STATIC_LOADER_PATH}, {"--budget", "6MiB"});
  EXPECT_EQ(seen.out, "0 70000003 ") << seen.err;
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib));
  EXPECT_EQ(seen.all(Event::Kind::failure).size(), 1);
}

/// The parameter says which of DPC++'s two adapters for Level Zero is used.
class SyclOnLevelZero : public testing::TestWithParam<int> {
 protected:
  static Words command(const Words& arguments, const std::string& variable = "UNUSED=") {
    Words words{"env",    "SYCL_UR_USE_LEVEL_ZERO_V2=" + std::to_string(GetParam()),
                variable, SIMULATE_INTEL_PATH,
                "max",    scene_program()};
    words.insert(words.end(), arguments.begin(), arguments.end());
    return words;
  }
};

PLIMSOLL_LABEL_SUITE(SyclOnLevelZero, "sycl_on_level_zero");

TEST_P(SyclOnLevelZero, EachBlockIsCountedOnceAndOnlyAsSycls) {
  const Observation seen = observe(command({"script", "+4 +4 +2"}), {"--budget", "6MiB"});
  EXPECT_EQ(seen.out, "granted refused granted ") << seen.err;
  EXPECT_THAT(seen.devices(), ElementsAre("sycl:0"));
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib, 2 * mib));
  EXPECT_EQ(seen.copies().size(), 2);
}

TEST_P(SyclOnLevelZero, BothApisShareTheCardsBudget) {
  const Observation seen = observe(command({"both_apis"}), {"--budget", "6MiB"});
  EXPECT_EQ(seen.out, "refused granted refused ") << seen.err;
  EXPECT_THAT(seen.devices(), ElementsAre("sycl:0", "level_zero:0"));
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(4 * mib, 4 * mib));
}

TEST_P(SyclOnLevelZero, WithoutXptiTheBudgetHoldsBelowSycl) {
  const Observation seen =
      observe(command({"script", "+40 +40"}, "XPTI_TRACE_ENABLE=0"), {"--budget", "64MiB"});
  EXPECT_EQ(seen.out, "granted refused ") << seen.err;
  EXPECT_THAT(seen.devices(), ElementsAre("level_zero:0"));
}

TEST_P(SyclOnLevelZero, TracingHardlyAddsToTheMemoryOfABacklog) {
  for (const char* scene : {"busy_in_order", "busy_out_of_order"}) {
    SCOPED_TRACE(scene);
    const Observation seen = observe(command({scene}));
    // An event for each of its commands would take 12 MiB.
    EXPECT_LT(std::stoul(seen.out), std::stoul(run_program(command({scene})).out) + (2 * mib));
    EXPECT_EQ(seen.peak_in_flight(), 8000);
    EXPECT_EQ(seen.commands_left(), 0);
  }
}

TEST_P(SyclOnLevelZero, TheEventsOfBarriersStayValid) {
  const Observation seen = observe(command({"kept_barriers"}));
  EXPECT_EQ(seen.status, 0) << seen.err;
  // Those for the 50 barriers that follow a command are among them.
  EXPECT_GE(seen.all(Event::Kind::wait).size(), 150);
  EXPECT_EQ(seen.commands_left(), 0);
  EXPECT_EQ(seen.objects_left(), 0);
}

TEST_P(SyclOnLevelZero, AGraphThatTheDriverRecordsIsOneCommand) {
  if (GetParam() == 0) GTEST_SKIP() << "only the second adapter can record";
  const Observation seen = observe(command({"native_graph"}, "OverrideRecordReplayGraphCapability=1"));
  ASSERT_EQ(seen.status, 0) << seen.err;
  if (seen.out.empty()) GTEST_SKIP() << "this release cannot record";
  EXPECT_THAT(seen.labels_of(Event::Kind::submit), ElementsAre("urEnqueueGraphExp"));
}

INSTANTIATE_TEST_SUITE_P(Adapters, SyclOnLevelZero, testing::Values(0, 1));

}  // namespace
}  // namespace plimsoll::test

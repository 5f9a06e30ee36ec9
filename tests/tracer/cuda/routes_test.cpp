#include "common/labels.hpp"
#include "tracer/cuda/cuda_runs.hpp"

namespace plimsoll::test {
namespace {

TEST(Cuda, EveryRouteToTheDriverGivesTheSameTotals) {
  expect_totals(run_well({linked_program, "linked", "totals"}), "cuda:0");
  for (const char* route : {"plugin", "dlsym", "proc_address", "proc_address_v2"}) {
    SCOPED_TRACE(route);
    expect_totals(run_well({cuda_program, route, "totals"}), "cuda:0");
  }
}

TEST(Cuda, EventsHaveTheProgramsCallSiteAndTheDriversVersion) {
  const TracedRun run = run_scenario("totals");
  for (const Event::Kind kind : {Event::Kind::submit, Event::Kind::copy, Event::Kind::wait}) {
    ASSERT_FALSE(run.all(kind).empty());
    const auto stack = run.stack_of(run.all(kind).front());
    ASSERT_FALSE(stack.empty());
    EXPECT_THAT(stack.front().module, testing::EndsWith("run_cuda_program"));
  }
  EXPECT_THAT(run.all(Event::Kind::fact),
              Contains(testing::Field(&Event::text, testing::StartsWith("CUDA driver\t1"))));
}

TEST(Cuda, PlimsollsOwnEventsAndStreamsAreNotTheProgramsObjects) {
  const TracedRun run = run_well({PROGRAMS "/run_cuda_linking"});
  EXPECT_THAT(copies_in(run), Contains(Pair(Event::Direction::to_device, 4000)));
  EXPECT_THAT(run.all(Event::Kind::create), IsEmpty());
}

PLIMSOLL_LABEL_SUITE(CudaStandIn, "stand_in");
PLIMSOLL_LABEL_SUITE(HipStandIn, "stand_in");
PLIMSOLL_LABEL_SUITE(CudaHardware, "gpu");

TEST(CudaStandIn, AFormThatNoHookKnowsIsLeftAlone) {
  EXPECT_THAT(commands_and_waited(run_scenario("future")), ElementsAre(Pair(1, 0)));
}

TEST(CudaStandIn, LookUpsAnswerAsWithoutTracing) {
#ifdef SANITIZED_LOOKUPS
  const Words programs{PROGRAMS "/run_cuda_lookups", SANITIZED_LOOKUPS};
#else
  const Words programs{PROGRAMS "/run_cuda_lookups"};
#endif
  for (const std::string& program : programs) {
    const Finished plain = run_program({program});
    const TracedRun traced = run_traced({program});
    EXPECT_THAT(plain.out, HasSubstr("default cuMemAlloc_v2: missing, undefined symbol: cuMemAlloc_v2\n"));
    EXPECT_THAT(plain.out, HasSubstr("plug-in's default cuMemAlloc_v2: found, no error\n"));
    EXPECT_EQ(traced.out, plain.out);
    EXPECT_EQ(traced.err, "");
    EXPECT_EQ(traced.status, 3);
  }
}

TEST(CudaStandIn, AnotherInterposerSeesWhatItWouldHaveSeen) {
  const Words preload{"LD_PRELOAD=" PROGRAMS "/librun_cuda_forwarder.so",
                      "ASAN_OPTIONS=verify_asan_link_order=0"};
  for (const Words& command :
       {Words{linked_program, "linked", "totals"}, Words{cuda_program, "dlsym", "totals"}}) {
    const TracedRun run = run_well(command, {}, preload);
    expect_totals(run, "cuda:0");
    EXPECT_EQ(run.out, run_program(command, preload).out);
    EXPECT_EQ(run.out.starts_with("start\nallocate\nallocate\nfree\nallocate\nfree\nfree\n"),
              command[1] == "linked");
  }
}

#ifdef RUNTIME_PROGRAM
TEST(CudaHardware, TheStaticRuntimeGivesTheSameTotals) {
  expect_totals(run_well({RUNTIME_PROGRAM, "totals"}), "cuda:0");
}

TEST(CudaHardware, TheRuntimesResetEndsItsStreams) {
  const TracedRun run = run_well({RUNTIME_PROGRAM, "reset"});
  EXPECT_THAT(commands_and_waited(run), ElementsAre(Pair(300, 300), Pair(310, 310)));
  EXPECT_EQ(count_of(run, Event::Kind::destroy, number_of(Event::Object::stream)), 2);
}

TEST(CudaHardware, AKernelThatSpinsOnTheHostsFlagPassesTheLimit) {
  const TracedRun run = run_well({RUNTIME_PROGRAM, "spinning"}, {"--max-in-flight", "8"});
  EXPECT_EQ(count_of(run, Event::Kind::notice, number_of(Event::Notice::limit_passed)), 1);
}
#else
TEST(CudaHardware, TheStaticRuntimeGivesTheSameTotals) { GTEST_SKIP() << "the build has no nvcc"; }
#endif

}  // namespace
}  // namespace plimsoll::test

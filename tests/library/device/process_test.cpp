#include "common/process.hpp"

#include "command/replay/workload.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool has_address_sanitizer = true;
#else
constexpr bool has_address_sanitizer = false;
#endif

const std::string with_stand_in = "LD_LIBRARY_PATH=" STAND_IN_DIRECTORY;
const std::string on_host = "PLIMSOLL_DEVICE=host";

Finished run(const std::string& program, const std::vector<std::string>& environment) {
  return run_program({TEST_PROGRAM_PATH, program}, environment);
}

MATCHER(IsSilentSuccess, "") {
  *result_listener << "status " << arg.status << ": " << arg.err;
  return arg.status == 0 && arg.err.empty();
}

class Processes : public Rig {
 protected:
  static std::string device() { return GetParam() == "host" ? on_host : "PLIMSOLL_DEVICE=cuda:0"; }
};

TEST_P(Processes, LeaveSilentlyWithBlocksInGlobals) {
  for (const char* debug : {"PLIMSOLL_DEBUG=0", "PLIMSOLL_DEBUG=1"}) {
    EXPECT_THAT(run("return", {device(), debug}), IsSilentSuccess());
    EXPECT_THAT(run("exit", {device(), debug}), IsSilentSuccess());
  }
}

TEST_P(Processes, AForkedChildIsRefusedAndHarmless) {
  EXPECT_THAT(run("fork", {device()}), IsSilentSuccess());
}

TEST_P(Processes, DebugModeListsOnlyRealLeaksAtExit) {
  const Finished finished = run("leak", {device(), "PLIMSOLL_DEBUG=on"});
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.err, testing::AllOf(HasSubstr("never freed: 3 KiB in 1 block\n"),
                                           HasSubstr("\"forgotten\""), HasSubstr("test_program.cpp:")));
}

TEST_P(Processes, ShareABlockFromAFragmentedHeap) {
  if (gpu_ != nullptr) GTEST_SKIP() << "a stand-in's memory does not reach other processes";
  EXPECT_THAT(run("export", {device()}), IsSilentSuccess());
}

PLIMSOLL_RUN_ON(Processes, std::vector<std::string>{"host", "cuda"});

TEST(StandInProcess, LeavesSilentlyAfterADeviceReset) {
  EXPECT_THAT(run("reset", {with_stand_in}), IsSilentSuccess());
  EXPECT_THAT(run("reset", {with_stand_in, "PLIMSOLL_DEBUG=1"}), IsSilentSuccess());
}

TEST(StandInProcess, ASecondDeviceLeavesTheFirstAlone) {
  EXPECT_THAT(run("second_device", {with_stand_in, "PLIMSOLL_DRIVERS=cuda"}), IsSilentSuccess());
}

TEST(StandInProcess, TheEnvironmentSelectsAndConfiguresTheDevice) {
  const auto opened = [](std::vector<std::string> environment) {
    environment.push_back(with_stand_in);
    const Finished finished = run("print_device", environment);
    return finished.out + finished.err;
  };
  EXPECT_EQ(opened({}), "cuda:0 17179869184 1\n");
  EXPECT_EQ(opened({"OMPI_COMM_WORLD_LOCAL_RANK=3", "PLIMSOLL_BUDGET=25%"}), "cuda:1 4294967296 1\n");
  EXPECT_EQ(opened({"PLIMSOLL_DEVICE=stand-in b", "PLIMSOLL_MAP_PAGES=No"}), "cuda:1 17179869184 0\n");
  EXPECT_EQ(opened({"PLIMSOLL_DEVICE=NVIDIA", "PLIMSOLL_BUDGET=free"}), "cuda:0 17179869184 1\n");
  EXPECT_EQ(opened({"PLIMSOLL_DEVICE= Host:3", "PLIMSOLL_BUDGET=1 kB"}), "host:3 1000 1\n");
  EXPECT_THAT(opened({"PLIMSOLL_DEVICE=cuda:2"}), HasSubstr("no device \"cuda:2\"; cuda:0 is Stand-in A"));
  EXPECT_THAT(opened({"PLIMSOLL_BUDGET=lots"}), HasSubstr("PLIMSOLL_BUDGET: \"lots\" is not a size"));
  EXPECT_THAT(opened({"PLIMSOLL_DEBUG=maybe"}), HasSubstr("PLIMSOLL_DEBUG"));
  EXPECT_THAT(opened({"PLIMSOLL_TRACE=/no/such/folder"}),
              HasSubstr("cannot write the trace /no/such/folder"));
}

TEST(StandInProcess, AutoFailsWithTheCauseWhereTheDriverIsBroken) {
  const auto opened = [](std::vector<std::string> environment) {
    environment.insert(environment.begin(), {with_stand_in, "PLIMSOLL_DRIVERS=cuda"});
    const Finished finished = run("print_device", environment);
    return finished.out + finished.err;
  };
  const std::string mismatch = "STAND_IN_INIT_RESULT=803";
  EXPECT_THAT(opened({mismatch}), HasSubstr("does not work: cuInit failed with CUDA error 803"));
  const Scratch folder;
  std::ignore = folder.write("libcuda.so.1", "damaged");
  EXPECT_THAT(opened({"LD_LIBRARY_PATH=" + folder.path("")}),
              HasSubstr("does not work: libcuda.so.1 does not load"));
  for (const char* excuse : {"STAND_IN_INIT_RESULT=100", "STAND_IN_INIT_RESULT=34", "PLIMSOLL_DEVICE=host",
                             "PLIMSOLL_DRIVERS=host"})
    EXPECT_THAT(opened({mismatch, excuse}), testing::StartsWith("host:0"));
}

TEST(Recording, OfTwoThreadsReplaysAndSurvivesKill9) {
  for (const bool is_killed : {false, true}) {
    const Scratch scratch;
    const std::string path = scratch.path("run.trace");
    EXPECT_EQ(
        run(is_killed ? "record_and_die" : "record_threads", {on_host, "PLIMSOLL_TRACE=" + path}).status,
        is_killed ? 137 : 0);
    const detail::Workload workload = detail::load_workload(path);
    EXPECT_EQ(workload.event_count, 100'000U);
    EXPECT_EQ(detail::label_text(workload.steps.at(0).label), "shared");
    EXPECT_EQ(workload.warnings.size(), is_killed ? 1U : 0U);
    EXPECT_LT(read_file(path).size(), is_killed ? 3_MiB : 20 * workload.event_count);
  }
}

TEST(Recording, CountsAReservationAndNotTheBlocksInside) {
  const Scratch scratch;
  EXPECT_THAT(run("record", {on_host, "PLIMSOLL_TRACE=" + scratch.path("run.trace")}), IsSilentSuccess());
  EXPECT_EQ(detail::load_workload(scratch.path("run.trace")).peak_live_bytes, 7_MiB);
}

TEST(Recording, ThatRunsOutOfRoomStopsWithAWarningAndTheProgramGoesOn) {
  const Scratch scratch;
  const std::string path = scratch.path("run.trace");
  const Finished finished = run_program({"prlimit", "--fsize=1100000", TEST_PROGRAM_PATH, "record_threads"},
                                        {on_host, "PLIMSOLL_MAP_PAGES=0", "PLIMSOLL_TRACE=" + path});
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.err, HasSubstr("the recording stops"));
  EXPECT_GT(detail::load_workload(path).event_count, 10'000U);
}

TEST(DebugProcess, StrayHostWritesAreCaught) {
  EXPECT_THAT(run("write_inside", {}), IsSilentSuccess());
  EXPECT_THAT(run("write_past_end", {}).err,
              HasSubstr(has_address_sanitizer ? "use-after-poison" : "overrun"));
  if (has_address_sanitizer) {
    EXPECT_THAT(run("write_after_free", {}).err, HasSubstr("use-after-poison"));
  }
}

}  // namespace
}  // namespace plimsoll::test

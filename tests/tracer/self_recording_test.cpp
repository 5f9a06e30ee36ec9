#include "command/replay/workload.hpp"
#include "tracer/programs.hpp"

namespace plimsoll::test {
namespace {

constexpr const char* self_recording = PROGRAMS "/run_self_recording";

TEST(OwnTrace, GoesOnAfterExecAndIsReplacedByTheNextRun) {
  const Scratch folder;
  const std::string path = folder.path("own.trace");
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(run_program({self_recording, "before_exec"}, {"PLIMSOLL_TRACE=" + path}).status, 0);
    const detail::Workload workload = detail::load_workload(path);
    EXPECT_THAT(workload.warnings, testing::IsEmpty());
    EXPECT_EQ(workload.event_count, 9U) << "the block that exec ended is freed, and the last one is not";
    EXPECT_EQ(workload.peak_live_bytes, 2000U);
    EXPECT_EQ(detail::label_text(workload.steps.front().label), "before");
    EXPECT_EQ(detail::label_text(workload.steps.back().label), "after");
  }
}

TEST(OwnTrace, LeavesAReusedDescriptorAloneAndGoesOn) {
  const Scratch folder;
  const std::string own = folder.write("own", "the program's");
  const Finished run =
      run_program({"env", "-C", folder.path(""), self_recording, "reuse", own}, {"PLIMSOLL_TRACE=own.trace"});
  EXPECT_EQ(run.status, 0) << run.err;
  EXPECT_EQ(read_file(own), "the program's");
  EXPECT_EQ(detail::load_workload(folder.path("own.trace")).event_count, 100'000U);
  EXPECT_GT(read_file(folder.path("own.trace")).size(), std::size_t{1} << 20U) << "the file had to grow";
}

TEST(RunNotices, AreNotPrintedIntoAFileThatTookTheNumberOfStandardError) {
  const Scratch folder;
  const std::string own = folder.write("own", "the program's");
  const TracedRun run = run_traced({self_recording, "reuse_errors", own}, {"--budget", "1GiB"});
  EXPECT_EQ(run.all(detail::Event::Kind::notice).size(), 1U);
  EXPECT_EQ(read_file(own), "the program's");
}

}  // namespace
}  // namespace plimsoll::test

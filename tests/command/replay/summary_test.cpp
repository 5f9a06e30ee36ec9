#include <gmock/gmock.h>

#include "command/render/render.hpp"
#include "command/report/trace_analysis.hpp"

namespace plimsoll::detail::report {
namespace {

Report report_to_summarise() {
  Report made;
  made.totals = {.allocations = 3, .peak_live_bytes = 5 << 20};
  made.least_budget_bytes = 6 << 20;
  made.traces.push_back({.path = "run.trace", .exit_status = 0, .ending = "exited with status 0"});
  made.processes = {{.name = "rank 0"}, {.name = "rank 1"}};
  return made;
}

TEST(RunSummary, IsThreeLinesForAHealthyRun) {
  Report made = report_to_summarise();
  made.findings.push_back({.kind = Finding::Kind::vendor_memory, .is_alarm = false});
  EXPECT_EQ(render_summary(made),
            "plimsoll: peak 5 MiB of device memory; least budget: --budget 6MiB\n"
            "plimsoll: no problem found in 3 allocations and 0 commands\n"
            "plimsoll: for the whole report: plimsoll report run.trace --html report.html\n");
  made.processes[1].notices = {"some calls are hidden"};
  EXPECT_THAT(render_summary(made),
              testing::HasSubstr("commands\nplimsoll: but note: some calls are hidden\n"));
}

TEST(RunSummary, SaysOnceWhatWentUnseenOrUncovered) {
  Report made = report_to_summarise();
  made.traces[0].facts = {{"budget", "1MiB"}};
  made.processes[0].facts = {{"library", "/opt/libmkl_sycl_dft.so.5"}, {"sycl:0 type", "CPU"}};
  made.processes[1].facts = made.processes[0].facts;
  made.processes[1].devices = {{.name = "sycl:0", .budget_bytes = 1 << 20, .peak_pinned_bytes = 2 << 20}};
  note_coverage(made);
  EXPECT_THAT(made.unseen, testing::ElementsAre(testing::HasSubstr("oneMKL")));
  EXPECT_THAT(render_summary(made),
              testing::HasSubstr("0 commands, but some work went unseen\nplimsoll: unseen: oneMKL"));
  EXPECT_THAT(made.warnings, testing::ElementsAre(testing::HasSubstr("does not cover the 2 MiB")));
}

TEST(RunSummary, TellsAnAlarmOnceWithEvidenceAndRemedy) {
  Report made = report_to_summarise();
  made.traces[0] = {.path = "it's here", .signal = 6, .ending = "was killed by signal 6"};
  for (const std::size_t process : {0U, 1U}) {
    made.findings.push_back({.bytes = 1024,
                             .site = "f\x1b[2J",
                             .evidence = "It grew.",
                             .remedy = "Free it.",
                             .process = process});
  }
  EXPECT_EQ(render_summary(made),
            "plimsoll: the command was killed by signal 6\n"
            "plimsoll: peak 5 MiB of device memory; least budget: --budget 6MiB\n"
            "plimsoll: leak: 1 KiB at f\\x1b[2J [rank 0, and in 1 more place]\n"
            "    It grew.\n"
            "    Remedy: Free it.\n"
            "plimsoll: for the whole report: plimsoll report 'it'\\''s here' --html report.html\n");
}

TEST(RunSummary, GivesNoFigureAndNoAllClearIfNothingWasSeen) {
  Report made = report_to_summarise();
  made.totals = {};
  made.findings.push_back({.kind = Finding::Kind::nothing_seen, .is_alarm = false, .evidence = "No call."});
  EXPECT_THAT(render_summary(made),
              testing::StartsWith("plimsoll: nothing seen\n    No call.\nplimsoll: for"));
}

}  // namespace
}  // namespace plimsoll::detail::report

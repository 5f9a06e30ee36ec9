#include <nlohmann/json.hpp>

#include "common/process.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

class PlanCommand : public testing::Test {
 protected:
  static Finished plan(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {COMMAND_PATH, "plan"});
    return run_program(arguments);
  }

  Scratch scratch_;
  std::string problem_ = scratch_.write("p.csv",
                                        "id;offset;lower;upper;size;note\n"
                                        "<a&>,\"x\";;0;2;4;\nb;4;1;3;2;kept\nc;;2;4;3;\n");
  std::string output_ = scratch_.write("out.csv", "old");
};

TEST_F(PlanCommand, WritesTheTableWithOffsetsAndAPicture) {
  const Finished finished = plan({problem_, "--json", "--output", output_, "--svg", scratch_.path("p.svg")});
  EXPECT_EQ(finished.status, 0);
  const auto report = nlohmann::json::parse(finished.out);
  EXPECT_EQ(report["fits"], true);
  EXPECT_EQ(report["peak_bytes"], 6);
  EXPECT_EQ(report["lower_bound_bytes"], 6);
  EXPECT_EQ(report["optimal"], true);
  const std::string written = read_file(output_);
  EXPECT_EQ(written,
            "id,lower,upper,size,note,offset\n\"<a&>,\"\"x\"\"\",0,2,4,,0\nb,1,3,2,kept,4\nc,2,4,3,,0\n");
  EXPECT_THAT(read_file(scratch_.path("p.svg")), HasSubstr("&lt;a&amp;&gt;"));
  EXPECT_EQ(plan({output_, "--output", output_}).status, 0);
  EXPECT_EQ(read_file(output_), written);
}

TEST_F(PlanCommand, TellsCannotFitFromUndecided) {
  const Finished refused = plan({problem_, "--capacity", "5", "--output", output_});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.out, testing::AllOf(HasSubstr("at moment 1"), HasSubstr("\"b\", pinned at 4")));
  EXPECT_EQ(read_file(output_), "old");

  const Finished undecided = plan({problem_, "--capacity", "6", "--time-limit", "0", "--json"});
  EXPECT_EQ(undecided.status, 4);
  EXPECT_TRUE(nlohmann::json::parse(undecided.out)["fits"].is_null());
}

TEST_F(PlanCommand, RefusesBadArguments) {
  for (const auto& [option, value] : {std::pair<std::string, std::string>{"--time-limit", "-1"},
                                      {"--time-limit", "nan"},
                                      {"--capacity", "80%"},
                                      {"--svg", problem_},
                                      {"--output", scratch_.path("absent/out.csv")}}) {
    const Finished finished = plan({problem_, option, value});
    EXPECT_EQ(finished.status, 2) << option;
    EXPECT_THAT(finished.err, HasSubstr(value));
  }
}

TEST_F(PlanCommand, ComparesATraceWithTheHeap) {
  const std::string trace =
      scratch_.write("t.gz", "Action,Pointer,Size\nallocate,a,1000\nallocate,b,3000000\n");
  const auto report = nlohmann::json::parse(plan({trace, "--compare", "--json"}).out);
  EXPECT_EQ(report["peak_live_bytes"], 3'001'000);
  EXPECT_EQ(report["peak_bytes"], 3'001'088);
  EXPECT_GT(report["peak_held_bytes"], report["peak_bytes"]);
  EXPECT_EQ(plan({trace, "--output", trace}).status, 2);
}

TEST_F(PlanCommand, KeepsItsBestPlanOnCtrlC) {
  std::string table = "id,lower,upper,size,alignment\n";
  for (int id = 0; id < 2000; ++id) {
    for (const int cell : {id, id, id + 1 + (id * id % 97), 1 + (id * 7919 % 1009)}) {
      table += std::to_string(cell) + ",";
    }
    table += std::to_string(1 + (id % 7)) + "\n";
  }
  // The signal is sent once the command runs and catches it. A shell catches it too, and env drops its
  // handler.
  const char* script =
      R"sh((until [ /proc/$$/exe -ef "$0" ] && grep -qs '^SigCgt:.*[2367abef]$' /proc/$$/status
                             do [ -d /proc/$$ ] || exit; sleep 0.02; done; kill -INT $$) & exec env "$0" "$@")sh";
  const Finished finished =
      run_program({"sh", "-c", script, COMMAND_PATH, "plan", scratch_.write("hard.csv", table),
                   "--time-limit", "100", "--output", output_, "--json"});
  ASSERT_EQ(finished.status, 0);
  const auto report = nlohmann::json::parse(finished.out);
  EXPECT_EQ(report["interrupted"], true);
  EXPECT_EQ(nlohmann::json::parse(plan({output_, "--json"}).out)["peak_bytes"], report["peak_bytes"]);
}

}  // namespace
}  // namespace plimsoll::test

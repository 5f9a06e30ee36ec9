#include <nlohmann/json.hpp>

#include "common/process.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

using Json = nlohmann::json;

Finished plimsoll(std::vector<std::string> arguments,
                  const std::vector<std::string>& environment = {"PLIMSOLL_DEVICE=host"}) {
  arguments.insert(arguments.begin(), COMMAND_PATH);
  return run_program(arguments, environment);
}

TEST(Help, AsAWordIsTheSameAsTheFlag) {
  const Finished finished = plimsoll({"help"});
  EXPECT_EQ(finished.status, 0);
  EXPECT_EQ(finished.out, plimsoll({"--help"}).out);
}

class Replay : public testing::Test {
 protected:
  Scratch scratch_;
  /// Its last block fits 12 MiB only if pages move.
  std::string trace_ = scratch_.write("a trace.csv.gz",
                                      "Action,Pointer,Size\n"
                                      "allocate,a,4194304\nallocate,b,4194304\nallocate,c,4194304\n"
                                      "free,a,4194304\nfree,c,4194304\nallocate,d,8388608\n");
};

TEST_F(Replay, ReportsWhatFits) {
  const Finished finished = plimsoll({"replay", trace_, "--budget", "12m", "--verify", "--json"});
  EXPECT_EQ(finished.status, 0);
  EXPECT_EQ(finished.err, "");
  const Json report = Json::parse(finished.out);
  EXPECT_EQ(report["fits"], true);
  EXPECT_EQ(report["events"], 6);
  EXPECT_EQ(report["peak_live_bytes"], 12_MiB);
  EXPECT_EQ(report["peak_held_bytes"], 12_MiB);
  EXPECT_EQ(report["pages_moved"], 4);
  EXPECT_FALSE(report.contains("least_budget_bytes"));
  EXPECT_THAT(plimsoll({"replay", trace_}).out, testing::AllOf(HasSubstr("12 MiB"), HasSubstr("fits")));
}

TEST_F(Replay, FindsTheLeastBudgetAlsoWhenTheGivenOneIsTooSmall) {
  const Finished alone = plimsoll({"replay", trace_, "--least", "--json"});
  EXPECT_EQ(alone.status, 0);
  EXPECT_EQ(Json::parse(alone.out)["least_budget_bytes"], 12_MiB);

  const Finished both =
      plimsoll({"replay", trace_, "--least", "--json", "--device", "host"}, {"PLIMSOLL_BUDGET=11MiB"});
  EXPECT_EQ(both.status, 1);
  const Json report = Json::parse(both.out);
  EXPECT_EQ(report["fits"], false);
  EXPECT_EQ(report["least_budget_bytes"], 12_MiB);
  EXPECT_THAT(report["failure"].get<std::string>(), HasSubstr("a budget of 12 MiB"));
}

TEST_F(Replay, SaysThatAnAbsurdRequestDoesNotFit) {
  const std::string huge =
      scratch_.write("huge.csv", "Action,Pointer,Size\nallocate,a,18446744073709551615\nallocate,b,9\n");
  const Finished finished = plimsoll({"replay", huge, "--least", "--json"});
  EXPECT_EQ(finished.status, 1);
  EXPECT_EQ(Json::parse(finished.out)["least_budget_bytes"], nullptr);
}

TEST_F(Replay, RecordsAndReadsItsOwnFormat) {
  const std::string recorded = scratch_.path("run.trace");
  const std::vector<std::string> recording{"PLIMSOLL_DEVICE=host", "PLIMSOLL_TRACE=" + recorded};
  ASSERT_EQ(plimsoll({"replay", trace_}, recording).status, 0);
  EXPECT_EQ(plimsoll({"replay", recorded}, recording).status, 2) << "it would overwrite its input";
  EXPECT_EQ(Json::parse(plimsoll({"replay", recorded, "--json"}).out)["events"], 6);
  EXPECT_EQ(plimsoll({"replay", recorded, "--recorded-device", "host:0"}).status, 0);
  EXPECT_EQ(plimsoll({"replay", recorded, "--recorded-device", "cuda:0"}).status, 2);

  const std::string whole = read_file(recorded);
  const Finished cut =
      plimsoll({"replay", scratch_.write("cut", whole.substr(0, whole.size() - 20)), "--json"});
  EXPECT_EQ(cut.status, 0);
  EXPECT_THAT(cut.err, HasSubstr("cut off"));
  EXPECT_EQ(Json::parse(cut.out)["events"], 5);
}

TEST_F(Replay, RefusesBadUsageAndInputWithStatus2) {
  for (const auto& [arguments, cause] : std::map<std::vector<std::string>, std::string>{
           {{}, "Usage"},
           {{"reply"}, "reply"},
           {{"replay"}, "required"},
           {{"replay", trace_, "--fast"}, "--fast"},
           {{"replay", trace_, "--budget", "1,5g"}, "is not a size"},
           {{"replay", trace_, "--device", "tpu"}, "no device"},
           {{"replay", scratch_.path("absent")}, "No such file"},
           {{"replay", scratch_.path("")}, "Is a directory"},
           {{"replay", scratch_.write("bad.csv", "Action,Pointer,Size\nfree,a,1\n"), "--json"},
            "bad.csv:2"}}) {
    const Finished finished = plimsoll(arguments);
    EXPECT_EQ(finished.status, 2) << cause;
    EXPECT_EQ(finished.out, "");
    EXPECT_THAT(finished.err, HasSubstr(cause));
  }
}

TEST(Devices, AreListedAndChecked) {
  const Finished finished = plimsoll({"devices", "--check", "--json"},
                                     {"LD_LIBRARY_PATH=" STAND_IN_DIRECTORY, "PLIMSOLL_DRIVERS=cuda"});
  EXPECT_EQ(finished.status, 0) << finished.out;
  const Json devices = Json::parse(finished.out)["devices"];
  ASSERT_EQ(devices.size(), 3U);
  EXPECT_EQ(devices[1]["name"], "cuda:1");
  EXPECT_EQ(devices[1]["total_bytes"], 16_GiB);
  EXPECT_EQ(devices[2]["name"], "host:0");
  EXPECT_EQ(devices[2]["maps_pages"], true);
  for (const Json& check : devices[0]["checks"]) EXPECT_EQ(check["result"], "passed") << check;
}

TEST(Devices, ABrokenDriverCostsOnlyItsOwn) {
  const Scratch scratch;
  std::ignore = scratch.write("libcuda.so.1", "not a library");
  const Finished finished = plimsoll({"devices"}, {"LD_LIBRARY_PATH=" + scratch.path("")});
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.out,
              testing::AllOf(HasSubstr("host:0"), testing::ContainsRegex("cuda +unavailable: .*libcuda")));
}

}  // namespace
}  // namespace plimsoll::test

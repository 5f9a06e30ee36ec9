#include <nlohmann/json.hpp>

#include "common/labels.hpp"
#include "tracer/cuda/cuda_runs.hpp"

namespace plimsoll::test {
namespace {

struct Found {
  std::string kind;
  std::uint64_t bytes = 0;
  std::string site;
};

std::ostream& operator<<(std::ostream& out, const Found& found) {
  return out << found.kind << " of " << found.bytes << " bytes at " << found.site;
}

std::vector<Found> findings_of(const Words& scenario, const Words& environment = {},
                               const Words& options = {}) {
  const Scratch scratch;
  Words command{plimsoll_path(), "run", "--quiet", "--output", scratch.path("trace")};
  command.insert(command.end(), options.begin(), options.end());
  command.insert(command.end(), {"--", cuda_program, "proc_address_v2"});
  command.insert(command.end(), scenario.begin(), scenario.end());
  const Finished run = run_program(command, environment);
  EXPECT_EQ(run.status, 0) << run.err;
  const Finished report = run_program({plimsoll_path(), "report", "--json", scratch.path("trace")});
  EXPECT_EQ(report.status, 0) << report.err;
  const auto answer = nlohmann::json::parse(report.out);
  std::vector<Found> found;
  for (const auto& each : answer.at("findings"))
    found.push_back({each.at("kind"), each.at("bytes"), each.at("site").dump()});
  return found;
}

auto is_only(const std::string& kind, const std::string& site, std::uint64_t least_bytes = 0) {
  return ElementsAre(testing::FieldsAre(kind, testing::Ge(least_bytes), HasSubstr(site)));
}

void expect_only_in_faulty(const std::string& scenario, const std::string& kind,
                           std::uint64_t least_bytes = 0) {
  EXPECT_THAT(findings_of({scenario}), is_only(kind, scenario, least_bytes));
  EXPECT_THAT(findings_of({scenario, "healthy"}), IsEmpty());
}

TEST(CudaFindings, LeakOfBlocks) { expect_only_in_faulty("leak_blocks", "leak", 120 * mebibyte); }
TEST(CudaFindings, LeakOfEvents) { expect_only_in_faulty("leak_events", "leak"); }
TEST(CudaFindings, PingPong) { expect_only_in_faulty("ping_pong", "ping_pong", 100 * mebibyte); }
TEST(CudaFindings, SmallCopies) { expect_only_in_faulty("small_copies", "small_copies", mebibyte / 2); }
TEST(CudaFindings, Churn) { expect_only_in_faulty("churn", "churn"); }

TEST(CudaFindings, ALoadedDriverWithoutACallIsNotCalledHealthy) {
  EXPECT_THAT(findings_of({"load_only"}), is_only("nothing_seen", ""));
}

PLIMSOLL_LABEL_SUITE(CudaStandInFindings, "stand_in");

TEST(CudaStandInFindings, Backlog) {
  const Words holding{"STAND_IN_HELD_BY_LAUNCH=262144"};
  EXPECT_THAT(findings_of({"queue_up"}, holding), is_only("backlog", "queue_up", 100 * mebibyte));
  EXPECT_THAT(findings_of({"queue_up", "healthy"}, holding), IsEmpty());
}

TEST(CudaStandInFindings, GrowthInALoopThatWaitsIsTheDriversAndNoBacklog) {
  for (const char* loss : {"STAND_IN_LOST_BY_LAUNCH=262144", "STAND_IN_LOST_ON_DEVICE_BY_LAUNCH=2097152"}) {
    EXPECT_THAT(findings_of({"queue_up", "healthy"}, {loss}), is_only("driver_growth", "", 100 * mebibyte))
        << loss;
  }
  EXPECT_THAT(findings_of({"queue_up", "healthy"}), IsEmpty());
}

}  // namespace
}  // namespace plimsoll::test

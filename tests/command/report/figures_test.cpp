#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "command/render/wording.hpp"
#include "command/replay/replay.hpp"
#include "command/report/budget_trials.hpp"
#include "command/report/script.hpp"
#include "common/labels.hpp"
#include "common/process.hpp"
#include "library/driver/catalog.hpp"

namespace plimsoll::test {
namespace {

using testing::HasSubstr;

/// Blocks of all sizes that live for random times, from eight places.
Script random_program(unsigned seed, std::map<std::string, std::uint64_t>& held_at_peak) {
  std::mt19937_64 random{seed};
  Script script;
  struct Live {
    std::uint64_t address;
    std::uint64_t bytes;
    std::string site;
  };
  std::vector<Live> live;
  std::map<std::string, std::uint64_t> held;
  std::uint64_t total = 0;
  std::uint64_t peak = 0;
  const std::uint64_t most_blocks = 4U << (seed % 6);
  for (int step = 0; step < 1500; ++step) {
    if (random() % (2 * most_blocks) < live.size()) {
      std::swap(live[random() % live.size()], live.back());
      script.free(live.back().address);
      held[live.back().site] -= live.back().bytes;
      total -= live.back().bytes;
      live.pop_back();
      continue;
    }
    const std::string site = "place" + std::to_string(random() % 8);
    const std::uint64_t most_bytes = mib << (random() % (1 + (seed % 7)));
    const std::uint64_t bytes = 1 + (random() % most_bytes);
    live.push_back({script.allocate(script.at(site), bytes), bytes, site + " (main.cpp:10)"});
    held[live.back().site] += bytes;
    total += bytes;
    if (total > peak) held_at_peak = held;
    peak = std::max(peak, total);
  }
  std::erase_if(held_at_peak, [](const auto& each) { return each.second == 0; });
  return script;
}

void expect_not_to_run_in_three_per_cent_less(const std::string& path, const report::Report& report) {
  const std::size_t bytes = report.least_budget_bytes * 100 / 103;
  if (bytes < report.totals.peak_live_bytes) return;
  EXPECT_FALSE(replay(detail::load_workload(path), detail::open_driver("host:0", true),
                      {.device = {.budget_bytes = bytes}})
                   .fits());
}

void expect_to_run_in_its_least_budget(const std::string& path, const report::Report& report) {
  const detail::Workload workload = detail::load_workload(path);
  EXPECT_EQ(report.totals.peak_live_bytes, workload.peak_live_bytes);
  EXPECT_EQ(report.totals.allocations + report.totals.frees, workload.event_count);
  const auto result = replay(workload, detail::open_driver("host:0", true),
                             {.device = {.budget_bytes = report.least_budget_with_heap_bytes}});
  EXPECT_TRUE(result.fits()) << *result.failure;
}

TEST(Figures, AgreeWithAModelAndAReplayOnRandomPrograms) {
  const Scratch scratch;
  for (unsigned seed = 0; seed < 21; ++seed) {
    SCOPED_TRACE(seed);
    std::map<std::string, std::uint64_t> expected;
    write_run(scratch.path("trace"), {random_program(seed, expected)});
    const report::Report report = report::make_report({scratch.path("trace")});
    std::map<std::string, std::uint64_t> found;
    for (const auto& [site, bytes, blocks] : report.processes.at(0).devices.at(0).at_peak.sites)
      found[site] = bytes;
    EXPECT_EQ(found, expected);
    EXPECT_EQ(alarms_of(report), Names{});
    expect_to_run_in_its_least_budget(scratch.path("trace"), report);
  }
}

TEST(Figures, LeastBudgetCoversWhatSurvivorsStrand) {
  const Scratch scratch;
  for (const std::uint64_t bytes : {64 * kib, mib, 3 * mib / 2, 5 * mib}) {
    Script script;
    std::vector<std::uint64_t> blocks(160);
    for (std::uint64_t& block : blocks) block = script.allocate(script.at("first"), bytes);
    for (std::size_t index = 0; index < blocks.size(); index += 2) script.free(blocks[index]);
    script.allocate(script.at("second"), 200 * bytes);
    write_run(scratch.path("trace"), {script});
    expect_to_run_in_its_least_budget(scratch.path("trace"), report::make_report({scratch.path("trace")}));
  }
}

TEST(Figures, LeastBudgetOfASmallHeapWithoutPagesIsSmallAndRuns) {
  const Scratch scratch;
  Script script{"sycl:0"};
  script.free(script.allocate(script.at("first"), 4 * mib, Event::Source::heap));
  script.allocate(script.at("in its chunk"), 2 * mib, Event::Source::heap);
  script.allocate(script.at("second"), 4 * mib, Event::Source::heap);
  write_run(scratch.path("trace"), {script});
  const report::Report report = report::make_report({scratch.path("trace")});
  EXPECT_LE(report.least_budget_bytes, 24 * mib);
  EXPECT_TRUE(replay(detail::load_workload(scratch.path("trace")), detail::open_driver("host:0", false),
                     {.device = {.budget_bytes = report.least_budget_bytes}})
                  .fits());
}

TEST(Figures, LeastBudgetIsNearTheTrueOneWhereSmallBlocksStayAmongTemporaries) {
  std::mt19937_64 random{1};
  Script script{"host:0"};
  std::vector<std::uint64_t> temporaries;
  for (int index = 0; index < 1000; ++index) {
    temporaries.push_back(script.allocate(0, (200 * kib) + (random() % (800 * kib)), Event::Source::heap));
    if (index % 4 == 0) script.allocate(0, 200 * kib, Event::Source::heap);
  }
  for (const std::uint64_t block : temporaries) script.free(block);
  script.allocate(0, 600 * mib, Event::Source::heap);
  const Scratch scratch;
  write_run(scratch.path("trace"), {script});
  const report::Report report = report::make_report({scratch.path("trace")});
  EXPECT_GT(report.least_budget_bytes, report.totals.peak_live_bytes * 5 / 4);
  expect_not_to_run_in_three_per_cent_less(scratch.path("trace"), report);
  expect_to_run_in_its_least_budget(scratch.path("trace"), report);
}

TEST(Figures, LeastBudgetOfARunWithoutTheHeapNamesWhatTheHeapWouldNeed) {
  Script script;
  std::vector<std::uint64_t> blocks(100);
  for (std::uint64_t& block : blocks) block = script.allocate(0, mib);
  for (std::size_t index = 0; index < blocks.size(); index += 2) script.free(blocks[index]);
  script.allocate(0, 50 * mib);
  const report::Report report = report_of(script);
  EXPECT_EQ(report.least_budget_bytes, 100 * mib);
  EXPECT_EQ(report::wording::least_budget(report), "--budget 100MiB (152MiB with --heap)");
}

TEST(Figures, LeastBudgetCountsPoolsAndReservationsBesideTheHeapsPages) {
  Script script;
  script.allocate(0, 3 * mib, Event::Source::heap);
  script.allocate(0, mib, Event::Source::pooled);
  script.add(
      {.kind = Event::Kind::allocate, .address = 1, .bytes = 8 * mib, .label = script.label("reservation")});
  EXPECT_EQ(report_of(script).least_budget_bytes, (4 + 32 + 8) * mib);
}

TEST(Figures, LeastBudgetCoversRequestsPastThoseThatAreKept) {
  report::Quotas quotas;
  quotas.tried_steps = {100, ""};
  report::BudgetTrials trials{quotas};
  const report::LiveItems::Item item{.bytes = 500 * mib};
  for (int round = 0; round < 100; ++round) {
    trials.add({.address = 256}, item, false);
    trials.remove({.address = 256}, item);
  }
  EXPECT_THAT(trials.least_bytes(false) / mib, testing::AllOf(testing::Ge(500U), testing::Le(515U)));
  trials.add({.address = 256}, item, false);
  trials.add({.address = 512}, item, false);
  EXPECT_THAT(trials.least_bytes(false) / mib, testing::AllOf(testing::Ge(1000U), testing::Le(1060U)));
}

TEST(Figures, HostMemoryAsksForNoBudgetOfADevice) {
  Script script{"system"};
  script.allocate(script.at("PetscMalloc"), 40 * mib, Event::Source::heap);
  const report::Report report = report_of(script);
  EXPECT_EQ(report.least_budget_bytes, 0U);
  EXPECT_EQ(report::wording::peak(report), "40 MiB of host memory");
}

// It would take a sanitizer long.
PLIMSOLL_LABEL_CASE(Figures, OfRecordedWorkloadsRaiseNoAlarmAndGiveABudgetThatRuns, "skip_sanitizers");
TEST(Figures, OfRecordedWorkloadsRaiseNoAlarmAndGiveABudgetThatRuns) {
  int count = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator{SOURCE_DIRECTORY "/bench/traces"}) {
    if (file.path().extension() != ".gz") continue;
    SCOPED_TRACE(file.path());
    const report::Report report = report::make_report({file.path()});
    EXPECT_EQ(alarms_of(report), Names{});
    expect_not_to_run_in_three_per_cent_less(file.path(), report);
    expect_to_run_in_its_least_budget(file.path(), report);
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Figures, PartsAddUpToTheDriversFigure) {
  Script script;
  script.sample(Event::Gauge::device_used, 1500 * mib);
  script.sample(Event::Gauge::process_used, 500 * mib);
  script.allocate(script.at("field"), 100 * mib, Event::Source::heap);
  script.add(
      {.kind = Event::Kind::allocate, .address = 1, .bytes = 20 * mib, .label = script.label("fft scratch")});
  const auto last =
      script.allocate(script.stack({{"main"}, {"cublasCreate", "/opt/libcublas.so", ""}}), 64 * mib);
  EXPECT_FALSE(report_of(script).processes.at(0).devices.at(0).parts.is_drivers_figure);
  script.sample(Event::Gauge::device_used, 1721 * mib);
  script.sample(Event::Gauge::process_used, 721 * mib);
  script.sample(Event::Gauge::heap_held, 150 * mib);
  script.sample(Event::Gauge::process_used, 657 * mib);
  script.free(last);

  const report::Parts parts = report_of(script).processes.at(0).devices.at(0).parts;
  std::map<std::string, std::uint64_t> found;
  for (const auto& part : parts.parts) found[part.key] = static_cast<std::uint64_t>(part.bytes) / mib;
  const decltype(found) expected{{"live", 100},   {"workspace", 20},           {"vendor_libraries", 64},
                                 {"cached", 30},  {"context_and_driver", 500}, {"other_processes", 1000},
                                 {"remainder", 7}};
  EXPECT_EQ(found, expected);
  EXPECT_TRUE(parts.is_drivers_figure);
  EXPECT_EQ(parts.total_bytes, 1721 * mib);
}

TEST(Figures, ASeriesKeepsAShortSpikeShort) {
  Script script;
  for (std::uint64_t round = 0; round < 6000; ++round) {
    script.free(script.allocate(0, round == 3000 ? 900 * mib : mib, Event::Source::heap));
    if (round == 3000) script.sleep(1'000'000'000);
  }
  const auto points = report_of(script).processes.at(0).devices.at(0).live.points;
  const auto spike = std::ranges::find(points, 900 * mib, &report::Series::Point::most);
  ASSERT_LT(spike + 1, points.end());
  EXPECT_LT(spike[1].time_ns - spike->time_ns, 1'000'000U);
}

TEST(Figures, OfACsvLogFollowItsTimesOverMidnight) {
  const Scratch scratch;
  const report::Report report =
      report::make_report({scratch.write("log.csv",
                                         "Time,Action,Pointer,Size\n23:59:59.5,allocate,0x1,8\n23:59:59.4,"
                                         "allocate,0x2,8\n00:00:01,free,0x1,8\n")});
  EXPECT_EQ(report.traces.at(0).duration_ns, 1'500'000'000U);
}

TEST(Figures, CountASiteThatHoldsTheMostThroughManySmallStacks) {
  Script script;
  script.allocate(script.at("single"), 2050 * kib);
  for (std::uint64_t caller = 1; caller <= 2100; ++caller) {
    script.allocate(script.stack({{"main", "", "a.py", caller}, {"layer", "", "a.py", 1}}), kib);
  }
  const report::Holders::Site site = report_of(script).processes.at(0).devices.at(0).at_peak.sites.at(0);
  EXPECT_EQ(site.site, "layer (a.py:1)");
  EXPECT_EQ(site.bytes, 2100 * kib);
}

TEST(Figures, TellTheStateOfMathFromThatOfTheProgram) {
  Script script;
  std::uint64_t bytes = 1;
  for (const char* label : {"optimizer state", "fft state", "pressure state", "pressure scratch"}) {
    script.add(
        {.kind = Event::Kind::allocate, .address = bytes, .bytes = bytes, .label = script.label(label)});
    bytes *= 10;
  }
  const auto parts = report_of(script).processes.at(0).devices.at(0).parts.parts;
  EXPECT_EQ(parts.at(0).bytes, 1);
  EXPECT_EQ(parts.at(1).bytes, 1110);
}

TEST(Replay, TakesTheLargestProcessOfARunOrTheOneNamed) {
  std::vector<Script> processes{Script{"cuda:0", 1}, Script{"cuda:0", 2}, Script{"cuda:1", 3}};
  processes[0].allocate(0, 2 * mib);
  processes[1].allocate(0, 9 * mib);
  processes[1].free(0x123);
  processes[2].allocate(0, 4 * mib, Event::Source::pooled);
  const Scratch scratch;
  const std::string path = scratch.path("trace");
  write_run(path, processes);
  EXPECT_EQ(detail::load_workload(path).peak_live_bytes, 9 * mib);
  EXPECT_THAT(detail::load_workload(path).warnings, testing::Contains(HasSubstr("cuda:1@103")));
  EXPECT_EQ(detail::load_workload(path, "cuda:1").peak_live_bytes, 4 * mib);
  EXPECT_EQ(detail::load_workload(path, "cuda:0@101").peak_live_bytes, 2 * mib);
  EXPECT_THROW(detail::load_workload(path, "cuda:0@103"), Error);
}

}  // namespace
}  // namespace plimsoll::test

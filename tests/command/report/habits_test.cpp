#include <gmock/gmock.h>

#include <plimsoll/memory.hpp>

#include "command/report/rules.hpp"
#include "command/report/script.hpp"

namespace plimsoll::test {
namespace {

using testing::HasSubstr;

TEST(PingPong, IsTheSameDataBothWaysAndNotInputAndResults) {
  for (const std::uint64_t results : {std::uint64_t{0x1000}, std::uint64_t{0x900000}}) {
    Script script;
    const auto block = script.allocate(script.at("set_up"), mib);
    for (int round = 0; round < 20; ++round) {
      script.upload(block, 0x1000, mib);
      script.launch();
      script.download(results, block, mib);
    }
    const report::Report report = report_of(script);
    ASSERT_EQ(alarms_of(report), results == 0x1000 ? Names{"ping_pong"} : Names{});
    EXPECT_EQ(report.totals.copied_bytes, 40 * mib);
    if (report.findings.empty()) continue;
    EXPECT_EQ(report.findings[0].count, 20U);
    EXPECT_EQ(report.findings[0].bytes, 40 * mib);
  }
}

TEST(PingPong, IsStillFoundAfterTooManyPairsWhichGetAWarning) {
  Script script;
  const auto block = script.allocate(script.at("set_up"), mib);
  for (std::uint64_t pair = 0; pair <= report::rules::most_copy_pairs; ++pair) {
    script.upload(block, 0x2000 + pair, mib);
  }
  for (int round = 0; round < 20; ++round) {
    script.upload(block, 0x1000, mib);
    script.download(0x1000, block, mib);
  }
  const report::Report report = report_of(script);
  EXPECT_EQ(alarms_of(report), Names{"ping_pong"});
  EXPECT_THAT(report.warnings, testing::ElementsAre(HasSubstr("more than 262144 pairs of addresses")));
}

TEST(SmallCopies, AreRunsThatCouldHaveBeenOne) {
  for (const bool has_kernels : {false, true}) {
    Script script;
    const auto block = script.allocate(script.at("set_up"), mib);
    for (std::uint64_t piece = 0; piece < 500; ++piece) {
      script.upload(block + (piece * 64), 0x1000 + (piece * 64), 64);
      if (has_kernels) script.launch();
    }
    const report::Report report = report_of(script);
    ASSERT_EQ(alarms_of(report), has_kernels ? Names{} : Names{"small_copies"});
    ASSERT_EQ(report.routes.size(), 1U);
    EXPECT_EQ(report.routes[0].to, "cuda:0");
    EXPECT_EQ(report.routes[0].small_copies, 500U);
    if (has_kernels) continue;
    EXPECT_EQ(report.findings[0].count, 500U);
    EXPECT_EQ(report.findings[0].site, "upload (main.cpp:10)");
  }
}

TEST(Buffers, BringTheirMovesSpillsAndAdvice) {
  Script script{"host:0", 0};
  const auto block = script.allocate(0, mib, Event::Source::heap);
  script.add({.kind = Event::Kind::move, .address = block, .bytes = mib});
  script.add({.kind = Event::Kind::move, .address = block, .bytes = mib, .on_host = 1});
  script.add({.kind = Event::Kind::spill, .address = block, .bytes = mib});
  script.add({.kind = Event::Kind::advice, .bytes = 9 * mib, .memory = 1, .text = "main.cpp:7"});
  const report::Report report = report_of(script);
  ASSERT_EQ(alarms_of(report), Names{"ping_pong"});
  EXPECT_EQ(report.findings.at(0).site, "main.cpp:7");
  EXPECT_EQ(report.findings.at(1).kind, report::Finding::Kind::overflow);
  EXPECT_EQ(report.totals.copied_bytes, 2 * mib);
  EXPECT_EQ(report.processes.at(0).devices.at(0).spilled_bytes, mib);
}

TEST(Churn, IsManyQuickTripsToTheDriver) {
  const auto churning = [](int rounds, Event::Source source, std::uint64_t pause_ns) {
    Script script;
    for (int round = 0; round < rounds; ++round) {
      const auto block = script.allocate(script.at("solve"), mib, source);
      script.work();
      script.free(block);
      script.sleep(pause_ns);
    }
    return alarms_of(script);
  };
  EXPECT_EQ(churning(1000, Event::Source::plain, 0), Names{"churn"});
  EXPECT_EQ(churning(200, Event::Source::plain, 0), Names{});
  EXPECT_EQ(churning(1000, Event::Source::pooled, 0), Names{});
  EXPECT_EQ(churning(1000, Event::Source::plain, 1'000'000'000), Names{});
}

TEST(VendorMemory, IsInformationAtTheUsersCallOfTheOutermostLibrary) {
  Script script;
  script.allocate(script.stack({{"main"},
                                {"factorise", "/home/user/solver", "/home/user/lu.cpp", 31},
                                {"cusolverDnCreate", "/opt/libcusolver.so.12", ""},
                                {"cublasCreate_v2", "/opt/libcublas.so.13", ""}}),
                  96 * mib);
  const report::Report report = report_of(script);
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_FALSE(report.findings[0].is_alarm);
  EXPECT_EQ(report.findings[0].bytes, 96 * mib);
  EXPECT_EQ(report.findings[0].site, "factorise (lu.cpp:31)");
  EXPECT_THAT(report.findings[0].evidence, HasSubstr("cuSOLVER"));
}

TEST(Sites, SkipAStaticRuntimeAndWrappersFromHeaders) {
  Script script;
  const std::string program = "/home/user/solver";
  script.fail(script.stack({{"__libc_start_main", "/lib/libc.so.6", ""},
                            {"Grid::resize(int) const", program, "/home/user/grid.cu", 5},
                            {"void thrust::detail::grow<float>(int)", program, "/opt/vector.h"},
                            {"cudaMalloc", program, ""},
                            {"", program, ""}}),
              mib);
  const report::Finding finding = report_of(script).findings.at(0);
  EXPECT_EQ(finding.site, "Grid::resize (grid.cu:5)");
  EXPECT_EQ(std::ranges::count_if(finding.stack, &report::Frame::is_users), 1);
}

TEST(Sites, OnAFrameworksOwnThreadAreItsOperator) {
  Script script;
  const std::string torch = "/opt/libtorch_cpu.so";
  script.fail(script.stack({{"torch::autograd::generated::MmBackward0::apply(int)", torch, ""},
                            {"at::native::mm(int)", torch, ""},
                            {"at::native::empty_cuda(int)", torch, ""},
                            {"", "/opt/libcudart.so.13", ""}}),
              mib);
  script.events.push_back({.kind = Event::Kind::fact, .text = "overflow\thost"});
  const report::Finding finding = report_of(script).findings.at(0);
  EXPECT_EQ(finding.site, "torch::autograd::generated::MmBackward0::apply (libtorch_cpu.so)");
  EXPECT_THAT(finding.remedy, HasSubstr("--host-limit"));
}

TEST(OutOfMemory, SaysWhoHeldWhatAtTheFirstAndTheLastFailure) {
  Script script;
  script.allocate(script.at("weights"), 100 * mib);
  const auto cache = script.allocate(script.at("cache"), 300 * mib);
  script.fail(script.at("first"), 50 * mib, Event::Refuser::budget);
  script.free(cache);
  script.allocate(script.at("batch"), 200 * mib);
  script.fail(script.at("last"), 700 * mib, Event::Refuser::budget);
  const report::Report report = report_of(script);
  ASSERT_EQ(alarms_of(report), Names{"out_of_memory"});
  EXPECT_THAT(report.findings[0].evidence, HasSubstr("from batch (main.cpp:10)"));
  const report::Device& device = report.processes.at(0).devices.at(0);
  EXPECT_EQ(device.first_failure->holders.sites.at(0).site, "cache (main.cpp:10)");
  EXPECT_EQ(device.first_failure->holders.nodes.at(0).bytes, 400 * mib);
  EXPECT_EQ(device.last_failure->holders.nodes.at(0).bytes, 300 * mib);
  EXPECT_GE(report.least_budget_bytes, 1000 * mib);
  EXPECT_TRUE(report.is_least_budget_a_floor);

  script.work();
  script.exit();
  EXPECT_EQ(alarms_of(script), Names{}) << "the program has dealt with it";
}

TEST(OutOfMemory, InAnArenaIsNotBlamedOnTheBudget) {
  Script script;
  script.add({.kind = Event::Kind::failure, .bytes = mib, .arena = 1});
  const report::Finding finding = report_of(script).findings.at(0);
  EXPECT_THAT(finding.evidence, HasSubstr("The arena refused 1 MiB"));
  EXPECT_THAT(finding.remedy, HasSubstr("arena larger"));
}

TEST(Overflow, IsCountedApartAndInTheLeastBudget) {
  Script script{"opencl:0"};
  script.allocate(script.at("fits"), 100 * mib);
  const auto plain = number_of(Event::Source::plain);
  script.add({.kind = Event::Kind::allocate,
              .address = 1,
              .bytes = 7 * mib,
              .memory = 1,
              .on_host = 1,
              .other = plain});
  script.add({.kind = Event::Kind::allocate, .address = 2, .bytes = 50 * mib, .on_host = 1, .other = plain});
  script.upload(2, 0x1000, 3 * mib);
  script.launch("step", 2);
  script.free(2);
  script.work();
  const report::Report report = report_of(script);
  const report::Device& device = report.processes.at(0).devices.at(0);
  EXPECT_EQ(report.findings.at(0).bytes, 50 * mib);
  EXPECT_EQ(device.peak_live_bytes, 100 * mib);
  EXPECT_EQ(device.peak_pinned_bytes, 7 * mib);
  EXPECT_GT(device.overflowed_ns, 0U);
  EXPECT_THAT(report.findings.at(0).evidence, HasSubstr("3 commands and copies of 3 MiB"));
  EXPECT_EQ(device.least_budget_bytes, 150 * mib);
}

TEST(Overflow, IncludesManagedMemoryThatTheHostLimitWasChargedFor) {
  Script script;
  script.add({.kind = Event::Kind::allocate,
              .address = 1,
              .bytes = 6 * mib,
              .memory = number_of(MemoryKind::managed),
              .on_host = 1,
              .other = number_of(Event::Source::plain)});
  const report::Report report = report_of(script);
  EXPECT_EQ(report.processes.at(0).devices.at(0).peak_overflowed_bytes, 6 * mib);
  EXPECT_EQ(report.processes.at(0).devices.at(0).peak_pinned_bytes, 0U);
}

TEST(NothingSeen, NamesTheDriversThatWereLoaded) {
  Script script;
  script.fact("library", "/usr/lib/libcuda.so.1");
  const report::Report report = report_of(script);
  ASSERT_EQ(alarms_of(report), Names{"nothing_seen"});
  EXPECT_THAT(report.findings[0].evidence, HasSubstr("libcuda.so.1"));
  EXPECT_EQ(report_of(Script{}).findings.at(0).kind, report::Finding::Kind::nothing_seen);
}

}  // namespace
}  // namespace plimsoll::test

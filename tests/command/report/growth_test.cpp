#include <gmock/gmock.h>

#include <random>

#include "command/report/script.hpp"

namespace plimsoll::test {
namespace {

using enum Event::Gauge;

/// A runtime that keeps 16 KiB for each command until the program waits, and never returns it to the system.
void run_unwaited(Script& script, std::uint64_t commands, std::uint64_t wait_every) {
  for (std::uint64_t command = 0; command < commands; ++command) {
    if (command % 16 == 0)
      script.sample(host_resident, (100 * mib) + (std::min(command, wait_every) * 16 * kib));
    script.launch("transform");
    if ((command + 1) % wait_every == 0) script.wait();
  }
}

void run_releasing(Script& script, std::size_t rounds, std::size_t most_in_flight) {
  std::vector<std::uint64_t> blocks;
  for (std::size_t round = 0; round < rounds; ++round) {
    blocks.push_back(script.allocate(script.at("batch"), mib));
    script.launch();
    script.release(blocks.back());
    if (round >= most_in_flight) script.free(blocks[round - most_in_flight]);
  }
  script.wait();
  for (std::size_t round = detail::excess(rounds, most_in_flight); round < rounds; ++round)
    script.free(blocks[round]);
}

TEST(Backlog, IsGrowthThatFollowsUnwaitedWork) {
  Script script{"sycl:0"};
  run_unwaited(script, 10'000, UINT64_MAX);
  const report::Report report = report_of(script);
  ASSERT_EQ(alarms_of(report), Names{"backlog"});
  EXPECT_NEAR(static_cast<double>(report.findings[0].bytes), 160'000.0 * kib, 2.0 * mib);
  EXPECT_EQ(report.findings[0].site, "transform (main.cpp:10)");
}

TEST(Backlog, IsNotALoopThatWaitsNowAndThen) {
  Script script{"sycl:0"};
  run_unwaited(script, 10'000, 1000);
  EXPECT_EQ(alarms_of(script), Names{});
}

TEST(Backlog, IsNotADeepQueueThatStaysFlatOrJumps) {
  Script script;
  for (const std::uint64_t bytes : {100 * mib, 900 * mib, 2000 * mib}) {
    script.sample(host_resident, bytes);
    script.launch("step", 3000);
  }
  EXPECT_EQ(alarms_of(script), Names{});
}

TEST(Backlog, IsReleasedBlocksThatPileUp) {
  Script script{"opencl:0"};
  run_releasing(script, 64, 64);
  const report::Report report = report_of(script);
  ASSERT_EQ(alarms_of(report), Names{"backlog"});
  EXPECT_EQ(report.findings[0].bytes, 64 * mib);
  EXPECT_EQ(report.findings[0].site, "batch (main.cpp:10)");

  Script bounded{"opencl:0"};
  run_releasing(bounded, 500, 64);
  EXPECT_EQ(alarms_of(bounded), Names{});
}

TEST(Backlog, IsReleasedEventsThatPileUp) {
  Script script{"opencl:0"};
  for (int round = 0; round < 600; ++round) {
    script.launch();
    script.end_event(script.create_event(script.at("step")), Event::Kind::release);
  }
  EXPECT_EQ(alarms_of(script), Names{"backlog"});
}

TEST(Backlog, IsNoLeakWhenTheRuntimeStillHasItsEventsAtAnAbort) {
  Script script{"sycl:0"};
  const auto site = script.stack({{"main"}, {"submit", "/opt/lib/libsycl.so.8", ""}});
  for (std::uint64_t command = 0; command < 5000; ++command) {
    script.sample(host_resident, (100 * mib) + (command * 2 * kib));
    script.launch();
    script.create_event(site);
  }
  EXPECT_EQ(alarms_of(script), Names{"backlog"});
}

TEST(Backlog, AndALeakAreToldApartAlsoInOneLoop) {
  for (const std::uint64_t bytes_per_command : {std::uint64_t{0}, 256 * kib}) {
    Script script{"opencl:0"};
    for (std::uint64_t round = 0; round < 400; ++round) {
      script.allocate(script.at("solve"), 256 * kib);
      script.sample(host_resident, (100 * mib) + (round * ((257 * kib) + bytes_per_command)));
      script.launch();
    }
    EXPECT_EQ(alarms_of(script), (bytes_per_command == 0 ? Names{"leak"} : Names{"leak", "backlog"}));
  }
}

TEST(DriverGrowth, IsALoopThatWaitsAndStillGrows) {
  for (const Event::Gauge gauge : {host_resident, device_used, process_used}) {
    Script script;
    script.allocate(script.at("set_up"), 4000 * mib);
    for (std::uint64_t round = 0; round < 200; ++round) {
      script.sample(gauge, (gauge == host_resident ? 200 * mib : 4500 * mib) + (round * mib));
      script.work("transform");
    }
    const report::Report report = report_of(script);
    ASSERT_EQ(alarms_of(report), Names{"driver_growth"});
    EXPECT_NEAR(static_cast<double>(report.findings[0].bytes), 200.0 * mib, 5.0 * mib);
    EXPECT_EQ(report.findings[0].site, "transform (main.cpp:10)");
  }
}

TEST(DriverGrowth, IsToldFromSamplesThatRaceWithAllocations) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random{seed};
    const std::uint64_t growth = (seed % 2) * (256 * kib);
    Script script;
    for (std::uint64_t round = 0; round < 400; ++round) {
      const auto block =
          script.allocate(script.at("temporary"), 8 * mib * (1 + (round % 2)), Event::Source::heap);
      const std::uint64_t seen = random() % 8 == 0 ? 0 : 8 * mib * (1 + (round % 2));
      script.sample(process_used, (500 * mib) + seen + (round * growth));
      script.work();
      script.free(block);
    }
    EXPECT_EQ(alarms_of(script), growth != 0 ? Names{"driver_growth"} : Names{}) << seed;
  }
}

TEST(DriverGrowth, IsNotWarmUp) {
  Script levelling;
  Script compiling;
  for (std::uint64_t round = 0; round < 200; ++round) {
    levelling.sample(host_resident, (200 + std::min<std::uint64_t>(round, 160)) * mib);
    levelling.work();
    compiling.sample(host_resident, (200 + round) * mib);
    compiling.work("kernel " + std::to_string(round / 10));
  }
  EXPECT_EQ(alarms_of(levelling), Names{});
  EXPECT_EQ(alarms_of(compiling), Names{});
}

TEST(DriverGrowth, IsNotTheProgramsDataOrBlocksThatItTouchesLate) {
  Script loading;
  Script touching{"opencl:0"};
  const auto input = loading.allocate(loading.at("set_up"), mib);
  touching.allocate(touching.at("set_up"), 200 * mib);
  for (std::uint64_t round = 0; round < 200; ++round) {
    loading.sample(host_resident, (200 + round) * mib);
    loading.upload(input, (round + 1) * mib, mib);
    loading.work();
    touching.sample(host_resident, (200 + round) * mib);
    touching.work();
  }
  EXPECT_EQ(alarms_of(loading), Names{});
  EXPECT_EQ(alarms_of(touching), Names{});
}

TEST(DriverGrowth, IsNotOtherProcessesOnTheCard) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random{seed};
    Script script;
    std::uint64_t used = 8000 * mib;
    for (int round = 0; round < 100; ++round) {
      script.sample(device_used, used += ((random() % 201) * mib) - (100 * mib));
      script.work();
    }
    EXPECT_EQ(alarms_of(script), Names{}) << seed;
  }

  Script steady;
  Script sibling{"cuda:0", 2};
  for (std::uint64_t round = 0; round < 100; ++round) {
    sibling.allocate(sibling.at("load"), 10 * mib);
    steady.sample(device_used, (1000 + (10 * round)) * mib);
    steady.work();
  }
  steady.events.insert(steady.events.end(), sibling.events.begin(), sibling.events.end());
  EXPECT_EQ(alarms_of(steady), Names{});
}

}  // namespace
}  // namespace plimsoll::test

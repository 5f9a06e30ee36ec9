#include <gmock/gmock.h>

#include <random>

#include "command/report/script.hpp"

namespace plimsoll::test {
namespace {

using testing::HasSubstr;

Script leaking(int rounds) {
  Script script;
  script.allocate(script.at("set_up"), 64 * mib);
  for (int round = 0; round < rounds; ++round) {
    script.allocate(script.at("solve(int, float (*)(int))"), mib);
    script.work();
  }
  return script;
}

TEST(Leak, IsOneBlockKeptInEachRound) {
  Script script = leaking(24);
  script.exit();
  const report::Report report = report_of(script);
  ASSERT_EQ(alarms_of(report), Names{"leak"});
  EXPECT_EQ(report.findings[0].bytes, 24 * mib);
  EXPECT_EQ(report.findings[0].count, 24U);
  EXPECT_EQ(report.findings[0].site, "solve (main.cpp:10)");
  EXPECT_EQ(report.findings[0].device, "cuda:0");
  EXPECT_THAT(report.findings[0].evidence, HasSubstr("24 rounds"));
}

TEST(Leak, NeedsSixteenRoundsAndIsExactAtAnyLength) {
  EXPECT_EQ(alarms_of(leaking(15)), Names{});
  for (const int rounds : {16, 17, 18, 33, 34, 65, 1000}) {
    const report::Report report = report_of(leaking(rounds));
    ASSERT_EQ(alarms_of(report), Names{"leak"}) << rounds;
    EXPECT_EQ(report.findings[0].count, rounds);
  }
}

TEST(Leak, IsFoundWhenItEndsInAFailure) {
  Script script = leaking(30);
  script.fail(script.at("solve"), mib);
  EXPECT_EQ(alarms_of(script), (Names{"out_of_memory", "leak"}));
}

TEST(Leak, IsClearedByTheProgramsFreesButNotByItsContexts) {
  for (const bool is_by_context : {false, true}) {
    Script script = leaking(30);
    for (const Event& event : std::vector{script.events}) {
      if (event.kind == Event::Kind::allocate)
        script.add({.kind = Event::Kind::free, .address = event.address, .count = is_by_context ? 1U : 0U});
    }
    EXPECT_EQ(alarms_of(script), is_by_context ? Names{"leak"} : Names{});
  }
}

TEST(Leak, OfEventsIsFoundWithoutWaitsAndBeforeOtherWork) {
  Script script;
  for (int round = 0; round < 40; ++round) {
    script.launch();
    script.create_event(script.at("step"));
  }
  script.launch("other", 50);
  const report::Report report = report_of(script);
  ASSERT_EQ(alarms_of(report), Names{"leak"});
  EXPECT_THAT(report.findings[0].evidence, HasSubstr("40 events"));
}

TEST(Leak, IsFoundInRoundsWithoutKernels) {
  Script script{"opencl:0"};
  for (int round = 0; round < 40; ++round) {
    script.allocate(script.at("solve"), mib);
    script.fill();
    script.wait();
  }
  EXPECT_EQ(alarms_of(script), Names{"leak"});
}

TEST(Leak, IsFoundWhenItsLoopReadResultsAndOtherWorkFollows) {
  Script script;
  for (int round = 0; round < 40; ++round) {
    const auto block = script.allocate(script.at("solve"), mib);
    script.launch();
    script.download(0x1000, block, mib);
  }
  script.launch("plot", 100);
  EXPECT_EQ(alarms_of(script), Names{"leak"});
}

TEST(Leak, IsFoundWhenSlowAndRandomBesideLargeHealthyUse) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random{seed};
    Script script;
    std::uint64_t lost = 0;
    script.allocate(script.at("weights"), 8000 * mib);
    for (int round = 0; round < 900; ++round) {
      const auto block = script.allocate(script.at("temporary"), 4 * kib);
      script.work();
      const bool is_lost = random() % 10 == 0;
      lost += is_lost ? 1 : 0;
      if (!is_lost) script.free(block);
    }
    const report::Report report = report_of(script);
    ASSERT_EQ(alarms_of(report), Names{"leak"}) << seed;
    EXPECT_EQ(report.findings[0].bytes, lost * 4 * kib);
  }
}

TEST(Leak, InPythonIsAtTheUsersLineThoughTheInterpreterFreesIt) {
  Script script;
  const auto site = script.in_torch("train");
  std::vector<std::uint64_t> kept;
  for (int round = 0; round < 30; ++round) {
    kept.push_back(script.allocate(site, 20 * mib));
    script.work();
  }
  for (const auto block : kept) script.free(block);
  const report::Report report = report_of(script);
  ASSERT_EQ(alarms_of(report), Names{"leak"});
  EXPECT_EQ(report.findings[0].site, "train (train.py:42)");
}

TEST(Leak, IsFoundWithoutStacksOrCommands) {
  for (const bool has_one_size : {true, false}) {
    Script script{"host:0", 0};
    for (std::uint64_t round = 0; round < 40; ++round) {
      script.allocate(0, has_one_size ? mib : mib + round, Event::Source::heap);
      script.free(script.allocate(0, 8 * mib, Event::Source::heap));
    }
    EXPECT_EQ(alarms_of(script), Names{"leak"});
    script.sleep(1'000'000'000);
    script.exit();
    EXPECT_EQ(alarms_of(script), Names{}) << "it was setting up";
  }
}

TEST(NoLeak, IsWeightsThatAreKeptUntilExit) {
  for (int way = 0; way < 5; ++way) {
    for (const int steps : {1, 3, 500}) {
      Script script;
      for (int tensor = 0; tensor < 300; ++tensor) {
        const auto block = script.allocate(script.at("load"), 4 * kib);
        if (way == 1) script.upload(block, block + 1, 4 * kib);
        if (way == 2) script.fill();
        if (way == 3) script.launch("initialise", 3);
        if (way == 4) script.work("initialise");
      }
      for (int step = 0; step < steps; ++step) script.work();
      EXPECT_EQ(alarms_of(script), Names{}) << way << " " << steps;
    }
  }
}

TEST(NoLeak, IsAModelThatDoesNotFit) {
  Script script;
  for (std::uint64_t tensor = 0; tensor < 100; ++tensor) {
    const std::uint64_t bytes = ((tensor % 3) + 1) * mib;
    script.upload(script.allocate(script.at("load"), bytes), 0x1000, bytes);
  }
  script.fail(script.at("load"), mib);
  EXPECT_EQ(alarms_of(script), Names{"out_of_memory"});
}

TEST(NoLeak, IsAFirstPassThroughANetworkThatDoesNotFit) {
  Script script;
  const auto site = script.in_torch("model");
  for (int layer = 0; layer < 48; ++layer) {
    script.allocate(site, 256 * mib);
    script.launch("layer", 12);
  }
  script.fail(site, 256 * mib);
  EXPECT_EQ(alarms_of(script), Names{"out_of_memory"});
}

TEST(NoLeak, IsACacheThatLevelsOff) {
  Script even;
  for (int round = 0; round < 44; ++round) {
    const auto block = round < 40 ? even.allocate(even.at("pool"), 2 * mib) : 1;
    even.launch();
    even.download(0x1000, block, mib);
  }
  EXPECT_EQ(alarms_of(even), Names{});

  for (unsigned seed = 0; seed < 40; ++seed) {
    std::mt19937 random{seed};
    Script script;
    std::vector<bool> is_cached(30 + (3 * seed));
    for (std::size_t round = 0; round < 3 * is_cached.size(); ++round) {
      auto entry = is_cached[random() % is_cached.size()];
      if (!entry) script.allocate(script.at("pool"), 2 * mib);
      entry = true;
      script.work();
    }
    EXPECT_EQ(alarms_of(script), Names{}) << seed;
  }
}

TEST(NoLeak, IsAWindowOfRecentBlocks) {
  Script script;
  std::vector<std::uint64_t> blocks;
  for (std::size_t round = 0; round < 300; ++round) {
    blocks.push_back(script.allocate(script.at("frame"), mib));
    if (round >= 100) script.free(blocks[round - 100]);
    script.work();
  }
  EXPECT_EQ(alarms_of(script), Names{});
}

}  // namespace
}  // namespace plimsoll::test

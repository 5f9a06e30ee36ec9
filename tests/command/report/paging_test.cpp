#include <gmock/gmock.h>

#include "command/render/render.hpp"
#include "command/report/script.hpp"

namespace plimsoll::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::uint64_t millisecond = 1'000'000;

/// Sizes are in MiB, and times in milliseconds.
struct ScriptedGate {
  std::uint64_t evicted = 0;
  std::uint64_t loaded = 0;
  std::uint64_t on_host = 0;
  std::uint64_t lost = 0;
  std::uint64_t copying = 0;
};

void add_gate(Script& script, ScriptedGate gate) {
  script.sleep(gate.lost * millisecond);
  script.add({.kind = Event::Kind::paging,
              .address = gate.on_host * mib,
              .bytes = gate.loaded * mib,
              .alignment = gate.copying * millisecond,
              .count = gate.lost * millisecond,
              .other = gate.evicted * mib});
}

/// It holds 1,000 MiB under a budget of 600.
Script past_its_budget() {
  Script script;
  script.sample(Event::Gauge::budget, 600 * mib);
  script.sample(Event::Gauge::process_used, 500 * mib);
  script.allocate(script.at("weights"), 500 * mib, Event::Source::heap);
  add_gate(script, {.evicted = 400, .on_host = 400, .lost = 30, .copying = 20});
  script.allocate(script.at("activations"), 500 * mib, Event::Source::heap);
  script.sample(Event::Gauge::process_used, 1100 * mib);
  script.sample(Event::Gauge::heap_held, 600 * mib);
  return script;
}

TEST(PagedRun, SummaryGivesBytesTimeLimitAndBudget) {
  Script script = past_its_budget();
  add_gate(script, {.evicted = 128, .loaded = 256, .on_host = 272, .lost = 15, .copying = 10});
  const report::Report report = report_of(script);
  const report::Finding& finding = report.findings.at(0);
  EXPECT_EQ(finding.kind, report::Finding::Kind::overflow);
  EXPECT_EQ(finding.bytes, 400 * mib);
  EXPECT_EQ(finding.site, "activations (main.cpp:10)");
  EXPECT_THAT(finding.evidence, HasSubstr("idle 2 times, for 45.00 ms"));
  EXPECT_THAT(finding.evidence, HasSubstr("528 MiB went out and 256 MiB came back"));
  // The better gate moved 25.6 MiB each millisecond, and the two need 400 and 256 MiB in one direction.
  EXPECT_EQ(report.processes.at(0).devices.at(0).paging.value_or(report::Paging{}).link_limit_ns,
            25'625'000U);
  EXPECT_THAT(finding.evidence, HasSubstr("25 GiB/s"));
  EXPECT_GT(report.least_budget_bytes, 1000 * mib);
  EXPECT_THAT(finding.remedy, HasSubstr(std::to_string(report.least_budget_bytes / mib) + "MiB"));
  EXPECT_THAT(render_summary(report), HasSubstr("overflow: 400 MiB at activations"));
}

TEST(PagedRun, WhatIsPagedOutIsLiveButNotHeld) {
  const report::Device device = report_of(past_its_budget()).processes.at(0).devices.at(0);
  EXPECT_EQ(device.peak_live_bytes, 1000 * mib);
  EXPECT_EQ(device.peak_held_bytes, 600 * mib);
  std::map<std::string, std::int64_t> parts;
  for (const auto& part : device.parts.parts) parts[part.key] = part.bytes;
  EXPECT_EQ(parts, (decltype(parts){{"live", 600 * mib}, {"context_and_driver", 500 * mib}}));
  EXPECT_TRUE(device.parts.is_drivers_figure);
}

TEST(PagedRun, ARefusalSaysWhatWasPagedOut) {
  Script script = past_its_budget();
  script.fail(script.at("more"), 900 * mib, Event::Refuser::budget);
  const report::Report report = report_of(script);
  EXPECT_THAT(report.findings.at(0).evidence, HasSubstr("1000 MiB was live, with 400 MiB of it paged out"));
  EXPECT_THAT(report.findings.at(1).remedy, HasSubstr("MiB or more"));
  EXPECT_GT(report.least_budget_bytes, 1900 * mib);
}

TEST(PagedRun, SaysWhyPagesStayedOnTheHost) {
  Script script;
  for (const auto& [notice, text] : {std::pair{Event::Notice::paging_stopped, "pages cannot move"},
                                     std::pair{Event::Notice::own_allocator, "it keeps its allocator"},
                                     std::pair{Event::Notice::heap_differs, "something else"}}) {
    script.add({.kind = Event::Kind::notice, .memory = number_of(notice), .text = text});
  }
  add_gate(script, {.on_host = 64});
  script.allocate(script.at("late"), 64 * mib, Event::Source::heap);
  const report::Finding finding = report_of(script).findings.at(0);
  for (const char* part : {"Up to 64 MiB", "No page moved", "pages cannot move", "it keeps its allocator"})
    EXPECT_THAT(finding.evidence, HasSubstr(part));
  EXPECT_THAT(finding.evidence, Not(HasSubstr("something else")));
}

TEST(PagedRun, DoesNotBlameABudgetThatWasLargeEnough) {
  Script script;
  script.sample(Event::Gauge::budget, 600 * mib);
  script.allocate(script.at("weights"), 100 * mib, Event::Source::heap);
  add_gate(script, {.evicted = 100, .on_host = 100, .lost = 5, .copying = 4});
  script.work();
  script.allocate(script.at("unrelated"), mib, Event::Source::heap);
  const report::Finding finding = report_of(script).findings.at(0);
  EXPECT_THAT(finding.remedy, HasSubstr("within the budget"));
  EXPECT_THAT(finding.site, Not(HasSubstr("unrelated")));
}

TEST(PagedRun, PagesThatKeepMovingOneWayAreNoGrowth) {
  for (const bool leaves : {false, true}) {
    Script script;
    script.allocate(script.at("weights"), 2000 * mib, Event::Source::heap);
    for (std::uint64_t round = 0; round < 200; ++round) {
      const std::uint64_t on_host = 8 * (leaves ? round : 200 - round);
      add_gate(script,
               {.evicted = leaves ? 8U : 0U, .loaded = leaves ? 0U : 8U, .on_host = on_host, .lost = 1});
      script.sample(Event::Gauge::process_used, (2500 - on_host) * mib);
      script.sample(Event::Gauge::heap_held, (2000 - on_host) * mib);
      script.sample(Event::Gauge::host_resident, (300 + on_host) * mib);
      script.work();
    }
    EXPECT_EQ(alarms_of(script), Names{}) << leaves;
  }
}

TEST(PagedRun, ALeakIsStillFound) {
  Script script = past_its_budget();
  for (std::uint64_t round = 1; round <= 100; ++round) {
    add_gate(script, {.evicted = 8, .on_host = 400 + (8 * round), .lost = 1});
    script.allocate(script.at("history"), 8 * mib, Event::Source::heap);
    script.sample(Event::Gauge::process_used, 1100 * mib);
    script.work();
  }
  EXPECT_EQ(alarms_of(script), Names{"leak"});
  EXPECT_EQ(report_of(script).processes.at(0).devices.at(0).peak_held_bytes, 600 * mib);
}

}  // namespace
}  // namespace plimsoll::test

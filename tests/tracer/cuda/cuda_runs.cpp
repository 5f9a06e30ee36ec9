#include "tracer/cuda/cuda_runs.hpp"

#include <algorithm>

namespace plimsoll::test {

TracedRun run_well(const Words& command, const Words& options, const Words& before) {
  TracedRun run = run_traced(command, options, before);
  EXPECT_EQ(run.status, 0) << run.err;
  return run;
}

Counts commands_and_waited(const Recording& run) {
  std::map<std::uint64_t, Counts::value_type> streams;
  for (const Event& event : run.events) {
    if (event.kind == Event::Kind::submit || event.kind == Event::Kind::copy) ++streams[event.stream].first;
    if (event.kind == Event::Kind::wait) streams[event.stream].second = event.other;
  }
  Counts counts;
  for (const auto& [stream, count] : streams) counts.push_back(count);
  return counts;
}

std::vector<std::pair<Event::Direction, std::uint64_t>> copies_in(const Recording& run) {
  std::vector<std::pair<Event::Direction, std::uint64_t>> copies;
  for (const Event& copy : run.all(Event::Kind::copy)) {
    copies.emplace_back(static_cast<Event::Direction>(copy.memory), copy.bytes);
  }
  return copies;
}

std::map<std::string, std::size_t> commands_by_name(const Recording& run) {
  std::map<std::uint64_t, std::string> labels;
  for (const Event& label : run.all(Event::Kind::label)) labels[label.label] = label.text;
  std::map<std::string, std::size_t> counts;
  for (const Event& command : run.all(Event::Kind::submit)) ++counts[labels[command.label]];
  return counts;
}

std::size_t count_of(const Recording& run, Event::Kind kind, std::uint64_t memory) {
  return static_cast<std::size_t>(std::ranges::count(run.all(kind), memory, &Event::memory));
}

void expect_totals(const TracedRun& run, const std::string& device) {
  using enum Event::Direction;
  EXPECT_THAT(run.out, testing::EndsWith("786432\n"));
  EXPECT_EQ(run.err, "");
  EXPECT_THAT(run.all(Event::Kind::device), ElementsAre(testing::Field(&Event::text, device)));

  std::map<std::uint64_t, std::uint64_t> live;
  std::vector<std::uint64_t> sizes;
  for (const Event& event : run.events) {
    if (event.kind == Event::Kind::free) live.erase(event.address);
    if (event.kind != Event::Kind::allocate) continue;
    sizes.push_back(live[event.address] = event.bytes);
  }
  EXPECT_THAT(sizes, ElementsAre(2 * mebibyte, 6 * mebibyte, 4 * mebibyte));
  EXPECT_THAT(live, IsEmpty());
  EXPECT_THAT(copies_in(run), ElementsAre(Pair(to_device, mebibyte), Pair(within_device, mebibyte / 2),
                                          Pair(from_device, mebibyte / 4)));
  EXPECT_THAT(commands_by_name(run), ElementsAre(Pair(testing::EndsWith("idle()"), 10)));
  EXPECT_THAT(commands_and_waited(run), ElementsAre(Pair(13, 13)));
}

}  // namespace plimsoll::test

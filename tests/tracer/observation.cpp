#include "tracer/observation.hpp"

#include <cstdlib>
#include <set>

namespace plimsoll::test {

Words Observation::alarms() const {
  Words kinds;
  for (const auto& found : report.at("findings")) {
    if (found.at("alarm")) kinds.push_back(found.at("kind"));
  }
  return kinds;
}

nlohmann::json Observation::finding(const std::string& kind) const {
  for (const auto& found : report.at("findings")) {
    if (found.at("kind") == kind) return found;
  }
  throw std::runtime_error{"there is no " + kind + " among " + report.at("findings").dump()};
}

std::vector<std::uint64_t> Observation::bytes_of(Event::Kind kind) const {
  std::vector<std::uint64_t> bytes;
  for (const Event& event : all(kind)) bytes.push_back(event.bytes);
  return bytes;
}

std::vector<std::pair<Event::Direction, std::uint64_t>> Observation::copies() const {
  std::vector<std::pair<Event::Direction, std::uint64_t>> found;
  for (const Event& copy : all(Event::Kind::copy))
    found.emplace_back(static_cast<Event::Direction>(copy.memory), copy.bytes);
  return found;
}

Words Observation::labels_of(Event::Kind kind) const {
  std::map<std::uint64_t, std::string> texts;
  for (const Event& label : all(Event::Kind::label)) texts[label.label] = label.text;
  Words labels;
  for (const Event& event : all(kind)) labels.push_back(texts[event.label]);
  return labels;
}

Words Observation::devices() const {
  Words names;
  for (const Event& device : all(Event::Kind::device)) names.push_back(device.text);
  return names;
}

std::size_t Observation::count_of(Event::Notice notice) const {
  return static_cast<std::size_t>(
      std::ranges::count(all(Event::Kind::notice), number_of(notice), &Event::memory));
}

std::size_t Observation::objects_left() const {
  std::multiset<detail::Address> live;
  for (const Event& event : events) {
    if (event.kind == Event::Kind::create) live.insert(event.address);
    if (event.kind == Event::Kind::destroy) {
      EXPECT_EQ(live.erase(event.address), 1);
    }
  }
  return live.size();
}

std::uint64_t Observation::commands_left() const {
  std::map<std::uint64_t, std::uint64_t> finished;
  std::uint64_t left = 0;
  for (const Event& event : events) {
    if (event.kind == Event::Kind::submit || event.kind == Event::Kind::copy) ++left;
    if (event.kind == Event::Kind::complete || event.kind == Event::Kind::wait) {
      left -= event.other - std::exchange(finished[event.stream], event.other);
    }
  }
  return left;
}

std::uint64_t Observation::peak_in_flight() const {
  return report.at("processes").at(0).at("peak_in_flight");
}

Observation observe(const Words& command, const Words& options, const Words& environment) {
  const Scratch scratch;
  const std::string trace = scratch.path("trace");
  Words words = options;
  words.insert(words.begin(), {plimsoll_path(), "run", "--quiet", "--output", trace});
  words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());
  Finished finished = run_program(words, environment);
  return {{std::move(finished), Recording{trace}},
          nlohmann::json::parse(run_program({plimsoll_path(), "report", trace, "--json"}).out)};
}

std::string scene_program() {
  const char* const path = std::getenv("PLIMSOLL_TEST_PROGRAM");
  if (path == nullptr) throw std::runtime_error{"PLIMSOLL_TEST_PROGRAM is not set: run this through ctest"};
  return path;
}

Observation play(const std::string& scene, const Words& options) {
  Observation seen = observe({scene_program(), scene}, options);
  EXPECT_EQ(seen.status, 0) << scene << ": " << seen.err;
  return seen;
}

}  // namespace plimsoll::test

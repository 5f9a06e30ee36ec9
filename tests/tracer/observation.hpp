#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tracer/traced_run.hpp"

namespace plimsoll::test {

using detail::Event;
using detail::number_of;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

constexpr std::uint64_t mib = std::uint64_t{1} << 20U;

/// A run, with its trace and its report.
struct Observation : TracedRun {
  nlohmann::json report;

  /// The kinds of the findings that are alarms.
  [[nodiscard]] Words alarms() const;
  [[nodiscard]] nlohmann::json finding(const std::string& kind) const;
  [[nodiscard]] std::vector<std::uint64_t> bytes_of(Event::Kind kind) const;
  [[nodiscard]] std::vector<std::pair<Event::Direction, std::uint64_t>> copies() const;
  [[nodiscard]] Words labels_of(Event::Kind kind) const;
  [[nodiscard]] Words devices() const;
  [[nodiscard]] std::size_t count_of(Event::Notice notice) const;
  /// Objects that were created and never destroyed, and commands that were never seen to finish.
  [[nodiscard]] std::size_t objects_left() const;
  [[nodiscard]] std::uint64_t commands_left() const;
  [[nodiscard]] std::uint64_t peak_in_flight() const;
};

Observation observe(const Words& command, const Words& options = {}, const Words& environment = {});

/// The program in PLIMSOLL_TEST_PROGRAM, which plays the scenes of scenes.hpp.
std::string scene_program();
/// Expects that the program ends well.
Observation play(const std::string& scene, const Words& options = {});

}  // namespace plimsoll::test

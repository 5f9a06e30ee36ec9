#include "analysis/report/findings.hpp"

#include <fmt/format.h>

#include <plimsoll/size.hpp>
#include <set>

namespace plimsoll::detail::report {
namespace {

constexpr std::string_view ping_pong_remedy =
    "Keep the data on the device between kernels, and copy only what the host reads or changes.";
constexpr std::string_view small_copies_remedy =
    "Gather the pieces and copy them at once: below 32 KiB, a copy's time is mostly its fixed cost.";

void report_advice(Case& found) {
  for (const auto& [key, advice] : found.state.copies().advice()) {
    const auto& [kind, site] = key;
    const bool is_ping_pong = kind == Finding::Kind::ping_pong;
    found.findings.push_back(
        {.kind = kind,
         .bytes = advice.buffers.bytes,
         .count = advice.buffers.count,
         .site = site,
         .evidence = fmt::format("{} kept moving {}, and had moved {} when that was noticed.",
                                 counted(advice.buffers.count, "buffer"),
                                 is_ping_pong ? "back and forth" : "in small pieces",
                                 format_size(advice.buffers.bytes)),
         .remedy = is_ping_pong ? "Keep the work in one place, or open views that only read or only write."
                                : "Open or prefetch one larger part.",
         .device = advice.device->summary().name});
  }
}

}  // namespace

std::string_view noun_for(std::uint64_t object) {
  static constexpr auto nouns = std::to_array<std::string_view>(
      {"block", "event", "stream", "context", "program", "kernel", "graph", "object"});
  return nouns.at(object);
}

void Case::add(Finding finding, const Origin& origin) {
  Place place = state.stacks().place_of(origin);
  finding.site = std::move(place.site);
  finding.stack = std::move(place.stack);
  findings.push_back(std::move(finding));
}

void find_wasteful_copies(Case& found) {
  report_advice(found);
  // Under a run, the copies of a buffer that has spoken for itself are seen as well.
  const auto was_advised = [&](Finding::Kind kind) {
    const auto& advice = found.state.copies().advice();
    const auto first = advice.lower_bound({kind, ""});
    return first != advice.end() && first->first.first == kind;
  };
  for (const auto& [stack, waste] : found.state.copies().waste()) {
    const auto [trips, trip_bytes] = waste.round_trips;
    if (trips != 0 && !was_advised(Finding::Kind::ping_pong)) {
      found.add({.kind = Finding::Kind::ping_pong,
                 .bytes = trip_bytes,
                 .count = trips,
                 .evidence = fmt::format("Data made {} between the same two places, which moved {}.",
                                         counted(trips, "round trip"), format_size(trip_bytes)),
                 .remedy = std::string{ping_pong_remedy},
                 .device = waste.device->summary().name},
                {.stack = stack});
    }
    const auto [copies, bytes] = waste.small;
    const bool is_in_framework = found.state.stacks().callers(stack).has_framework;
    if (copies >= (is_in_framework ? rules::small_copies_in_framework : rules::small_copies) &&
        !was_advised(Finding::Kind::small_copies)) {
      found.add({.kind = Finding::Kind::small_copies,
                 .bytes = bytes,
                 .count = copies,
                 .evidence =
                     fmt::format("{} of {} on average came in runs of up to {}, with no kernel between them.",
                                 counted(copies, "transfer"), format_size(bytes / copies), waste.longest_run),
                 .remedy = std::string{small_copies_remedy},
                 .device = waste.device->summary().name},
                {.stack = stack});
    }
  }
}

std::vector<Finding> findings_of(Case found) {
  for (const auto find : {find_leaks, find_backlogs, find_driver_growth, find_churn, find_wasteful_copies,
                          find_vendor_memory, find_failures, find_overflow}) {
    find(found);
  }
  return std::move(found.findings);
}

Finding nothing_seen_in(const Trace& trace, std::span<const Process> processes) {
  std::set<std::string_view> libraries;
  std::set<std::string_view> notices;
  for (const Process& process : processes) {
    for (const auto& [name, value] : process.facts) {
      if (name == "library" && libraries.size() < 16) libraries.insert(file_name_of(value));
    }
    if (!process.notices.empty() && notices.size() < 4) notices.insert(process.notices.front());
  }
  Finding finding{.kind = Finding::Kind::nothing_seen, .is_alarm = !libraries.empty()};
  finding.evidence = fmt::format(
      "No allocation or command was seen in {}, {}. This says nothing about the program's memory.",
      trace.path,
      libraries.empty() ? "and no GPU driver is known to have been loaded"
                        : fmt::format("though the program loaded {}", fmt::join(libraries, ", ")));
  for (const std::string_view notice : notices)
    finding.evidence += fmt::format(" The tracer said: {}.", notice);
  finding.remedy =
      "Check that the program reaches its GPU code and finds a device, and that nothing on the way clears "
      "the "
      "environment, as sudo and containers do.";
  return finding;
}

}  // namespace plimsoll::detail::report

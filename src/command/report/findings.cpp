#include "command/report/findings.hpp"

#include <fmt/format.h>

#include <set>

namespace plimsoll::detail::report {

std::string_view noun_for(std::uint64_t object) {
  static constexpr auto nouns = std::to_array<std::string_view>(
      {"block", "event", "stream", "context", "program", "kernel", "graph", "object"});
  return nouns.at(object);
}

void ProcessFindings::add(Finding finding, const SiteKey& origin) {
  Place place = state.stacks().place_of(origin);
  finding.site = std::move(place.site);
  finding.stack = std::move(place.stack);
  findings.push_back(std::move(finding));
}

std::vector<Finding> findings_of(ProcessFindings found) {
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

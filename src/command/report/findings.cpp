#include "command/report/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "command/report/rules.hpp"
#include "command/report/trace_analysis.hpp"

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

std::vector<FindingGroup> groups_of(const std::vector<Finding>& findings) {
  struct Alike {
    /// The first finding of each place goes to the first of these groups, its second to the next, and so on.
    std::vector<std::size_t> groups;
    std::map<std::pair<std::size_t, std::string_view>, std::size_t> counts_by_place;
  };
  std::map<std::tuple<Finding::Kind, bool, std::string_view>, Alike> known;
  std::vector<FindingGroup> groups;
  for (const Finding& finding : findings) {
    Alike& alike = known[{finding.kind, finding.is_alarm, finding.site}];
    // Without a process, it is about a whole trace, which has only one such.
    const std::size_t turn =
        finding.process ? alike.counts_by_place[{*finding.process, finding.device}]++ : 0;
    if (turn == alike.groups.size()) {
      alike.groups.push_back(groups.size());
      groups.emplace_back();
    }
    groups[alike.groups[turn]].push_back(&finding);
  }
  return groups;
}

void order_findings(Report& report) {
  std::ranges::stable_sort(report.findings, [](const Finding& a, const Finding& b) {
    return std::tie(b.is_alarm, a.kind, b.bytes, b.count) < std::tie(a.is_alarm, b.kind, a.bytes, a.count);
  });
  std::map<Finding::Kind, std::size_t> counts;
  std::vector<bool> is_kept(report.findings.size());
  for (const FindingGroup& group : groups_of(report.findings)) {
    if (++counts[group.front()->kind] > rules::most_findings_of_a_kind) continue;
    for (const Finding* finding : group)
      is_kept[static_cast<std::size_t>(finding - report.findings.data())] = true;
  }
  std::vector<Finding> kept;
  for (std::size_t index = 0; index < is_kept.size(); ++index) {
    if (is_kept[index]) kept.push_back(std::move(report.findings[index]));
  }
  report.findings = std::move(kept);
  for (const auto& [kind, count] : counts) {
    if (count <= rules::most_findings_of_a_kind) continue;
    report.warnings.push_back(fmt::format("only the largest {} of {} findings of the kind {} are listed",
                                          rules::most_findings_of_a_kind, count, name_of(kind)));
  }
}

}  // namespace plimsoll::detail::report

#include "command/report/finding_groups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "command/report/rules.hpp"

namespace plimsoll::detail::report {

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

#pragma once

#include "command/report/report.hpp"

namespace plimsoll::detail::report {

/// Ranks mostly have the same faults. A group has one kind and site, in different processes or devices.
using FindingGroup = std::vector<const Finding*>;

/// In the order of their first members.
std::vector<FindingGroup> groups_of(const std::vector<Finding>& findings);

/// Sorts the findings, and keeps the largest groups of each kind. It warns of the others.
void order_findings(Report& report);

}  // namespace plimsoll::detail::report

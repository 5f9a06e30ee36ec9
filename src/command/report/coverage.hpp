#pragma once

#include "command/report/report.hpp"

namespace plimsoll::detail::report {

/// Fills in Report::unseen, and warns where a run's budget left most of the program's memory alone.
void note_coverage(Report& report);

}  // namespace plimsoll::detail::report

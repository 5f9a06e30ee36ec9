#pragma once

#include "command/report/report.hpp"

namespace plimsoll::detail::report {

/// Names the processes and weighs them against each other. It warns of ranks that are missing or come twice.
void line_up_processes(Report& report);

}  // namespace plimsoll::detail::report

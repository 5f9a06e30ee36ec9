#pragma once

#include "command/report/report.hpp"
#include "support/trace/reader.hpp"

// These are the steps of make_report.

namespace plimsoll::detail::report {

/// Appends one trace to the report: its processes, findings, routes and warnings. Throws Error.
void add_trace(TraceReader& reader, const std::string& path, Report& report, const Progress& progress);

/// Once all traces are in: sums them up, orders them, and brings the report down to its size.
void conclude(Report& report);

/// Fills in Report::unseen, and warns where a run's budget left most of the program's memory alone.
void note_coverage(Report& report);

/// Names the processes and weighs them against each other. It warns of ranks that are missing or come twice.
void line_up_processes(Report& report);

/// Sorts the findings, and keeps the largest groups of each kind. It warns of the others.
void order_findings(Report& report);

}  // namespace plimsoll::detail::report

#pragma once

#include "command/report/report.hpp"
#include "support/trace/reader.hpp"

namespace plimsoll::detail::report {

/// Appends one trace to the report: its processes, findings, routes and warnings. Throws Error.
void add_trace(TraceReader& reader, const std::string& path, Report& report, const Progress& progress);

/// Once all traces are in: sums them up, orders them, and brings the report down to its size.
void conclude(Report& report);

}  // namespace plimsoll::detail::report

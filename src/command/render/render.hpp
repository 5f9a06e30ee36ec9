#pragma once

#include <cstdio>
#include <string>

#include "command/render/comparison.hpp"
#include "command/report/report.hpp"

/// The forms of a report. In each, text from a trace stays text. A null `comparison` is left out.
namespace plimsoll::detail::report {

/// The few lines that follow a run, each ended by a newline: how it ended, its peak and least budget, the
/// alarms, the warnings, and how to get the whole report.
std::string render_summary(const Report& report);

std::string render_text(const Report& report, const Comparison* comparison);

/// docs/report.md lists the keys.
std::string render_json(const Report& report, const Comparison* comparison);

/// One HTML file of less than 10 MB that needs no other. It says what it leaves out to stay so small.
std::string render_page(const Report& report, const Comparison* comparison);

/// Plain text for a vendor. It names the program, but not its arguments or the host.
std::string render_bug_report(const Report& report);

/// Reads the report's traces again, and writes their events in Chrome's JSON format. Its memory grows with
/// the live blocks and the streams, not with the events. Throws Error or std::system_error.
void write_perfetto(const Report& report, std::FILE* file, const Progress& progress = {});

}  // namespace plimsoll::detail::report

#pragma once

#include <string_view>
#include <vector>

#include "command/report/report.hpp"
#include "support/trace/event.hpp"

/// Each of these throws std::logic_error if a report breaks a promise of report.hpp.
namespace plimsoll::test {

void check_report(const detail::report::Report& report);
detail::report::Report checked_report(const std::vector<std::vector<detail::Event>>& traces);

/// Reads the bytes as a file, for a report and for a replay. Returns whether there was a report and not an
/// Error.
bool fuzz_readers(std::string_view bytes);
/// Takes any bytes as events, which no checksum keeps from the analysis.
bool fuzz_analysis(std::string_view bytes);

}  // namespace plimsoll::test

#pragma once

#include <string>
#include <string_view>

#include "analysis/report/amounts.hpp"
#include "analysis/report/report.hpp"

namespace plimsoll::detail::report::wording {

/// With escapes for invalid bytes and for all that a terminal would obey or hide.
std::string printable(std::string_view text);
/// At most `most_bytes`: the middle gives way to dots, between whole characters.
std::string shortened(std::string_view text, std::size_t most_bytes);
/// In characters.
std::size_t width_of(std::string_view text);
/// Printable lines of at most 100 columns, unless one word is longer. `lead` starts the first, and `indent`
/// spaces the others.
std::string paragraph(std::string_view lead, std::size_t indent, std::string_view text);

/// Such as "1,024".
std::string grouped(std::uint64_t count);
std::string duration(std::uint64_t time_ns);

/// Such as "leak: 64 MiB at solve (main.cpp:12)".
std::string headline(const Finding& finding);
std::string least_budget(std::uint64_t bytes, bool is_floor);
/// Empty if nothing overflowed.
std::string overflow_cost(const Device& device);
std::string imbalance(const Balance& balance);

/// Ranks mostly have the same faults. A group has one kind and site, in different processes or devices.
std::vector<std::vector<const Finding*>> groups_of_findings(const Report& report);
/// The headline and the place of the first, and how many others there are.
std::string headline(const Report& report, const std::vector<const Finding*>& group);

bool has_seen_nothing(const Report& report);

}  // namespace plimsoll::detail::report::wording

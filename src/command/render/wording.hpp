#pragma once

#include <string>
#include <string_view>

#include "command/report/amounts.hpp"
#include "command/report/printable.hpp"
#include "command/report/report.hpp"

namespace plimsoll::detail::report::wording {

/// At most `most_bytes`: the middle gives way to dots, between whole characters.
std::string shortened(std::string_view text, std::size_t most_bytes);
/// In characters.
std::size_t width_of(std::string_view text);
/// Printable lines of at most 100 columns, unless one word is longer. `lead` starts the first, and `indent`
/// spaces the others.
std::string paragraph(std::string_view lead, std::size_t indent, std::string_view text);

/// Such as "1,024".
std::string grouped(std::uint64_t count);

/// Such as "leak: 64 MiB at solve (main.cpp:12)".
std::string headline(const Finding& finding);
/// Such as "2 GiB of device memory".
std::string peak(const Report& report);
std::string least_budget(const Report& report);
/// Empty if nothing overflowed.
std::string overflow_cost(const Device& device);
std::string imbalance(const Balance& balance);

/// The headline and the place of the first, and how many others there are.
std::string headline(const Report& report, const FindingGroup& group);

/// What "no problem found" rests on, to follow those words.
std::string extent_of_search(const Report& report);
bool has_seen_nothing(const Report& report);

/// Such as "cuda:0, NVIDIA H100, 80 GiB".
std::string describe_device(const Device& device);

/// The devices, versions and settings of all processes, each once, with those of one name together.
std::vector<Fact> environment_of(const Report& report);

}  // namespace plimsoll::detail::report::wording

#pragma once

#include <nlohmann/json.hpp>

#include "command/render/comparison.hpp"

/// The pieces of `plimsoll report --json`, on which the page also builds. Their keys are public.
namespace plimsoll::detail::report::json {

using Value = nlohmann::ordered_json;

/// All but the lists `findings` and `processes`, which are empty.
Value outline(const Report& report, const Comparison* comparison);
Value of(const Report& report, const Finding& finding);
Value of(const Process& process);
Value of_fact(const Fact& fact);

/// Invalid UTF-8 is replaced. It is all ASCII, so no terminal finds anything to obey in it.
std::string written(const Value& value, int indent = -1);

}  // namespace plimsoll::detail::report::json

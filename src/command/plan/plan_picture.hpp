#pragma once

#include "command/plan/plan_table.hpp"

namespace plimsoll::detail {

/// Browsers become slow beyond this. A picture leaves out the buffers that would be smallest, and says so.
constexpr std::size_t most_drawn_buffers = 20'000;

/// An SVG of address against time, in which each buffer has a tooltip.
void write_plan_svg(const PlanTable& table, const Plan& plan, std::optional<std::size_t> capacity_bytes,
                    std::FILE* file);

}  // namespace plimsoll::detail

#pragma once

#include <plimsoll/planner.hpp>
#include <span>

namespace plimsoll::detail::planner {

/// The buffers must have no flaw. The plan is not checked.
plimsoll::Plan solve(std::span<const PlanBuffer> buffers, const PlanOptions& options);

}  // namespace plimsoll::detail::planner

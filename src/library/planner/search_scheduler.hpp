#pragma once

#include <chrono>

#include "library/planner/shared_best.hpp"

namespace plimsoll::detail::planner {

/// Has searchers improve the best plan, on threads of their own, until it is settled, a limit is reached or
/// the progress callback says so. The time limit counts from `start`. Returns the work done.
std::uint64_t improve(SharedBest& best, const PlanOptions& options,
                      std::chrono::steady_clock::time_point start);

}  // namespace plimsoll::detail::planner

#include <plimsoll/planner.hpp>
#include <stdexcept>

#include "library/device/transfers_in_flight.hpp"
#include "library/planner/solver.hpp"
#include "library/planner/validator.hpp"
#include "support/base/error.hpp"

namespace plimsoll {

Plan make_plan(const std::vector<PlanBuffer>& buffers, const PlanOptions& options) {
  const detail::UnwindGuard guard;
  if (const auto flaw = detail::planner::find_flaw_in_problem(buffers)) {
    throw Error{ErrorCode::invalid_argument, flaw->sentence()};
  }
  Plan plan = detail::planner::solve(buffers, options);
  if (const auto flaw = detail::planner::find_flaw_in_plan(buffers, plan.offsets, plan.peak_bytes)) {
    throw std::logic_error{"the planner made a wrong plan: " + flaw->sentence()};
  }
  return plan;
}

std::optional<std::string> check_plan(const std::vector<PlanBuffer>& buffers,
                                      const std::vector<std::size_t>& offsets,
                                      std::optional<std::size_t> capacity_bytes) {
  if (offsets.size() != buffers.size()) {
    return fmt::format("there are {} offsets for {} buffers", offsets.size(), buffers.size());
  }
  auto flaw = detail::planner::find_flaw_in_problem(buffers);
  if (!flaw) flaw = detail::planner::find_flaw_in_plan(buffers, offsets, capacity_bytes.value_or(SIZE_MAX));
  return flaw ? std::optional{flaw->sentence()} : std::nullopt;
}

}  // namespace plimsoll

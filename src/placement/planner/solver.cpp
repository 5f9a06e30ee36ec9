#include "placement/planner/solver.hpp"

#include <algorithm>
#include <numeric>

#include "placement/planner/occupancy.hpp"
#include "placement/planner/skyline.hpp"

namespace plimsoll::detail::planner {

Plan solve(std::span<const PlanBuffer> buffers, const PlanOptions& options) {
  std::vector<std::int64_t> moments;
  const Problem problem = make_problem(buffers, moments);
  std::vector<Index> order(problem.items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](Index i) { return problem.items[i].hull.length(); });
  Offsets best;
  Skyline{problem}.place(order, best);

  std::ranges::stable_sort(order, std::greater{}, [&](Index i) {
    return std::pair{problem.items[i].is_pinned(), problem.items[i].bytes};
  });
  Offsets by_size(order.size());
  Occupancy occupancy{problem};
  for (const Index index : order) {
    const Item& item = problem.items[index];
    by_size[index] = item.is_pinned() ? item.pin : occupancy.lowest_fit(item);
    occupancy.add(item, by_size[index]);
  }
  if (problem.peak_of(by_size) < problem.peak_of(best)) best = by_size;

  Plan plan;
  const SectionBound fullest = fullest_section(problem);
  plan.lower_bound_bytes = static_cast<std::size_t>(fullest.bytes);
  for (const PlanBuffer& buffer : buffers) {
    plan.offsets.push_back(buffer.pinned_offset.value_or(0));
    plan.lower_bound_bytes = std::max(plan.lower_bound_bytes, plan.offsets.back() + buffer.bytes);
  }
  plan.peak_bytes = std::max(plan.lower_bound_bytes, static_cast<std::size_t>(problem.peak_of(best)));
  for (Index index = 0; index < problem.item_count(); ++index) {
    plan.offsets[problem.items[index].origin] = static_cast<std::size_t>(best[index]);
  }
  for (const Index index : order) {
    for (const Span piece : problem.pieces_of(problem.items[index])) {
      if (piece.meets({fullest.section, fullest.section + 1})) {
        plan.tightest_buffers.push_back(problem.items[index].origin);
      }
    }
  }
  if (!moments.empty()) plan.tightest_moment = moments[fullest.section];
  const std::size_t capacity_bytes = options.capacity_bytes.value_or(plan.peak_bytes);
  if (plan.peak_bytes <= capacity_bytes) plan.fits = true;
  if (plan.lower_bound_bytes > capacity_bytes) plan.fits = false;
  return plan;
}

}  // namespace plimsoll::detail::planner

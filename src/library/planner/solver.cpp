#include "library/planner/solver.hpp"

#include <algorithm>

#include "library/planner/compaction.hpp"
#include "library/planner/shared_best.hpp"
#include "library/planner/skyline.hpp"

namespace plimsoll::detail::planner {
namespace {

Offsets first_plan(const Problem& problem) {
  const auto longest_first = [&](Index index) {
    return std::pair{~problem.items[index].hull.length(), -problem.items[index].bytes};
  };
  Offsets offsets;
  WorkCounter unlimited;
  Skyline{problem}.place(order_by(problem, longest_first), offsets, unlimited);
  return offsets;
}

/// The buffers that take space in a section, largest first.
std::vector<std::size_t> buffers_in(const Problem& problem, Index section,
                                    std::span<const PlanBuffer> buffers) {
  std::vector<std::size_t> found;
  for (const Item& item : problem.items) {
    const auto is_there = [&](Span piece) { return piece.meets({section, section + 1}); };
    if (std::ranges::any_of(problem.pieces_of(item), is_there)) found.push_back(item.origin);
  }
  std::ranges::sort(found, {}, [&](std::size_t index) { return std::pair{~buffers[index].bytes, index}; });
  return found;
}

}  // namespace

plimsoll::Plan solve(std::span<const PlanBuffer> buffers, const PlanOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::int64_t> moments;
  const Problem problem = make_problem(buffers, moments);
  const SectionBound fullest = fullest_section(problem, {0, problem.section_count()});

  // One buffer may need more than any moment: through its pin, or because it is never live.
  const auto least_end = [](const PlanBuffer& buffer) {
    return static_cast<Bytes>(buffer.pinned_offset.value_or(0) + buffer.bytes);
  };
  const auto highest = std::ranges::max_element(buffers, {}, least_end);
  const Bytes lower_bound = std::max(fullest.bytes, buffers.empty() ? 0 : least_end(*highest));
  std::optional<Bytes> capacity;
  if (options.capacity_bytes) {
    capacity = static_cast<Bytes>(std::min<std::size_t>(*options.capacity_bytes, unbounded));
  }

  SharedBest best{problem, first_plan(problem), lower_bound, capacity};
  plimsoll::Plan plan{.work_done = improve(best, options, start)};
  plan.peak_bytes = static_cast<std::size_t>(best.peak());
  plan.lower_bound_bytes = static_cast<std::size_t>(best.lower_bound());
  if (!capacity || best.is_settled()) plan.fits = best.peak() <= capacity.value_or(unbounded);
  plan.offsets.reserve(buffers.size());
  for (const PlanBuffer& buffer : buffers) plan.offsets.push_back(buffer.pinned_offset.value_or(0));
  for (Index index = 0; index < problem.item_count(); ++index) {
    plan.offsets[problem.items[index].origin] = static_cast<std::size_t>(best.offsets()[index]);
  }

  const std::optional<Span> hardest = best.hardest_sections();
  if (!hardest && lower_bound > fullest.bytes) {
    plan.tightest_moment = highest->lifetime.lower;
    plan.tightest_buffers = {static_cast<std::size_t>(highest - buffers.begin())};
  } else if (!moments.empty()) {
    const Index section = hardest ? fullest_section(problem, *hardest).section : fullest.section;
    plan.tightest_moment = moments[section];
    plan.tightest_buffers = buffers_in(problem, section, buffers);
  }
  return plan;
}

}  // namespace plimsoll::detail::planner

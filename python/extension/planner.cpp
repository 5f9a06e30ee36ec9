#include <plimsoll/planner.hpp>

#include "binding.hpp"

namespace plimsoll::python {
namespace {

using Moments = std::pair<std::int64_t, std::int64_t>;
using PlanRow =
    std::tuple<Moments, std::size_t, std::size_t, std::optional<std::size_t>, std::vector<Moments>>;

std::vector<PlanBuffer> plan_buffers(const std::vector<PlanRow>& rows) {
  std::vector<PlanBuffer> buffers;
  buffers.reserve(rows.size());
  for (const auto& [lifetime, bytes, alignment, pinned_offset, gaps] : rows) {
    buffers.push_back({{lifetime.first, lifetime.second}, bytes, alignment, pinned_offset});
    for (const auto& [lower, upper] : gaps) buffers.back().gaps.push_back({lower, upper});
  }
  return buffers;
}

nb::tuple plan_rows(const std::vector<PlanRow>& rows, std::optional<std::size_t> capacity_bytes,
                    std::optional<std::int64_t> time_limit_ns, std::optional<std::uint64_t> work_limit,
                    std::uint64_t seed, unsigned thread_count, nb::handle progress) {
  PlanOptions options{
      .capacity_bytes = capacity_bytes, .work_limit = work_limit, .seed = seed, .thread_count = thread_count};
  if (time_limit_ns) options.time_limit = std::chrono::nanoseconds{*time_limit_ns};
  // An exception, such as that of Ctrl-C, ends the search and is raised afterwards.
  std::exception_ptr raised;
  options.progress = [&](const PlanProgress& now) {
    if (raised) return false;
    const WithGil acquired;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error{};
      return nb::cast<bool>(call_python(progress, now.peak_bytes, now.lower_bound_bytes, now.fraction));
    } catch (const nb::python_error&) {
      raised = std::current_exception();
      return false;
    }
  };
  const Plan plan = without_gil([&] { return make_plan(plan_buffers(rows), options); });
  if (raised) std::rethrow_exception(raised);
  return nb::make_tuple(plan.offsets, plan.peak_bytes, plan.lower_bound_bytes, plan.fits,
                        plan.tightest_moment, plan.tightest_buffers, plan.work_done);
}

}  // namespace

void bind_planner(nb::module_& module) {
  module.def("make_plan", plan_rows, "rows"_a, "capacity_bytes"_a.none(), "time_limit_ns"_a.none(),
             "work_limit"_a.none(), "seed"_a, "thread_count"_a, "progress"_a);
  module.def(
      "check_plan",
      [](const std::vector<PlanRow>& rows, const std::vector<std::size_t>& offsets,
         std::optional<std::size_t> capacity_bytes) {
        return check_plan(plan_buffers(rows), offsets, capacity_bytes);
      },
      "rows"_a, "offsets"_a, "capacity_bytes"_a.none(), Unlocked{});
}

}  // namespace plimsoll::python

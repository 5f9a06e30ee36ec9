#include "command/report/trace_analysis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <plimsoll/size.hpp>
#include <set>

#include "command/report/libraries.hpp"

namespace plimsoll::detail::report {
namespace {

bool runs_onemkl_on_processor(const Process& process) {
  const auto is_onemkl = [](const Fact& fact) {
    return fact.name == "library" && file_name_of(fact.value).starts_with("libmkl_sycl");
  };
  const auto is_processor = [](const Fact& fact) {
    return fact.name.starts_with("sycl:") && fact.name.ends_with(" type") && fact.value == "CPU";
  };
  return std::ranges::any_of(process.facts, is_onemkl) && std::ranges::any_of(process.facts, is_processor);
}

/// Most programs pin some memory, which is worth a word only if it is all they take or more than the budget.
std::uint64_t host_bytes_beyond_budget(const Process& process) {
  std::uint64_t bytes = 0;
  for (const Device& device : process.devices) {
    if (!device.budget_bytes) continue;
    if (process.totals.peak_live_bytes == 0 || device.peak_pinned_bytes > *device.budget_bytes)
      bytes = std::max(bytes, device.peak_pinned_bytes);
  }
  return bytes;
}

}  // namespace

void note_coverage(Report& report) {
  constexpr std::size_t most_unseen = 16;
  std::set<std::string> unseen;
  std::uint64_t host_bytes = 0;
  for (const Process& process : report.processes) {
    if (unseen.size() < most_unseen) unseen.insert(process.unseen.begin(), process.unseen.end());
    if (runs_onemkl_on_processor(process)) {
      unseen.insert(
          "oneMKL works on SYCL's CPU device through host tasks and the host's allocator, so its "
          "calls, their backlog and their memory are not seen");
    }
    const bool has_budget = !value_of_fact(report.traces.at(process.trace).facts, "budget").empty();
    if (has_budget && process.outside_budget.empty())
      host_bytes = std::max(host_bytes, host_bytes_beyond_budget(process));
  }
  report.unseen.assign(unseen.begin(), unseen.end());
  if (host_bytes != 0) {
    report.warnings.push_back(
        fmt::format("--budget does not cover the {} of host memory that the program "
                    "pinned or lent to the device",
                    format_size(host_bytes)));
  }
}

}  // namespace plimsoll::detail::report

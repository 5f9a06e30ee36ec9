#include "command/report/report.hpp"

#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "command/report/amounts.hpp"
#include "command/report/printable.hpp"
#include "command/report/rules.hpp"
#include "command/report/series.hpp"
#include "command/report/trace_analysis.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail::report {
namespace {

void sum_up(Report& report) {
  for (const Process& process : report.processes) {
    for (const auto total :
         {&Totals::allocations, &Totals::frees, &Totals::failures, &Totals::allocated_bytes, &Totals::copies,
          &Totals::copied_bytes, &Totals::submissions, &Totals::waits, &Totals::waited_ns}) {
      add_to(report.totals.*total, process.totals.*total);
    }
    raise_to(report.totals.peak_live_bytes, process.totals.peak_live_bytes);
    for (const Device& device : process.devices) {
      if (device.is_system()) continue;
      raise_to(report.least_budget_bytes, device.least_budget_bytes);
      raise_to(report.least_budget_with_heap_bytes, device.least_budget_with_heap_bytes);
      if (device.is_least_budget_a_floor) report.is_least_budget_a_floor = true;
    }
  }
}

void merge_routes(std::vector<Route>& routes) {
  std::map<std::pair<std::string, std::string>, Route> merged;
  for (const Route& route : std::exchange(routes, {})) {
    Route& sum = merged.try_emplace({route.from, route.to}, Route{route.from, route.to}).first->second;
    sum.copies += route.copies;
    sum.small_copies += route.small_copies;
    add_to(sum.bytes, route.bytes);
  }
  for (auto& [ends, route] : merged) routes.push_back(std::move(route));
  std::ranges::stable_sort(routes, std::greater{}, &Route::bytes);
  routes.resize(std::min(routes.size(), rules::most_routes));
}

/// The largest size to which each of `sizes` may be cut so that they add up to at most `total`, and at
/// least 1.
std::size_t fair_share(std::vector<std::size_t> sizes, std::size_t total) {
  std::ranges::sort(sizes);
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    const std::size_t share = total / (sizes.size() - index);
    if (sizes[index] > share) return std::max<std::size_t>(share, 1);
    total -= sizes[index];
  }
  return SIZE_MAX;
}

void bound_size(Report& report) {
  std::vector<Series*> series;
  std::vector<Holders*> trees;
  for (Process& process : report.processes) {
    series.push_back(&process.host_resident);
    for (Device& each : process.devices) {
      series.insert(series.end(), {&each.live, &each.held, &each.driver, &each.overflowed, &each.in_flight,
                                   &each.unwaited});
      if (auto& paging = each.paging)
        series.insert(series.end(), {&paging->on_host, &paging->evicted, &paging->loaded, &paging->lost});
      trees.push_back(&each.at_peak);
      if (each.first_failure) trees.push_back(&each.first_failure->holders);
      if (each.last_failure) trees.push_back(&each.last_failure->holders);
    }
  }
  std::vector<std::size_t> sizes(series.size());
  std::ranges::transform(series, sizes.begin(), [](const Series* each) { return each->points.size(); });
  const std::size_t most_points = fair_share(sizes, rules::most_points);
  for (Series* each : series) thin(*each, most_points);

  sizes.resize(trees.size());
  std::ranges::transform(trees, sizes.begin(), [](const Holders* each) { return each->nodes.size(); });
  const std::size_t most_nodes = fair_share(sizes, rules::most_nodes);
  for (Holders* each : trees) {
    each->nodes.resize(std::min(each->nodes.size(), most_nodes));
    each->sites.resize(std::min(each->sites.size(), std::max(most_nodes, Holders::listed_sites)));
  }
}

void read_traces(const std::vector<std::string>& paths, Report& report, const Progress& progress) {
  std::set<std::filesystem::path> files;
  for (const std::string& path : paths) {
    std::error_code is_no_file;
    if (!files.insert(std::filesystem::canonical(path, is_no_file)).second && !is_no_file) {
      fail(ErrorCode::invalid_argument, "{} is named twice, and would be counted twice", path);
    }
  }
  for (const std::string& path : paths) {
    add_trace(*open_trace(path), path, report, progress);
    // Thousands of ranks must not each keep their full detail until the end.
    if (report.traces.size() % 64 == 0) bound_size(report);
  }
}

}  // namespace

void conclude(Report& report) {
  line_up_processes(report);
  sum_up(report);
  note_coverage(report);
  merge_routes(report.routes);
  order_findings(report);
  bound_size(report);
}

Report make_report(const std::vector<std::string>& paths, const Progress& progress) {
  Report report;
  try {
    read_traces(paths, report, progress);
  } catch (const Error& error) {
    // The names of a stranger's files are as little to be trusted as their contents.
    fail(error.code(), "{}", printable(error.what()));
  }
  conclude(report);
  return report;
}

}  // namespace plimsoll::detail::report

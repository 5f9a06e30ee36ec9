#include "analysis/report/report.hpp"

#include <fmt/core.h>

#include <map>
#include <tuple>
#include <utility>

#include "analysis/report/amounts.hpp"
#include "analysis/report/libraries.hpp"
#include "analysis/report/rules.hpp"
#include "analysis/report/series.hpp"
#include "analysis/report/trace_analysis.hpp"

namespace plimsoll::detail::report {
namespace {

void name_processes(Report& report) {
  std::map<std::string, std::size_t> uses;
  for (Process& process : report.processes) {
    const std::string_view program =
        file_name_of(std::string_view{process.command}.substr(0, process.command.find(' ')));
    if (process.rank) {
      process.name = fmt::format("rank {}", *process.rank);
    } else if (!program.empty()) {
      process.name = fmt::format("{} (pid {})", program, process.id);
    } else {
      process.name = file_name_of(report.traces.at(process.trace).path);
    }
    if (const std::size_t use = ++uses[process.name]; use > 1) process.name += fmt::format(" #{}", use);
  }
}

void sum_up(Report& report) {
  for (const Process& process : report.processes) {
    for (const auto total :
         {&Totals::allocations, &Totals::frees, &Totals::failures, &Totals::allocated_bytes, &Totals::copies,
          &Totals::copied_bytes, &Totals::submissions, &Totals::waits, &Totals::waited_ns}) {
      add_to(report.totals.*total, process.totals.*total);
    }
    raise_to(report.totals.peak_live_bytes, process.totals.peak_live_bytes);
    for (const Device& device : process.devices) {
      raise_to(report.least_budget_bytes, device.least_budget_bytes);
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

std::optional<Balance> balance_of(const std::vector<Process>& processes) {
  // A rank that allocated nothing is the worst imbalance. A launcher or a helper without a rank is none.
  const bool has_ranks =
      std::ranges::any_of(processes, [](const Process& each) { return each.rank.has_value(); });
  std::map<std::uint64_t, Balance::Member> members;
  for (std::size_t index = 0; index < processes.size(); ++index) {
    const Process& process = processes[index];
    if (has_ranks ? !process.rank : process.totals.peak_live_bytes == 0) continue;
    const Balance::Member member{process.rank ? fmt::format("rank {}", *process.rank) : process.name, index,
                                 process.totals.peak_live_bytes};
    Balance::Member& known = members.try_emplace(process.rank.value_or(index), member).first->second;
    if (member.peak_live_bytes > known.peak_live_bytes) known = member;
  }
  Balance balance;
  std::uint64_t sum = 0;
  for (auto& [key, member] : members) {
    add_to(sum, member.peak_live_bytes);
    balance.members.push_back(std::move(member));
  }
  if (members.size() < 2 || sum == 0) return std::nullopt;
  const auto largest = std::ranges::max_element(balance.members, {}, &Balance::Member::peak_live_bytes);
  balance.largest = static_cast<std::size_t>(largest - balance.members.begin());
  balance.mean_bytes = sum / members.size();
  balance.imbalance = ratio(largest->peak_live_bytes, sum) * static_cast<double>(members.size());
  return balance;
}

void order_findings(Report& report) {
  std::ranges::stable_sort(report.findings, [](const Finding& a, const Finding& b) {
    return std::tie(b.is_alarm, a.kind, b.bytes, b.count) < std::tie(a.is_alarm, b.kind, a.bytes, a.count);
  });
  std::array<std::size_t, Finding::names.size()> counts{};
  for (Finding& finding : std::exchange(report.findings, {})) {
    if (++counts.at(static_cast<std::size_t>(finding.kind)) <= rules::most_findings_of_a_kind) {
      report.findings.push_back(std::move(finding));
    }
  }
  for (std::size_t kind = 0; kind < counts.size(); ++kind) {
    if (counts.at(kind) <= rules::most_findings_of_a_kind) continue;
    report.warnings.push_back(fmt::format("only the largest {} of {} findings of the kind {} are listed",
                                          rules::most_findings_of_a_kind, counts.at(kind),
                                          Finding::names.at(kind)));
  }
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
  for (Holders* each : trees) each->nodes.resize(std::min(each->nodes.size(), most_nodes));
}

}  // namespace

void conclude(Report& report) {
  name_processes(report);
  sum_up(report);
  merge_routes(report.routes);
  report.balance = balance_of(report.processes);
  order_findings(report);
  bound_size(report);
}

Report make_report(const std::vector<std::string>& paths, const Progress& progress) {
  Report report;
  for (const std::string& path : paths) {
    add_trace(*open_trace(path), path, report, progress);
    // Thousands of ranks must not each keep their full detail until the end.
    if (report.traces.size() % 64 == 0) bound_size(report);
  }
  conclude(report);
  return report;
}

}  // namespace plimsoll::detail::report

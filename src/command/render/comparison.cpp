#include "command/render/comparison.hpp"

#include <algorithm>
#include <map>

#include "command/render/wording.hpp"

namespace plimsoll::detail::report {
namespace {

using Amounts = Comparison::Amounts;
using FindingChange = Comparison::FindingChange;
using ComparedSide = std::uint64_t Amounts::*;

std::vector<Comparison::Measure> compare_measures(const Report& baseline, const Report& report) {
  using enum Comparison::Measure::Unit;
  const auto total = [&](std::uint64_t Totals::* field) {
    return Amounts{baseline.totals.*field, report.totals.*field};
  };
  const auto highest = [&](std::uint64_t Process::* field) {
    Amounts most;
    for (const Process& process : baseline.processes) most.before = std::max(most.before, process.*field);
    for (const Process& process : report.processes) most.after = std::max(most.after, process.*field);
    return most;
  };
  return {
      {"peak_live_bytes", "Peak device memory", bytes, total(&Totals::peak_live_bytes)},
      {"least_budget_bytes", "Least budget", bytes, {baseline.least_budget_bytes, report.least_budget_bytes}},
      {"peak_host_resident_bytes", "Peak host memory", bytes, highest(&Process::peak_host_resident_bytes)},
      {"peak_in_flight", "Most commands in flight", count, highest(&Process::peak_in_flight)},
      {"allocations", "Allocations", count, total(&Totals::allocations)},
      {"copies", "Copies", count, total(&Totals::copies)},
      {"copied_bytes", "Copied", bytes, total(&Totals::copied_bytes)},
      {"waited_ns", "Time spent waiting", time, total(&Totals::waited_ns)}};
}

/// One for each kind and site.
std::vector<FindingChange> findings_on_side(const Report& report, ComparedSide side,
                                            FindingChange::Status status) {
  std::vector<FindingChange> changes;
  for (const Finding& finding : report.findings) {
    auto change = std::ranges::find_if(changes, [&](const FindingChange& other) {
      return other.kind == finding.kind && other.site == finding.site;
    });
    if (change == changes.end()) change = changes.insert(change, {status, finding.kind, false, finding.site});
    change->is_alarm = change->is_alarm || finding.is_alarm;
    add_to(change->bytes.*side, finding.bytes);
    add_to(change->count.*side, finding.count);
  }
  return changes;
}

/// Without the line or, for code without symbols, the offset.
std::string_view site_after_edits(std::string_view site) {
  const std::size_t last_word = site.find_last_of(":+");
  if (last_word == std::string_view::npos) return site;
  const std::string_view rest = site.substr(last_word + 1);
  const bool is_position =
      rest.starts_with("0x") || rest.find_first_not_of("0123456789)") == std::string_view::npos;
  return is_position ? site.substr(0, last_word) : site;
}

bool differs_by_a_tenth(Amounts amounts) {
  return std::max(amounts.before, amounts.after) - std::min(amounts.before, amounts.after) >
         amounts.before / 10;
}

std::vector<FindingChange> compare_findings(const Report& baseline, const Report& report) {
  using enum FindingChange::Status;
  std::vector<FindingChange> changes = findings_on_side(report, &Amounts::after, added);
  std::vector<FindingChange> gone = findings_on_side(baseline, &Amounts::before, cured);
  for (const bool is_exact : {true, false}) {
    for (FindingChange& change : changes) {
      if (change.status != added) continue;
      const auto old = std::ranges::find_if(gone, [&](const FindingChange& other) {
        return other.kind == change.kind &&
               (is_exact ? other.site == change.site
                         : site_after_edits(other.site) == site_after_edits(change.site));
      });
      if (old == gone.end()) continue;
      change.bytes.before = old->bytes.before;
      change.count.before = old->count.before;
      change.status =
          differs_by_a_tenth(change.bytes) || differs_by_a_tenth(change.count) ? changed : unchanged;
      gone.erase(old);
    }
  }
  // A run that could not be traced cures nothing.
  if (!wording::has_seen_nothing(report)) changes.insert(changes.end(), gone.begin(), gone.end());
  std::ranges::stable_sort(changes, {}, &FindingChange::status);
  return changes;
}

void add_routes_on_side(const Report& report, ComparedSide side,
                        std::vector<Comparison::RouteChange>& changes) {
  for (const Route& route : report.routes) {
    auto change = std::ranges::find_if(changes, [&](const Comparison::RouteChange& other) {
      return other.from == route.from && other.to == route.to;
    });
    if (change == changes.end()) change = changes.insert(change, {route.from, route.to});
    add_to(change->copies.*side, route.copies);
    add_to(change->bytes.*side, route.bytes);
  }
}

/// By function, and then by line.
using ComparedSites = std::map<std::string, std::map<std::string, Amounts>>;

void add_sites_on_side(const Holders& holders, ComparedSide side, ComparedSites& sites) {
  for (const auto& [site, bytes, blocks] : holders.sites) {
    std::string function{site_after_edits(site)};
    if (function != site && site.ends_with(')')) function += ')';
    add_to(sites[function][site].*side, bytes);
  }
}

std::vector<Comparison::SiteChange> compare_sites(const Report& baseline, const Report& report) {
  ComparedSites sites;
  for (const auto& [run, side] :
       {std::pair{&baseline, &Amounts::before}, std::pair{&report, &Amounts::after}}) {
    for (const Process& process : run->processes) {
      for (const Device& device : process.devices) add_sites_on_side(device.at_peak, side, sites);
    }
  }
  std::vector<Comparison::SiteChange> grown;
  for (const auto& [function, lines] : sites) {
    // If a line is gone, the others may have moved, and only the function's sum can be trusted.
    Amounts sum;
    bool has_lost_line = false;
    for (const auto& [site, bytes] : lines) {
      add_to(sum.before, bytes.before);
      add_to(sum.after, bytes.after);
      has_lost_line = has_lost_line || bytes.after == 0;
    }
    if (has_lost_line && sum.after > sum.before) grown.push_back({function, sum});
    for (const auto& [site, bytes] : lines) {
      if (!has_lost_line && bytes.after > bytes.before) grown.push_back({site, bytes});
    }
  }
  std::ranges::stable_sort(grown, std::greater{},
                           [](const auto& change) { return change.bytes.after - change.bytes.before; });
  grown.resize(std::min(grown.size(), Comparison::most_sites));
  return grown;
}

}  // namespace

Comparison compare(const Report& baseline, const Report& report) {
  Comparison comparison{.measures = compare_measures(baseline, report),
                        .findings = compare_findings(baseline, report),
                        .grown_sites = compare_sites(baseline, report)};
  for (const Trace& trace : baseline.traces) comparison.baseline_paths.push_back(trace.path);
  add_routes_on_side(report, &Amounts::after, comparison.routes);
  add_routes_on_side(baseline, &Amounts::before, comparison.routes);
  return comparison;
}

}  // namespace plimsoll::detail::report

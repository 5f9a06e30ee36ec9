#pragma once

#include "command/report/report.hpp"

namespace plimsoll::detail::report {

/// How a run differs from its baseline. Processes and devices are added up, as their names differ between
/// runs.
struct Comparison {
  struct Amounts {
    std::uint64_t before = 0;
    std::uint64_t after = 0;
  };
  struct Measure {
    enum class Unit : std::uint8_t { bytes, count, time };
    std::string_view key;
    std::string_view label;
    Unit unit = Unit::bytes;
    Amounts amounts;
  };
  struct FindingChange {
    enum class Status : std::uint8_t { added, changed, cured, unchanged };
    /// In the order of Status.
    static constexpr std::array<std::string_view, 4> names{"new", "changed", "cured", "unchanged"};

    Status status = Status::added;
    Finding::Kind kind = Finding::Kind::leak;
    bool is_alarm = false;
    std::string site;
    Amounts bytes{};
    Amounts count{};
  };
  struct RouteChange {
    std::string from;
    std::string to;
    Amounts copies{};
    Amounts bytes{};
  };
  struct SiteChange {
    std::string site;
    Amounts bytes{};
  };
  static constexpr std::size_t most_sites = 20;

  std::vector<std::string> baseline_paths;
  std::vector<Measure> measures;
  /// In the order of Status.
  std::vector<FindingChange> findings;
  std::vector<RouteChange> routes;
  /// Those that hold more at the peak, the largest growth first.
  std::vector<SiteChange> grown_sites;
};

constexpr std::string_view name_of(Comparison::FindingChange::Status status) {
  return Comparison::FindingChange::names.at(static_cast<std::size_t>(status));
}

/// A finding keeps its identity when an edit moves its line, and has changed if its bytes or count have by
/// more than a tenth.
Comparison compare(const Report& baseline, const Report& report);

}  // namespace plimsoll::detail::report

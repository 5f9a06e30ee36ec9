#pragma once

#include <span>

#include "command/report/printable.hpp"
#include "command/report/process_state.hpp"

namespace plimsoll::detail::report {

/// One process at the end of its trace, and what has been found in it so far.
struct ProcessFindings {
  const ProcessState& state;
  const Process& process;
  const Trace& trace;
  /// For each device's name, the sum of the peaks that all processes of the trace held.
  const std::map<std::string, std::uint64_t>& held_by_all;
  std::vector<Finding> findings{};
  /// Host memory that the leaks may have taken with them. Objects other than events can take any amount.
  std::uint64_t leak_overhead_bytes = 0;
  bool leaks_large_objects = false;

  /// Fills in the site and the stack.
  void add(Finding finding, const SiteKey& origin);
};

/// It comes first: the next two leave alone what leaks explain.
void find_leaks(ProcessFindings& found);
void find_backlogs(ProcessFindings& found);
void find_driver_growth(ProcessFindings& found);

void find_churn(ProcessFindings& found);
void find_wasteful_copies(ProcessFindings& found);
void find_vendor_memory(ProcessFindings& found);
void find_failures(ProcessFindings& found);
void find_overflow(ProcessFindings& found);

std::vector<Finding> findings_of(ProcessFindings found);

/// For a trace whose processes neither allocated nor submitted anything.
Finding nothing_seen_in(const Trace& trace, std::span<const Process> processes);

/// Such as "event", or "block" for zero.
std::string_view noun_for(std::uint64_t object);

}  // namespace plimsoll::detail::report

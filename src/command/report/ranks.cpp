#include <fmt/core.h>

#include <map>

#include "command/report/amounts.hpp"
#include "command/report/libraries.hpp"
#include "command/report/printable.hpp"
#include "command/report/trace_analysis.hpp"
#include "support/base/text.hpp"

namespace plimsoll::detail::report {
namespace {

/// By rank, or else by the index of the process.
using Members = std::map<std::uint64_t, Balance::Member>;

std::string name_of_rank(std::uint64_t rank) { return fmt::format("rank {}", rank); }

void name_processes(Report& report) {
  std::map<std::string, std::size_t> uses;
  for (Process& process : report.processes) {
    const std::string_view program = program_of(process.command);
    if (process.rank) {
      process.name = name_of_rank(*process.rank);
    } else if (!program.empty()) {
      process.name = fmt::format("{} (pid {})", program, process.id);
    } else {
      process.name = file_name_of(report.traces.at(process.trace).path);
    }
    for (std::size_t use = 0; (use = ++uses[process.name]) > 1;) process.name += fmt::format(" #{}", use);
  }
}

/// A rank that allocated nothing is the worst imbalance. A launcher or a helper without a rank is none.
Members members_of(const Report& report) {
  Members members;
  const auto add_rank = [&](std::optional<std::uint64_t> rank, std::uint64_t peak_bytes) {
    if (!rank) return;
    const auto member = members.try_emplace(*rank, Balance::Member{name_of_rank(*rank), rank}).first;
    raise_to(member->second.peak_live_bytes, peak_bytes);
  };
  for (const Process& process : report.processes) add_rank(process.rank, process.totals.peak_live_bytes);
  for (const Trace& trace : report.traces) add_rank(to_unsigned(value_of_fact(trace.facts, "rank")), 0);
  if (!members.empty()) return members;
  for (const Process& process : report.processes) {
    const std::uint64_t peak_bytes = process.totals.peak_live_bytes;
    if (peak_bytes != 0) members.try_emplace(members.size(), Balance::Member{process.name, {}, peak_bytes});
  }
  return members;
}

std::optional<Balance> balance_of(const Members& members) {
  Balance balance;
  std::uint64_t sum = 0;
  for (const auto& [key, member] : members) {
    add_to(sum, member.peak_live_bytes);
    balance.members.push_back(member);
  }
  if (members.size() < 2 || sum == 0) return std::nullopt;
  const auto largest = std::ranges::max_element(balance.members, {}, &Balance::Member::peak_live_bytes);
  balance.largest = static_cast<std::size_t>(largest - balance.members.begin());
  balance.mean_bytes = sum / members.size();
  balance.imbalance = ratio(largest->peak_live_bytes, sum) * static_cast<double>(members.size());
  return balance;
}

/// The rank whose machine went down is often the one that matters.
void warn_of_missing_ranks(const Members& members, Report& report) {
  if (report.traces.size() < 2 || members.size() < 2 || !members.begin()->second.rank) return;
  std::uint64_t count = capped_sum(members.rbegin()->first, 1);
  for (const Trace& trace : report.traces)
    raise_to(count, to_unsigned(value_of_fact(trace.facts, "ranks")).value_or(0));
  if (count == members.size()) return;
  std::uint64_t first = 0;
  while (members.contains(first)) ++first;
  const std::uint64_t others = count - members.size() - 1;
  report.warnings.push_back(fmt::format("the traces have nothing of rank {}{}, so the balance is incomplete",
                                        first, others == 0 ? "" : " and " + counted(others, "other")));
}

/// A pattern for one run's files may match those of another.
void warn_of_repeated_ranks(Report& report) {
  std::map<std::uint64_t, std::size_t> traces;
  for (const Process& process : report.processes) {
    if (!process.rank || process.devices.empty()) continue;
    const std::size_t first = traces.try_emplace(*process.rank, process.trace).first->second;
    if (first == process.trace) continue;
    report.warnings.push_back(fmt::format(
        "rank {} is in both {} and {}; the totals add them up, and the balance takes the higher peak",
        *process.rank, report.traces.at(first).path, report.traces.at(process.trace).path));
    return;
  }
}

}  // namespace

void line_up_processes(Report& report) {
  name_processes(report);
  const Members members = members_of(report);
  report.balance = balance_of(members);
  warn_of_missing_ranks(members, report);
  warn_of_repeated_ranks(report);
}

}  // namespace plimsoll::detail::report

#include <fmt/core.h>

#include <algorithm>
#include <plimsoll/size.hpp>
#include <set>

#include "command/render/render.hpp"
#include "command/render/wording.hpp"

namespace plimsoll::detail::report {
namespace {

std::string summary_line(std::string_view text) { return wording::paragraph("plimsoll: ", 10, text); }

/// So that it can be pasted into a shell.
std::string as_shell_word(const std::string& path) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@%,";
  std::string word = path.starts_with('-') ? "./" : "";
  if (path.find_first_not_of(plain) == std::string::npos) return word + path;
  for (const char c : path) word += c == '\'' ? std::string{R"('\'')"} : std::string{c};
  return '\'' + printable(word) + '\'';
}

std::string summarise_memory(const Report& report) {
  const Totals& totals = report.totals;
  std::string text;
  if (totals.allocations != 0 || totals.failures != 0) {
    std::string line = "peak " + wording::peak(report);
    if (report.least_budget_bytes != 0) {
      line += "; least budget: " + wording::least_budget(report);
    }
    text += summary_line(line);
  }
  if (report.balance) text += summary_line(wording::imbalance(*report.balance));
  std::uint64_t held_back_ns = 0;
  for (const Process& process : report.processes) held_back_ns = std::max(held_back_ns, process.held_back_ns);
  if (held_back_ns != 0)
    text += summary_line("--max-in-flight held work back for " + format_duration(held_back_ns));
  return text;
}

/// The tracer's notices say how far that can be trusted.
std::string summarise_health(const Report& report) {
  constexpr std::size_t most_notices = 3;
  std::set<std::string_view> notices;
  for (const Process& process : report.processes) {
    for (const std::string& notice : process.notices) {
      if (notice != process.outside_budget && std::ranges::count(report.unseen, notice) == 0)
        notices.insert(notice);
    }
  }
  std::string text = summary_line("no problem found" + wording::extent_of_search(report));
  std::size_t told = 0;
  for (const std::string_view notice : notices) {
    if (++told <= most_notices) text += summary_line(fmt::format("but note: {}", notice));
  }
  return text;
}

std::string summarise_findings(const Report& report) {
  using enum Finding::Kind;
  constexpr std::size_t most_told = 10;
  std::string text;
  std::size_t told = 0;
  for (const auto& group : groups_of(report.findings)) {
    const Finding& finding = *group.front();
    const bool is_urgent = finding.is_alarm || finding.kind == nothing_seen || finding.kind == overflow;
    if (!is_urgent || ++told > most_told) continue;
    text += summary_line(wording::headline(report, group)) + wording::paragraph("    ", 4, finding.evidence);
    if (!finding.remedy.empty()) text += wording::paragraph("    Remedy: ", 4, finding.remedy);
  }
  if (told > most_told) text += summary_line(fmt::format("the report has {} more", told - most_told));
  return told == 0 ? summarise_health(report) : text;
}

}  // namespace

std::string render_summary(const Report& report) {
  std::string text;
  std::string paths;
  for (const Trace& trace : report.traces) {
    paths += ' ' + as_shell_word(trace.path);
    if (trace.exit_status.value_or(0) != 0 || trace.signal)
      text += summary_line("the command " + trace.ending);
  }
  text += summarise_memory(report) + summarise_findings(report);
  for (const std::string& work : report.unseen) text += summary_line("unseen: " + work);
  for (const std::string& warning : report.warnings) text += summary_line("warning: " + warning);
  // Never wrapped, as it is there to be copied.
  return text + fmt::format("plimsoll: for the whole report: plimsoll report{} --html report.html\n", paths);
}

}  // namespace plimsoll::detail::report

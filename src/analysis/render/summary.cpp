#include <fmt/core.h>

#include <algorithm>
#include <plimsoll/size.hpp>

#include "analysis/render/render.hpp"
#include "analysis/render/wording.hpp"

namespace plimsoll::detail::report {
namespace {

std::string summary_line(std::string_view text) { return wording::paragraph("plimsoll: ", 10, text); }

/// So that it can be pasted into a shell.
std::string as_shell_word(const std::string& path) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@%,";
  std::string word = path.starts_with('-') ? "./" : "";
  if (path.find_first_not_of(plain) == std::string::npos) return word + path;
  for (const char c : path) word += c == '\'' ? std::string{R"('\'')"} : std::string{c};
  return '\'' + wording::printable(word) + '\'';
}

std::string summarise_memory(const Report& report) {
  const Totals& totals = report.totals;
  std::string text;
  if (totals.allocations != 0 || totals.failures != 0) {
    std::string line = "peak " + format_size(totals.peak_live_bytes) + " of device memory";
    if (report.least_budget_bytes != 0) {
      line += "; least budget: " + wording::least_budget(report.least_budget_bytes, report.is_least_budget_a_floor);
    }
    text += summary_line(line);
  }
  if (report.balance) text += summary_line(wording::imbalance(*report.balance));
  std::uint64_t held_back_ns = 0;
  for (const Process& process : report.processes) held_back_ns = std::max(held_back_ns, process.held_back_ns);
  if (held_back_ns != 0) text += summary_line("--max-in-flight held work back for " + wording::duration(held_back_ns));
  return text;
}

/// Ranks mostly have the same faults, so each is told once.
std::string summarise_findings(const Report& report) {
  constexpr std::size_t most_told = 10;
  std::string text;
  std::size_t told = 0;
  for (const Finding& finding : report.findings) {
    if (!finding.is_alarm && finding.kind != Finding::Kind::nothing_seen && finding.kind != Finding::Kind::overflow) {
      continue;
    }
    const auto is_alike = [&](const Finding& other) {
      return &other == &finding ||
             (other.kind == finding.kind && other.site == finding.site && other.process != finding.process);
    };
    if (&*std::ranges::find_if(report.findings, is_alike) != &finding || ++told > most_told) continue;
    std::string line = wording::headline(finding);
    if (const std::string place = wording::place_of(report, finding); !place.empty()) line += " [" + place + "]";
    if (const auto alike = std::ranges::count_if(report.findings, is_alike); alike > 1) {
      line += fmt::format(", and {} more like it in other processes", alike - 1);
    }
    text += summary_line(line) + wording::paragraph("    ", 4, finding.evidence);
    if (!finding.remedy.empty()) text += wording::paragraph("    Remedy: ", 4, finding.remedy);
  }
  if (told > most_told) text += summary_line(fmt::format("the report has {} more", told - most_told));
  return told == 0 ? summary_line("no problem found") : text;
}

}  // namespace

std::string render_summary(const Report& report) {
  std::string text;
  std::string paths;
  for (const Trace& trace : report.traces) {
    paths += ' ' + as_shell_word(trace.path);
    if (trace.exit_status.value_or(0) != 0 || trace.signal) text += summary_line("the command " + trace.ending);
  }
  text += summarise_memory(report) + summarise_findings(report);
  for (const std::string& warning : report.warnings) text += summary_line("warning: " + warning);
  // Never wrapped, as it is there to be copied.
  return text + fmt::format("plimsoll: for the whole report: plimsoll report{} --html report.html\n", paths);
}

}  // namespace plimsoll::detail::report

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "command/cli/commands.hpp"
#include "command/cli/output.hpp"
#include "command/render/render.hpp"
#include "command/render/wording.hpp"
#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/os/file.hpp"

namespace plimsoll::cli {
namespace {

struct ReportArguments {
  std::vector<std::string> traces;
  std::optional<std::string> html;
  std::optional<std::string> perfetto;
  std::vector<std::string> baselines;
  /// Each is a list with commas.
  std::vector<std::string> fail_on;
};

using ReportedFinding = detail::report::Finding;

std::set<std::string> kinds_to_fail_on(const std::vector<std::string>& lists) {
  std::set<std::string> kinds;
  for (const std::string_view list : lists) {
    for (std::size_t start = 0; start <= list.size();) {
      const std::size_t end = std::min(list.find(',', start), list.size());
      const std::string_view word = detail::trimmed(list.substr(start, end - start));
      std::string kind = detail::lowered(word);
      std::ranges::replace(kind, '-', '_');
      if (kind != "any" && std::ranges::count(ReportedFinding::names, kind) == 0) {
        detail::fail(ErrorCode::invalid_argument,
                     "--fail-on: {} is no kind of finding. The kinds are {} and any", detail::in_quotes(word),
                     fmt::join(ReportedFinding::names, ", "));
      }
      kinds.insert(kind);
      start = end + 1;
    }
  }
  return kinds;
}

/// It also works for pipes and terminals, and for files that are yet to be made.
bool names_same_file(const std::string& one, const std::string& other) {
  const auto first = detail::os::identity_of(one);
  if (const auto second = detail::os::identity_of(other); first && second) return first == second;
  std::error_code error;
  const auto resolved = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  return resolved(one) == resolved(other) && !error;
}

void check_report_paths(const ReportArguments& arguments) {
  for (const auto& output : {arguments.html, arguments.perfetto}) {
    if (!output) continue;
    const std::string& path = *output;
    for (const auto* inputs : {&arguments.traces, &arguments.baselines}) {
      for (const std::string& input : *inputs) {
        if (!names_same_file(path, input)) continue;
        detail::fail(ErrorCode::invalid_argument, "{} is an input, and would be written over", path);
      }
    }
  }
  if (!arguments.perfetto) return;
  if (arguments.html && names_same_file(*arguments.html, *arguments.perfetto)) {
    detail::fail(ErrorCode::invalid_argument, "--html and --perfetto both name {}", *arguments.html);
  }
  for (const std::string& trace : arguments.traces) {
    if (std::error_code absent; !std::filesystem::is_other(trace, absent)) continue;
    detail::fail(ErrorCode::invalid_argument, "--perfetto reads a trace twice, so {} must be a file", trace);
  }
}

/// Whether a file takes the place of the text.
bool writes_report_file_to_output(const ReportArguments& arguments, bool json) {
  const auto is_output = [](const std::optional<std::string>& path) {
    return path && !names_same_file(*path, "/dev/null") && names_same_file(*path, "/dev/stdout");
  };
  const bool does = is_output(arguments.html) || is_output(arguments.perfetto);
  if (does && json) detail::fail(ErrorCode::invalid_argument, "--json needs standard output for itself");
  return does;
}

ExitStatus run_report(const ReportArguments& arguments, bool json) {
  namespace report = detail::report;
  const std::set<std::string> kinds = kinds_to_fail_on(arguments.fail_on);
  check_report_paths(arguments);
  const bool is_output_taken = writes_report_file_to_output(arguments, json);
  const std::optional<OutputFile> html{arguments.html};
  const std::optional<OutputFile> perfetto{arguments.perfetto};

  ProgressLine line;
  const detail::Progress progress = line.callback();
  report::Report made = report::make_report(arguments.traces, progress);
  std::optional<report::Comparison> comparison;
  if (!arguments.baselines.empty()) {
    const report::Report baseline = report::make_report(arguments.baselines, progress);
    comparison = compare(baseline, made);
    for (const std::string& warning : baseline.warnings)
      made.warnings.push_back("in the baseline: " + warning);
  }
  const report::Comparison* changes = comparison ? &*comparison : nullptr;
  if (perfetto) perfetto->write([&](std::FILE* file) { write_perfetto(made, file, progress); });
  if (html) html->write([&](std::FILE* file) { fmt::print(file, "{}", render_page(made, changes)); });
  line.clear();

  for (const std::string& warning : made.warnings) detail::warn("warning: " + report::printable(warning));
  if (!is_output_taken) fmt::print("{}", json ? render_json(made, changes) : render_text(made, changes));
  const auto failing = std::ranges::find_if(made.findings, [&](const ReportedFinding& finding) {
    return kinds.contains(std::string{name_of(finding.kind)}) || (finding.is_alarm && kinds.contains("any"));
  });
  if (failing == made.findings.end()) return ExitStatus::success;
  std::fflush(stdout);
  detail::warn("--fail-on: " + report::printable(report::wording::headline(*failing)));
  return ExitStatus::finding;
}

}  // namespace

Subcommand add_report_command(CLI::App& app) {
  const auto arguments = std::make_shared<ReportArguments>();
  CLI::App* command =
      app.add_subcommand("report", "Explain a trace: findings, peak, transfers and least budget");
  add_option(*command, "trace", arguments->traces, "TRACE",
             "Traces or RMM-style CSVs, plain or gzip. Several are merged")
      ->required();
  add_option(*command, "--html", arguments->html, "OUT.html", "Write one page that works offline");
  add_option(*command, "--perfetto", arguments->perfetto, "OUT.json",
             "Write the events in a format that Perfetto opens");
  add_option(*command, "--compare", arguments->baselines, "BASELINE",
             "Show what has changed since this trace. Repeat it for ranks")
      ->allow_extra_args(false);
  add_option(*command, "--fail-on", arguments->fail_on, "KIND[,KIND]",
             "Exit with status 5 on such a finding; any means every alarm")
      ->allow_extra_args(false);
  return {command, [=](bool json) { return run_report(*arguments, json); }};
}

}  // namespace plimsoll::cli

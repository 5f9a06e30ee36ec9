#pragma once

#include <CLI/CLI.hpp>

#include "command/cli/report_command.hpp"

namespace plimsoll::cli {

inline CLI::App* add_report_command(CLI::App& app, ReportArguments& arguments) {
  CLI::App* command =
      app.add_subcommand("report", "Explain a trace: findings, peak, transfers and least budget");
  command
      ->add_option("trace", arguments.traces, "Traces or RMM-style CSVs, plain or gzip. Several are merged")
      ->required()
      ->type_name("TRACE");
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return command->add_option(name, value, help)->type_name(type)->allow_extra_args(false);
  };
  add("--html", arguments.html, "OUT.html", "Write one page that works offline");
  add("--perfetto", arguments.perfetto, "OUT.json", "Write the events in a format that Perfetto opens");
  add("--compare", arguments.baselines, "BASELINE",
      "Show what has changed since this trace. Repeat it for ranks");
  add("--fail-on", arguments.fail_on, "KIND[,KIND]",
      "Exit with status 5 on such a finding; any means every alarm");
  return command;
}

}  // namespace plimsoll::cli

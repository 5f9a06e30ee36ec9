#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace plimsoll::cli {

/// The command's exit statuses. Programs rely on the numbers.
enum class ExitStatus : std::uint8_t {
  success = 0,
  does_not_fit = 1,
  bad_input = 2,
  run_time_failure = 3,
  undecided = 4,
  finding = 5
};

struct Subcommand {
  CLI::App* parser = nullptr;
  /// Runs the subcommand with the arguments that `parser` has read.
  std::function<ExitStatus(bool json)> run;
};

// Each of these is in a file of its own, and main.cpp lists them.
Subcommand add_devices_command(CLI::App& app);
Subcommand add_replay_command(CLI::App& app);
Subcommand add_workspace_command(CLI::App& app);
Subcommand add_plan_command(CLI::App& app);
Subcommand add_report_command(CLI::App& app);
/// `unparsed` has the words from "--" on, which the parser does not see.
Subcommand add_run_command(CLI::App& app, std::span<char*> unparsed);

/// `type` stands for the value in the help.
template <class Value>
CLI::Option* add_option(CLI::App& command, const char* name, Value& value, const char* type,
                        const std::string& help) {
  return command.add_option(name, value, help)->type_name(type);
}

}  // namespace plimsoll::cli

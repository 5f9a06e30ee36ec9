#include <CLI/CLI.hpp>
#include <cstdio>
#include <plimsoll/device.hpp>

#include "command/cli/commands.hpp"
#include "command/cli/plan_arguments.hpp"
#include "command/cli/report_arguments.hpp"
#include "command/cli/run_arguments.hpp"
#include "command/cli/workspace_arguments.hpp"
#include "support/base/error.hpp"

namespace plimsoll::cli {
namespace {

constexpr const char* json_help = "Print one JSON object";

ExitStatus status_of(ErrorCode code) {
  const bool is_input = code == ErrorCode::invalid_argument || code == ErrorCode::no_device ||
                        code == ErrorCode::unsupported || code == ErrorCode::bad_file ||
                        code == ErrorCode::singular;
  return is_input ? ExitStatus::bad_input : ExitStatus::run_time_failure;
}

ExitStatus run(int argc, char** argv) {
  CLI::App app{"Plimsoll fills a GPU to a budget and knows that it fits.", "plimsoll"};
  app.set_version_flag("--version", std::string{"plimsoll "} + version());
  app.footer(
      "Exit status: 0 success, 1 does not fit, 2 bad usage or input, 3 failure at run time, 4 undecided,\n"
      "5 a finding named by --fail-on.");
  app.require_subcommand(0, 1);
  bool json = false;
  app.add_flag("--json", json, json_help);

  DevicesArguments devices;
  CLI::App* devices_command = app.add_subcommand("devices", "List the devices and what each can do");
  devices_command->add_flag("--check", devices.check, "Run a short conformance test on each");
  devices_command->add_flag("--json", devices.json, json_help);

  ReplayArguments replay;
  CLI::App* replay_command = app.add_subcommand("replay", "Run a recorded workload through the heap");
  replay_command->add_option("trace", replay.trace, "A Plimsoll trace or an RMM-style CSV, plain or gzip")
      ->required()
      ->type_name("TRACE");
  replay_command
      ->add_option("--device", replay.device, "auto (the default), host, cuda:0, or a product's name")
      ->type_name("D");
  replay_command->add_option("--budget", replay.budget, "Such as 512MiB, 8g, '1.5 GB', 80% or free")
      ->type_name("SIZE");
  replay_command->add_flag("--least", replay.least, "Find the smallest budget that runs");
  replay_command->add_flag("--verify", replay.verify, "Stamp each block, and check the stamps at its free");
  replay_command
      ->add_option("--recorded-device", replay.recorded_device, "Which device's events, if there are several")
      ->type_name("D");
  replay_command->add_flag("--json", replay.json, json_help);

  WorkspaceArguments workspace;
  CLI::App* workspace_command = add_workspace_command(app, workspace);
  workspace_command->add_flag("--json", json, json_help);

  PlanArguments plan;
  CLI::App* plan_command = add_plan_command(app, plan);
  plan_command->add_flag("--json", json, json_help);

  ReportArguments report;
  CLI::App* report_command = add_report_command(app, report);
  report_command->add_flag("--json", json, json_help);

  RunArguments traced;
  const CLI::App* run_command = add_run_command(app, traced);

  const CLI::App* help_command = app.add_subcommand("help")->group("");

  try {
    const int own_words = count_own_words({argv, argv + argc});
    app.parse(own_words, argv);
    traced.command = command_words(*run_command, {argv + own_words, argv + argc});
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::success : ExitStatus::bad_input;
  }
  devices.json = devices.json || json;
  replay.json = replay.json || json;
  if (run_command->parsed()) run_traced(traced);
  if (devices_command->parsed()) return run_devices(devices);
  if (replay_command->parsed()) return run_replay(replay);
  if (workspace_command->parsed()) return run_workspace(workspace, json);
  if (plan_command->parsed()) return run_plan(plan, json);
  if (report_command->parsed()) return run_report(report, json);
  const bool was_asked = help_command->parsed();
  app.clear();
  std::fputs(app.help().c_str(), was_asked ? stdout : stderr);
  return was_asked ? ExitStatus::success : ExitStatus::bad_input;
}

}  // namespace
}  // namespace plimsoll::cli

int main(int argc, char** argv) {
  using plimsoll::cli::ExitStatus;
  ExitStatus status = ExitStatus::run_time_failure;
  try {
    status = plimsoll::cli::run(argc, argv);
  } catch (const plimsoll::Error& error) {
    plimsoll::detail::warn(error.what());
    status = plimsoll::cli::status_of(error.code());
  } catch (const std::exception& error) {
    plimsoll::detail::warn(error.what());
  }
  if (std::fflush(stdout) != 0) {
    plimsoll::detail::warn("cannot write to standard output");
    status = ExitStatus::run_time_failure;
  }
  return static_cast<int>(status);
}

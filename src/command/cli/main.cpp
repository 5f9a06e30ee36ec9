#include <algorithm>
#include <cstdio>
#include <plimsoll/device.hpp>

#include "command/cli/commands.hpp"
#include "support/base/error.hpp"

namespace plimsoll::cli {
namespace {

/// How many words the parser may see. It would reinterpret some of those after `run ... --`, such as "[a,b]".
int count_own_words(std::span<char*> words) {
  const bool is_run = words.size() > 1 && std::string_view{words[1]} == "run";
  return static_cast<int>((is_run ? std::ranges::find(words, std::string_view{"--"}) : words.end()) -
                          words.begin());
}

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

  std::vector subcommands{add_devices_command(app), add_replay_command(app), add_workspace_command(app),
                          add_plan_command(app), add_report_command(app)};
  bool json = false;
  const auto add_json_flag = [&](CLI::App& to) { to.add_flag("--json", json, "Print one JSON object"); };
  add_json_flag(app);
  for (const Subcommand& each : subcommands) add_json_flag(*each.parser);
  const int own_words = count_own_words({argv, argv + argc});
  subcommands.push_back(add_run_command(app, {argv + own_words, argv + argc}));
  const CLI::App* help_command = app.add_subcommand("help")->group("");

  try {
    app.parse(own_words, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::success : ExitStatus::bad_input;
  }
  for (const Subcommand& each : subcommands) {
    if (each.parser->parsed()) return each.run(json);
  }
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

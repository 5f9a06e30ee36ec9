#pragma once

#include <CLI/CLI.hpp>

#include "command/cli/commands.hpp"

namespace plimsoll::cli {

struct PlanArguments {
  std::string file;
  std::optional<std::string> capacity;
  std::optional<std::string> time_limit;
  std::optional<std::string> work_limit;
  std::optional<std::string> seed;
  unsigned thread_count = 0;
  std::optional<std::string> output;
  std::optional<std::string> svg;
  std::optional<std::string> recorded_device;
  bool compare = false;
};

inline CLI::App* add_plan_command(CLI::App& app, PlanArguments& arguments) {
  CLI::App* command = app.add_subcommand("plan", "Choose offsets for buffers whose lifetimes are known");
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return command->add_option(name, value, help)->type_name(type);
  };
  add("file", arguments.file, "FILE", "A CSV of id,lower,upper,size, or a trace; plain or gzip")->required();
  add("--capacity", arguments.capacity, "SIZE", "Stop when a plan fits this, or none can");
  add("--time-limit", arguments.time_limit, "SECONDS", "10 unless there is a work limit");
  add("--work-limit", arguments.work_limit, "N", "About N microseconds of one core; the plan then repeats");
  add("--seed", arguments.seed, "N", "For the search's random choices");
  add("--threads", arguments.thread_count, "N", "By default one for each core");
  add("-o,--output", arguments.output, "OUT.csv", "Write the table with offsets");
  add("--svg", arguments.svg, "OUT.svg", "Draw address against time");
  add("--recorded-device", arguments.recorded_device, "D", "Which device's events, if a trace has several");
  command->add_flag("--compare", arguments.compare,
                    "Also run a trace through the heap, and say what it held");
  return command;
}

ExitStatus run_plan(const PlanArguments& arguments, bool json);

}  // namespace plimsoll::cli

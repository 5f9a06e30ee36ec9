#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <span>

#include "command/cli/run_command.hpp"

namespace plimsoll::cli {

inline CLI::App* add_run_command(CLI::App& app, RunArguments& arguments) {
  CLI::App* command = app.add_subcommand("run", "Trace, cap or rescue a program as it is");
  command->footer("Usage: plimsoll run [OPTIONS] -- COMMAND...\nThe exit status is the command's.");
  command->prefix_command();
  command
      ->add_option("-o,--output", arguments.output, "The trace to write; %r is the rank, %p the process id")
      ->type_name("TRACE");
  command
      ->add_option("--budget", arguments.budget, "For each card in each process: 8g, '1.5 GB', 80% or free")
      ->type_name("SIZE");
  command
      ->add_option("--overflow", arguments.overflow,
                   "Past the budget or the card, give host memory; implies --heap")
      ->type_name("host");
  command
      ->add_option("--host-limit", arguments.host_limit, "The most that may overflow in each process (50%)")
      ->type_name("SIZE");
  command
      ->add_option("--max-in-flight", arguments.max_in_flight, "Hold a stream back at N unfinished commands")
      ->type_name("N");
  command->add_flag("--heap", arguments.wants_heap,
                    "Serve cudaMalloc from Plimsoll's heap, which is faster than the driver.\n"
                    "What differs: only processes of a run can open its IPC handles; kernels\n"
                    "and hand-built graph nodes are not stopped at freed memory or a block's end;\n"
                    "2-D and 3-D copies between cards need peer access; no hardware decompression");
  command->add_flag("--no-free-wait", arguments.frees_at_once,
                    "cudaFree does not wait for the device; implies --heap");
  command->add_flag("--legacy-ipc", arguments.keeps_legacy_ipc,
                    "Even with --heap, the driver allocates what fits, so any process can open its handles");
  command->add_flag("-q,--quiet", arguments.is_quiet, "Print no summary");
  return command;
}

/// How many words the parser may see. It would reinterpret some of those after `run ... --`, such as "[a,b]".
inline int count_own_words(std::span<char*> words) {
  const bool is_run = words.size() > 1 && std::string_view{words[1]} == "run";
  return static_cast<int>((is_run ? std::ranges::find(words, std::string_view{"--"}) : words.end()) -
                          words.begin());
}

/// `rest` is what the parser did not see. The command may also have begun before it, without a "--".
inline std::vector<std::string> command_words(const CLI::App& run, std::span<char*> rest) {
  std::vector<std::string> words = run.remaining();
  if (!words.empty() && words.front().starts_with('-')) throw CLI::ExtrasError{{words.front()}};
  words.insert(words.end(), rest.begin() + (words.empty() && !rest.empty() ? 1 : 0), rest.end());
  return words;
}

}  // namespace plimsoll::cli

#pragma once

#include <optional>
#include <string>
#include <vector>

namespace plimsoll::cli {

struct RunArguments {
  std::optional<std::string> output;
  std::optional<std::string> budget;
  std::optional<std::string> overflow;
  std::optional<std::string> host_limit;
  std::optional<std::string> max_in_flight;
  bool wants_heap = false;
  bool frees_at_once = false;
  bool keeps_legacy_ipc = false;
  bool is_quiet = false;
  std::vector<std::string> command;
};

/// Ends this process as the command ends. It throws only before the command has started.
[[noreturn]] void run_traced(const RunArguments& arguments);

}  // namespace plimsoll::cli

#pragma once

#include <vector>

#include "command/cli/commands.hpp"

namespace plimsoll::cli {

struct ReportArguments {
  std::vector<std::string> traces;
  std::optional<std::string> html;
  std::optional<std::string> perfetto;
  std::vector<std::string> baselines;
  /// Each is a list with commas.
  std::vector<std::string> fail_on;
};

ExitStatus run_report(const ReportArguments& arguments, bool json);

}  // namespace plimsoll::cli

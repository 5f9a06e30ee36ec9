#pragma once

#include <cstdint>
#include <optional>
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

struct DevicesArguments {
  bool check = false;
  bool json = false;
};

struct ReplayArguments {
  std::string trace;
  std::string device = "auto";
  std::optional<std::string> budget;
  std::optional<std::string> recorded_device;
  bool least = false;
  bool verify = false;
  bool json = false;
};

ExitStatus run_devices(const DevicesArguments& arguments);
ExitStatus run_replay(const ReplayArguments& arguments);

}  // namespace plimsoll::cli

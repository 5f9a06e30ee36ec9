#pragma once

#include <functional>
#include <string>
#include <system_error>
#include <vector>

// These let this process stand in for a command, towards whoever has started it.

namespace plimsoll::detail::os {

struct Ending {
  int status = 0;
  /// It is zero unless a signal has killed the command.
  int signal = 0;
  /// It says why the command could not start.
  std::error_code failure{};
};

/// From now on this process takes signals only to pass them on. It must have one thread.
void begin_supervising() noexcept;

/// The command inherits descriptors, signal mask and ignored signals as this process did, gets each signal
/// once, and is killed if this process is.
Ending run_supervised(const std::string& program, std::vector<std::string> words,
                      std::vector<std::string> environment);

/// Does the work in a process of its own, so that neither a crash nor an interrupt can change the status.
/// Returns false if one of those ended it.
bool run_isolated(const std::function<void()>& work);

[[noreturn]] void end_as(Ending ending);

}  // namespace plimsoll::detail::os

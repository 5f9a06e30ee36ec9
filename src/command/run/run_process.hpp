#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <vector>

namespace plimsoll::cli {

struct Ending {
  int status = 0;
  /// Not zero for death by a signal.
  int signal = 0;
};

/// Says why the command did not start, and gives a shell's status for that: 127 or 126.
Ending refuse_command(const std::string& name, int error);

/// Stands in for a command towards the caller of `plimsoll run`. From its construction on, this process takes
/// signals only to pass them on. It needs a process with one thread.
class Supervisor {
 public:
  Supervisor();

  /// The command inherits descriptors, signal mask and ignored signals as this process did, gets each signal
  /// once, and is killed if this process is.
  Ending run(const std::string& program, std::vector<std::string> words,
             std::vector<std::string> environment);
  /// Does the work in a process of its own, so that neither a crash nor an interrupt can change the status.
  /// False if one of those ended it.
  bool run_aside(const std::function<void()>& work);
  [[noreturn]] static void end_as(Ending ending);

 private:
  sigset_t all_{};
  sigset_t inherited_mask_{};
  bool were_children_ignored_;
};

}  // namespace plimsoll::cli

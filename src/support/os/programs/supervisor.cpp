#include "support/os/programs/supervisor.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>
#include <optional>

#include "support/base/error.hpp"
#include "support/os/programs/child_process.hpp"
#include "support/os/programs/executable.hpp"

namespace plimsoll::detail::os {
namespace {

/// What `begin_supervising` has changed, and the command must get back.
sigset_t inherited_mask;
bool were_children_ignored = false;

sigset_t all_signals() {
  sigset_t set;
  sigfillset(&set);
  return set;
}

sigset_t only_signal(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

bool take_pending_signal(const sigset_t& set, timespec limit = {}) {
  return sigtimedwait(&set, nullptr, &limit) > 0;
}

/// Lets a blocked signal have its effect on this process.
void deliver_signal(int signal) {
  const sigset_t set = only_signal(signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

/// Nothing tells a signal to this process from one to its whole group, which the command has got already. So
/// a witness stays in the group, and says whether it got the signal too. Linux signals the youngest member
/// first.
void watch_group_signals(const ChildProcess& parent) {
  // Whoever signals `plimsoll` by its name must not reach the witness.
  prctl(PR_SET_NAME, "signal-witness");
  std::ifstream words{"/proc/self/cmdline"};
  const std::string command_line{std::istreambuf_iterator<char>{words}, {}};
  if (command_line.starts_with(program_invocation_name)) {
    std::memset(program_invocation_name, 0, command_line.size());
  }
  parent.send_number(1);
  // Slurm and systemd signal each process in turn.
  constexpr timespec limit{.tv_nsec = 50'000'000};
  while (const int signal = parent.receive_number())
    parent.send_number(take_pending_signal(only_signal(signal), limit) ? 1 : 0);
}

/// The other end of a pipe must notice when the command closes it.
void give_up_input_and_output() {
  const File nothing{open("/dev/null", O_RDWR | O_CLOEXEC)};
  for (const int number : {STDIN_FILENO, STDOUT_FILENO}) {
    // One that was closed at the start may now be a descriptor of ours.
    if (fcntl(number, F_GETFD) == 0) dup2(nothing.get(), number);
  }
}

std::vector<char*> as_c_strings(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::optional<Ending> ending_of(pid_t child) {
  int status = 0;
  if (waitpid(child, &status, WNOHANG) != child) return std::nullopt;
  return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)} : Ending{.status = WEXITSTATUS(status)};
}

}  // namespace

void begin_supervising() noexcept {
  were_children_ignored = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  const sigset_t all = all_signals();
  sigprocmask(SIG_SETMASK, &all, &inherited_mask);
}

Ending run_supervised(const std::string& program, std::vector<std::string> words,
                      std::vector<std::string> environment) {
  const ChildProcess command = ChildProcess::start([&](const ChildProcess& parent) {
    if (parent.receive_number() == 0) return;
    if (were_children_ignored) std::signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    // execvpe gives what the kernel cannot run to the shell, which suits only a script without "#!".
    (is_binary(program) ? execve : execvpe)(program.c_str(), as_c_strings(words).data(),
                                            as_c_strings(environment).data());
    parent.send_number(errno);
  });
  give_up_input_and_output();
  const ChildProcess witness = ChildProcess::start(watch_group_signals);
  (void)witness.receive_number();
  command.send_number(1);
  const int error = command.receive_number();

  const sigset_t all = all_signals();
  std::optional<Ending> ending;
  while (!(ending = ending_of(command.id))) {
    siginfo_t cause{};
    const int signal = sigwaitinfo(&all, &cause);
    // A warning that could not be written raises SIGPIPE or SIGXFSZ as if this process had sent it.
    if (signal <= 0 || signal == SIGCHLD || (cause.si_code == SI_USER && cause.si_pid == getpid())) continue;
    witness.send_number(signal);
    if (witness.receive_number() == 0 || getpgid(command.id) != getpgrp()) kill(command.id, signal);
    if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) deliver_signal(signal);
  }
  kill(witness.id, SIGKILL);
  waitpid(witness.id, nullptr, 0);
  return error != 0 ? Ending{.failure = {error, std::generic_category()}} : *ending;
}

bool run_isolated(const std::function<void()>& work) {
  const sigset_t all = all_signals();
  // These were meant for the command.
  while (take_pending_signal(all)) continue;
  ChildProcess worker;
  if (!attempt([&] { worker = ChildProcess::start([&](const ChildProcess&) { work(); }); })) return false;
  std::optional<Ending> ending;
  while (!(ending = ending_of(worker.id))) {
    const int signal = sigwaitinfo(&all, nullptr);
    if (signal == SIGINT || signal == SIGTERM || signal == SIGQUIT) kill(worker.id, SIGKILL);
  }
  return ending->signal == 0;
}

void end_as(Ending ending) {
  if (ending.signal != 0) {
    // A core of this process would replace the command's.
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(ending.signal, SIG_DFL);
    deliver_signal(ending.signal);
  }
  _exit(ending.signal != 0 ? 128 + ending.signal : ending.status);
}

}  // namespace plimsoll::detail::os

#include "command/run/run_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <iterator>
#include <optional>

#include "command/symbols/elf_file.hpp"
#include "support/base/error.hpp"
#include "support/os/file.hpp"

namespace plimsoll::cli {
namespace {

/// A forked process that dies with this one, and a line to it.
struct Offspring {
  pid_t id = 0;
  detail::os::File line;

  void tell(int number) const { send(line.get(), &number, sizeof number, MSG_NOSIGNAL); }
  /// Zero once the other end is closed.
  [[nodiscard]] int hear() const {
    int number = 0;
    return TEMP_FAILURE_RETRY(recv(line.get(), &number, sizeof number, MSG_WAITALL)) > 0 ? number : 0;
  }
};

Offspring fork_offspring(const std::function<void(const Offspring& parent)>& life) {
  const pid_t parent = getpid();
  std::array<int, 2> ends{-1, -1};
  const pid_t id = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
  detail::os::File parents_end{ends[0]};
  detail::os::File childs_end{ends[1]};
  if (id < 0)
    detail::fail(ErrorCode::driver_failure, "cannot start a process: {}", detail::describe_errno(errno));
  if (id != 0) return {id, std::move(parents_end)};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const Offspring line_up{parent, std::move(childs_end)};
  if (getppid() == parent) detail::attempt([&] { life(line_up); });
  _exit(0);
}

sigset_t only_signal(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

bool take_pending_signal(const sigset_t& set, timespec patience = {}) {
  return sigtimedwait(&set, nullptr, &patience) > 0;
}

/// Lets a blocked signal have its effect on this process.
void suffer_signal(int signal) {
  const sigset_t set = only_signal(signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

/// Nothing tells a signal to this process from one to its whole group, which the command has got already. So
/// a witness stays in the group, and says whether it got the signal too. Linux signals the youngest member
/// first.
void be_witness(const Offspring& parent) {
  // Whoever signals `plimsoll` by its name must not reach the witness.
  prctl(PR_SET_NAME, "signal-witness");
  std::ifstream words{"/proc/self/cmdline"};
  const std::string command_line{std::istreambuf_iterator<char>{words}, {}};
  if (command_line.starts_with(program_invocation_name)) {
    std::memset(program_invocation_name, 0, command_line.size());
  }
  parent.tell(1);
  // Slurm and systemd signal each process in turn.
  constexpr timespec patience{.tv_nsec = 50'000'000};
  while (const int signal = parent.hear())
    parent.tell(take_pending_signal(only_signal(signal), patience) ? 1 : 0);
}

/// The other end of a pipe must notice when the command closes it.
void give_up_input_and_output() {
  const detail::os::File nothing{open("/dev/null", O_RDWR | O_CLOEXEC)};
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

Ending refuse_command(const std::string& name, int error) {
  const bool is_unknown = error == ENOENT && name.find('/') == std::string::npos;
  detail::warn(fmt::format("cannot run {}: {}", detail::in_quotes(name),
                           is_unknown ? "command not found" : detail::describe_errno(error)));
  return {.status = error == ENOENT ? 127 : 126};
}

Supervisor::Supervisor() : were_children_ignored_{std::signal(SIGCHLD, SIG_DFL) == SIG_IGN} {
  sigfillset(&all_);
  sigprocmask(SIG_SETMASK, &all_, &inherited_mask_);
}

Ending Supervisor::run(const std::string& program, std::vector<std::string> words,
                       std::vector<std::string> environment) {
  const Offspring command = fork_offspring([&](const Offspring& parent) {
    if (parent.hear() == 0) return;
    if (were_children_ignored_) std::signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
    // execvpe gives what the kernel cannot run to the shell, which suits only a script without "#!".
    (detail::ElfFile::open(program) ? execve : execvpe)(program.c_str(), as_c_strings(words).data(),
                                                        as_c_strings(environment).data());
    parent.tell(errno);
  });
  give_up_input_and_output();
  const Offspring witness = fork_offspring(be_witness);
  (void)witness.hear();
  command.tell(1);
  const int error = command.hear();

  std::optional<Ending> ending;
  while (!(ending = ending_of(command.id))) {
    siginfo_t cause{};
    const int signal = sigwaitinfo(&all_, &cause);
    // A warning that could not be written raises SIGPIPE or SIGXFSZ as if this process had sent it.
    if (signal <= 0 || signal == SIGCHLD || (cause.si_code == SI_USER && cause.si_pid == getpid())) continue;
    witness.tell(signal);
    if (witness.hear() == 0 || getpgid(command.id) != getpgrp()) kill(command.id, signal);
    if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) suffer_signal(signal);
  }
  kill(witness.id, SIGKILL);
  waitpid(witness.id, nullptr, 0);
  return error != 0 ? refuse_command(program, error) : *ending;
}

bool Supervisor::run_aside(const std::function<void()>& work) {
  // These were meant for the command.
  while (take_pending_signal(all_)) continue;
  Offspring worker;
  if (!detail::attempt([&] { worker = fork_offspring([&](const Offspring&) { work(); }); })) return false;
  std::optional<Ending> ending;
  while (!(ending = ending_of(worker.id))) {
    const int signal = sigwaitinfo(&all_, nullptr);
    if (signal == SIGINT || signal == SIGTERM || signal == SIGQUIT) kill(worker.id, SIGKILL);
  }
  return ending->signal == 0;
}

void Supervisor::end_as(Ending ending) {
  if (ending.signal != 0) {
    // A core of this process would replace the command's.
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(ending.signal, SIG_DFL);
    suffer_signal(ending.signal);
  }
  _exit(ending.signal != 0 ? 128 + ending.signal : ending.status);
}

}  // namespace plimsoll::cli

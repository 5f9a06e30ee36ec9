#include "support/os/programs/child_process.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail::os {

ChildProcess ChildProcess::start(const std::function<void(const ChildProcess& parent)>& work) {
  const pid_t parent_id = getpid();
  std::array<int, 2> ends{-1, -1};
  const pid_t id = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
  File parents_end{ends[0]};
  File childs_end{ends[1]};
  if (id < 0) fail(ErrorCode::driver_failure, "cannot start a process: {}", describe_errno(errno));
  if (id != 0) return {id, std::move(parents_end)};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const ChildProcess parent{parent_id, std::move(childs_end)};
  if (getppid() == parent_id) attempt([&] { work(parent); });
  _exit(0);
}

void ChildProcess::send_text(std::string_view text) const noexcept {
  while (!text.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(connection.get(), text.data(), text.size(), MSG_NOSIGNAL));
    if (sent <= 0) return;
    text.remove_prefix(static_cast<std::size_t>(sent));
  }
}

void ChildProcess::send_number(int number) const noexcept {
  send(connection.get(), &number, sizeof number, MSG_NOSIGNAL);
}

int ChildProcess::receive_number() const noexcept {
  int number = 0;
  return TEMP_FAILURE_RETRY(recv(connection.get(), &number, sizeof number, MSG_WAITALL)) > 0 ? number : 0;
}

std::string output_of_child(const std::function<void(const ChildProcess& parent)>& work,
                            std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  const auto child = ChildProcess::start([&](const ChildProcess& parent) {
    prctl(PR_SET_DUMPABLE, 0);
    for (const int signal : {SIGSEGV, SIGBUS, SIGABRT}) std::signal(signal, SIG_DFL);
    work(parent);
  });
  const ScopeExit reap{[&] {
    // Where SIGCHLD is ignored, the id of a child that has ended may already be another process's.
    if (waitpid(child.id, nullptr, WNOHANG) == 0 && kill(child.id, SIGKILL) == 0)
      waitpid(child.id, nullptr, 0);
  }};
  std::string output;
  std::array<char, 16384> piece{};
  while (std::chrono::steady_clock::now() < deadline) {
    pollfd ready{child.connection.get(), POLLIN, 0};
    if (poll(&ready, 1, 100) <= 0) continue;
    const ssize_t count = recv(ready.fd, piece.data(), piece.size(), 0);
    if (count <= 0) break;
    output.append(piece.data(), static_cast<std::size_t>(count));
  }
  return output;
}

}  // namespace plimsoll::detail::os

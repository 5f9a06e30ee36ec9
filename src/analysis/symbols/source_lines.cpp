#include "analysis/symbols/source_lines.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "base/file_descriptor.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace plimsoll::detail {
namespace {

/// Zero if there is no such tool.
pid_t start_addr2line(std::string path, int channel) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const ScopeExit destroy{[&] { posix_spawn_file_actions_destroy(&actions); }};
  posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  // It gets no environment: DEBUGINFOD_URLS would send it to the network, and a locale would change its
  // words.
  std::array<char*, 1> environment{};
  path.insert(0, "--exe=");
  std::string options = "-afi";
  for (std::string tool : {"addr2line", "llvm-addr2line"}) {
    std::array<char*, 4> words{tool.data(), options.data(), path.data(), nullptr};
    pid_t child = 0;
    if (posix_spawnp(&child, tool.c_str(), &actions, nullptr, words.data(), environment.data()) == 0)
      return child;
  }
  return 0;
}

std::string ask_addr2line(const std::string& path, std::string_view questions) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return {};
  const FileDescriptor channel{ends[0]};
  const pid_t child = start_addr2line(path, FileDescriptor{ends[1]}.get());
  if (child == 0) return {};
  const ScopeExit reap{[&] {
    if (waitpid(child, nullptr, WNOHANG) == 0 && kill(child, SIGKILL) == 0) waitpid(child, nullptr, 0);
  }};

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes{1};
  std::string answers;
  std::array<char, 16384> piece{};
  while (std::chrono::steady_clock::now() < deadline) {
    pollfd ready{channel.get(), static_cast<short>(questions.empty() ? POLLIN : POLLIN | POLLOUT), 0};
    if (poll(&ready, 1, 1000) <= 0) continue;
    if (!questions.empty()) {
      const ssize_t sent =
          send(channel.get(), questions.data(), questions.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent > 0) questions.remove_prefix(static_cast<std::size_t>(sent));
      if (questions.empty()) shutdown(channel.get(), SHUT_WR);
    }
    const ssize_t count = recv(channel.get(), piece.data(), piece.size(), MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) break;
    if (count > 0) answers.append(piece.data(), static_cast<std::size_t>(count));
  }
  return answers;
}

/// `place` is such as "a.cpp:12 (discriminator 3)" or "??:?".
SourcePlace parse_source_place(const std::string& function, std::string_view place) {
  place = place.substr(0, place.rfind(" (discriminator "));
  const std::size_t colon = place.rfind(':');
  const std::uint64_t line = to_unsigned(place.substr(colon + 1)).value_or(0);
  const std::filesystem::path file = line == 0 ? "" : place.substr(0, colon);
  return {function == "??" ? "" : function, file.lexically_normal(), line};
}

}  // namespace

std::vector<std::vector<SourcePlace>> source_lines(const std::string& path,
                                                   std::span<const std::uint64_t> addresses) {
  std::istringstream answers{ask_addr2line(path, fmt::format("{:#x}\n", fmt::join(addresses, "\n")))};
  // Each answer is its address, and then two lines for each call.
  std::vector<std::vector<SourcePlace>> places;
  for (std::string line, place; std::getline(answers, line);) {
    if (line.starts_with("0x")) {
      places.emplace_back();
    } else if (!places.empty() && std::getline(answers, place) && !answers.eof()) {
      places.back().push_back(parse_source_place(line, place));
    }
  }
  places.resize(addresses.size());
  return places;
}

}  // namespace plimsoll::detail

#include "command/symbols/source_lines.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "support/base/range.hpp"
#include "support/base/scope_exit.hpp"
#include "support/base/text.hpp"
#include "support/os/file.hpp"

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
  const os::File channel{ends[0]};
  const pid_t child = start_addr2line(path, os::File{ends[1]}.get());
  if (child == 0) return {};
  const ScopeExit reap{[&] {
    if (waitpid(child, nullptr, WNOHANG) == 0 && kill(child, SIGKILL) == 0) waitpid(child, nullptr, 0);
  }};

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{30};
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

/// A huge library often has debug information for a few of its objects only, and for each address outside
/// those addr2line goes through all symbols. Gives the code that has some, or nothing if all is worth asking
/// about.
std::optional<std::vector<Range>> sliver_with_lines(const ElfFile& file) {
  std::string_view sets = file.section(".debug_aranges");
  if (sets.empty() || file.section(".debug_line").size() > file.section(".text").size() / 20)
    return std::nullopt;
  std::vector<Range> ranges;
  while (!sets.empty()) {
    // A set of 32-bit DWARF has a header as long as one range. A compressed section has another start.
    const std::size_t bytes = std::size_t{4} + elf_entry<std::uint32_t>(sets);
    if (bytes % sizeof(Range) != 0 || bytes > sets.size()) return std::nullopt;
    for (std::size_t i = 1; i < bytes / sizeof(Range); ++i) ranges.push_back(elf_entry<Range>(sets, i));
    sets.remove_prefix(bytes);
  }
  return ranges;
}

}  // namespace

bool has_line_table(const ElfFile& file) {
  return !file.section(".debug_line").empty() || !file.section(".zdebug_line").empty();
}

std::vector<std::vector<SourcePlace>> source_lines(const std::string& path, const ElfFile& file,
                                                   std::span<const std::uint64_t> addresses) {
  const auto sliver = sliver_with_lines(file);
  std::vector<std::size_t> asked;
  std::string questions;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    if (sliver && std::ranges::none_of(*sliver, [&](Range code) { return code.contains(addresses[i]); }))
      continue;
    asked.push_back(i);
    questions += fmt::format("{:#x}\n", addresses[i]);
  }

  // Each answer is its address, and then two lines for each call.
  std::istringstream answers{asked.empty() ? "" : ask_addr2line(path, questions)};
  std::vector<std::vector<SourcePlace>> places(addresses.size());
  std::size_t begun = 0;
  for (std::string line, place; std::getline(answers, line);) {
    if (line.starts_with("0x")) {
      ++begun;
    } else if (begun != 0 && begun <= asked.size() && std::getline(answers, place) && !answers.eof()) {
      places[asked[begun - 1]].push_back(parse_source_place(line, place));
    }
  }
  return places;
}

}  // namespace plimsoll::detail

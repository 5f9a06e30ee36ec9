#include "support/os/process.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <list>
#include <sstream>
#include <utility>

#include "support/base/text.hpp"
#include "support/os/file.hpp"

namespace plimsoll::detail::os {
namespace {

/// It is read often and beside the program's threads, so its descriptor must not pass to a child of theirs.
std::string process_status() {
  std::array<char, 4096> buffer{};
  const File file{open("/proc/self/status", O_RDONLY | O_CLOEXEC)};
  const ssize_t size = file ? read(file.get(), buffer.data(), buffer.size()) : 0;
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace

std::uint64_t process_id() noexcept { return static_cast<std::uint64_t>(getpid()); }
std::uint64_t parent_process_id() noexcept { return static_cast<std::uint64_t>(getppid()); }

std::uint64_t process_start_time() {
  std::string line;
  std::getline(std::ifstream{"/proc/self/stat"}, line);
  // It is the twentieth field after the program's name, which may hold any character.
  std::istringstream fields{line.substr(line.rfind(')') + 1)};
  std::string skipped;
  for (int index = 1; index < 20; ++index) fields >> skipped;
  std::uint64_t tick = 0;
  fields >> tick;
  return tick;
}

std::vector<std::string> command_line() {
  std::ifstream file{"/proc/self/cmdline"};
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::vector<std::string> environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::size_t resident_bytes() {
  const std::string text = process_status();
  const auto bytes_of = [status = std::string_view{text}](std::string_view name) -> std::size_t {
    const std::size_t start = status.find(name);
    if (start == std::string_view::npos) return 0;
    const std::string_view rest = status.substr(start + name.size());
    return to_unsigned(trimmed(rest.substr(0, rest.find("kB")))).value_or(0) * 1024;
  };
  // Sandboxes that imitate Linux give only the sum, with mapped files.
  const std::size_t own_bytes = bytes_of("RssAnon:") + bytes_of("RssShmem:");
  return own_bytes != 0 ? own_bytes : bytes_of("VmRSS:");
}

std::size_t malloc_bytes() noexcept {
  const auto usage = mallinfo2();
  return usage.uordblks + usage.hblkhd;
}

bool is_last_thread() {
  const std::string status = process_status();
  return status.find("State:\tZ") != std::string::npos && status.find("Threads:\t2\n") != std::string::npos;
}

void on_first_interrupt(void (*handler)(int signal)) noexcept {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

TemporaryVariable::TemporaryVariable(const char* entry) {
  static auto* const copies = new std::list<std::vector<char*>>;
  std::vector<char*>& copy = copies->emplace_back(1, const_cast<char*>(entry));
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) copy.push_back(*each);
  copy.push_back(nullptr);
  copy_ = copy.data();
  original_ = std::exchange(environ, copy_);
}

TemporaryVariable::~TemporaryVariable() {
  if (environ == copy_) environ = original_;
}

}  // namespace plimsoll::detail::os

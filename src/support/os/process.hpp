#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace plimsoll::detail::os {

std::uint64_t process_id() noexcept;
std::uint64_t parent_process_id() noexcept;
/// It stays the same across exec, and tells apart processes that had the same id. It is zero if unknown.
std::uint64_t process_start_time();

std::vector<std::string> command_line();
/// Each variable is given as "NAME=value".
std::vector<std::string> environment();

/// The process's own memory in RAM, without mapped files where the system tells those apart. It is zero if
/// unknown.
std::size_t resident_bytes();
/// The bytes that the C library's malloc has handed out.
std::size_t malloc_bytes() noexcept;
/// Whether all other threads have ended, the main one among them, so that the process waits only for the
/// caller.
bool is_last_thread();

/// The first request to interrupt or to end calls `handler` instead, and the second ends the process.
void on_first_interrupt(void (*handler)(int signal)) noexcept;

/// Registers handlers for each later fork. Any of them may be null. The newest `before` runs first.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// Adds a variable to the environment for as long as this object lives. setenv could free what another thread
/// is reading, so a copy takes the environment's place. That copy is never freed, so use this only once.
class TemporaryVariable {
 public:
  /// `entry` is "NAME=value", and must live for ever.
  explicit TemporaryVariable(const char* entry);
  TemporaryVariable(const TemporaryVariable&) = delete;
  TemporaryVariable& operator=(const TemporaryVariable&) = delete;
  ~TemporaryVariable();

 private:
  char** original_ = nullptr;
  char** copy_ = nullptr;
};

}  // namespace plimsoll::detail::os

#pragma once

#include <array>
#include <cerrno>

#include "support/os/file.hpp"

namespace plimsoll::detail::os {

/// A sparse file in memory, which can be mapped several times, and by other processes of the same user.
class MemoryFile {
 public:
  using Name = std::array<unsigned char, 64>;

  explicit MemoryFile(std::size_t bytes);
  /// Opens what `name` gave in another process, which must still have it.
  MemoryFile(const Name& name, std::size_t bytes);

  [[nodiscard]] Name name() const;
  [[nodiscard]] std::uint64_t inode() const noexcept {
    return file_.identity().value_or(FileIdentity{}).second;
  }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  /// It is false once the program has closed the descriptor, whose number may then be a file of its own.
  [[nodiscard]] bool is_open() const noexcept { return file_.if_open() != nullptr; }
  /// Throws unless the file is open.
  [[nodiscard]] int descriptor() const;

  void resize(std::size_t bytes);
  /// Gives the memory of a part back, which then reads as zeros.
  void discard(std::uint64_t offset, std::size_t bytes) const noexcept;

 private:
  KeptFile file_;
  std::size_t bytes_ = 0;
};

/// Throws DriverOutOfMemory or Error for a system call.
[[noreturn]] void fail_call(const char* call, int number = errno);

}  // namespace plimsoll::detail::os

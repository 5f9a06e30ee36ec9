#pragma once

#include <sys/types.h>

#include <cerrno>

#include "driver/driver.hpp"

namespace plimsoll::detail {

/// A sparse file in memory, which can be mapped several times, and by other processes of the same user.
class MemoryFile {
 public:
  explicit MemoryFile(std::size_t bytes);
  /// Opens what `name` gave in another process, which must still have it.
  MemoryFile(const IpcHandle& name, std::size_t bytes);
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  [[nodiscard]] IpcHandle name() const;
  [[nodiscard]] std::uint64_t inode() const noexcept { return inode_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  /// False once the program has closed the descriptor, whose number may then be a file of its own.
  [[nodiscard]] bool is_open() const noexcept;
  /// Throws unless it is open.
  [[nodiscard]] int descriptor() const;

  void resize(std::size_t bytes);
  /// Gives the memory of a part back, which then reads as zeros.
  void discard(std::uint64_t offset, std::size_t bytes) const noexcept;

 private:
  int descriptor_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  std::size_t bytes_ = 0;
};

/// Throws DriverOutOfMemory or Error for a system call.
[[noreturn]] void fail_call(const char* call, int number = errno);

}  // namespace plimsoll::detail

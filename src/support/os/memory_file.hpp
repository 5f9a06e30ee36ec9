#pragma once

#include <array>
#include <cerrno>
#include <memory>

#include "support/base/range.hpp"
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

/// It says whether others rely on seeing the same bytes, through another mapping or from another process.
enum class Sharing : std::uint8_t { needed, optional };

/// Call before the first mapping, holding no lock but the process's mutex.
void keep_file_mappings_across_fork();
/// Shows a part of a file over addresses that are reserved. With Sharing::needed the file may go afterwards.
void map_file(Range range, const std::shared_ptr<const MemoryFile>& file, std::uint64_t offset,
              Sharing sharing);
/// Call before whole mappings are taken away.
void forget_file_mappings(Range range) noexcept;

/// Throws DriverOutOfMemory or Error for a system call.
[[noreturn]] void fail_call(const char* call, int number = errno);

}  // namespace plimsoll::detail::os

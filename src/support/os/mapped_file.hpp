#pragma once

#include <memory>
#include <string_view>

#include "support/os/file.hpp"

// Files that are read or written through memory. A call that fails throws std::system_error.

namespace plimsoll::detail::os {

enum class Opening : std::uint8_t { existing, create_if_missing, create_or_empty };

File open_for_writing(const std::string& path, Opening opening);
std::uint64_t size_of(const File& file);
void resize(const File& file, std::uint64_t bytes);
/// There is no answer for a file system that has no size.
std::optional<std::uint64_t> free_disk_bytes(const File& file) noexcept;

/// A lock keeps out only those who ask for it. It lasts until `unlock`, or until the file is both closed and
/// unmapped.
void lock(const File& file);
void unlock(const File& file) noexcept;
/// Returns false only if somebody else has the lock.
bool try_lock(const File& file) noexcept;

/// These lock one byte in the same way. The first returns false if another opening of the file has that byte.
bool try_lock_byte(const File& file, std::uint64_t offset);
void unlock_byte(const File& file, std::uint64_t offset) noexcept;
/// Keeps the file's locks until this program ends or is replaced, whatever it closes. Children do not share
/// them.
void keep_locks_for_life(const File& file);

/// Makes an empty file in memory that only this user can open, and returns its path.
std::string make_private_file();

/// A stretch of a file in memory. The system owns those pages, so what is stored survives the death of the
/// process, and storing needs no system call.
class MappedFile {
 public:
  MappedFile() = default;

  /// Makes the file that long. A size limit or a full disk is an error here, and not a signal later.
  static MappedFile for_writing(const File& file, std::uint64_t offset, std::size_t bytes);
  /// Maps all of a regular file. The result is empty for anything else, and on failure.
  static MappedFile for_reading(const std::string& path) noexcept;

  [[nodiscard]] char* data() const noexcept { return pages_.get(); }
  [[nodiscard]] std::size_t size() const noexcept { return pages_.get_deleter().bytes; }
  [[nodiscard]] std::string_view bytes() const noexcept { return {data(), size()}; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(char* pages) const noexcept;
  };
  MappedFile(void* pages, std::size_t bytes) noexcept : pages_{static_cast<char*>(pages), Unmap{bytes}} {}

  std::unique_ptr<char, Unmap> pages_{nullptr, Unmap{0}};
};

}  // namespace plimsoll::detail::os

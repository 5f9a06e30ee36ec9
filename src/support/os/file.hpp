#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

namespace plimsoll::detail::os {

/// Tells a file from all others, under whatever name. On Linux it is the device and the inode.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;

/// It also works for pipes and terminals.
std::optional<FileIdentity> identity_of(const std::string& path) noexcept;
/// There is none while the program has standard error closed.
std::optional<FileIdentity> standard_error_identity() noexcept;
bool is_standard_error_a_terminal() noexcept;

enum class Permission : std::uint8_t { write, read_and_write, execute };
/// Returns the reason if this process lacks the permission.
std::error_code check_permission(const std::string& path, Permission permission) noexcept;

/// Returns once the stream's data is on the disk, where there is one.
std::error_code flush_to_disk(std::FILE* stream) noexcept;

/// Makes or finds the folder `prefix` followed by the user's id. There is none if others could write to it.
std::optional<std::string> own_folder(const std::string& prefix);

/// Owns an open file or socket.
class File {
 public:
  File() noexcept = default;
  explicit File(int number) noexcept : number_{number} {}
  File(File&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  File& operator=(File&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~File();

  [[nodiscard]] int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }
  [[nodiscard]] std::optional<FileIdentity> identity() const noexcept;
  /// Gives the number up without closing it.
  void release() noexcept { number_ = -1; }

 private:
  int number_ = -1;
};

/// A file that stays open while the program runs. A program may close all its descriptors, as a daemon does,
/// and the number then goes to a file of its own. From then on this one is neither used nor closed.
class KeptFile {
 public:
  KeptFile() noexcept = default;
  KeptFile(const KeptFile&) = delete;
  KeptFile& operator=(const KeptFile&) = delete;
  ~KeptFile() {
    if (if_open() == nullptr) file_.release();
  }

  /// Keeps a copy of `file`. It avoids the numbers of the standard streams, to which a program writes even if
  /// it has closed them.
  void reset(const File& file) noexcept;

  /// Returns null once the program has closed it. Each call asks the kernel.
  [[nodiscard]] const File* if_open() const noexcept {
    return identity_ && file_.identity() == identity_ ? &file_ : nullptr;
  }
  [[nodiscard]] std::optional<FileIdentity> identity() const noexcept { return identity_; }

 private:
  File file_;
  std::optional<FileIdentity> identity_;
};

}  // namespace plimsoll::detail::os

#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "support/os/file_descriptor.hpp"

namespace plimsoll::detail {

/// The device and the inode.
using FileIdentity = std::pair<dev_t, ino_t>;

inline std::optional<FileIdentity> identity_of(int descriptor) noexcept {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

/// A descriptor that stays open while the program runs. A program may close all its descriptors, as a daemon
/// does, and the number then goes to a file of its own. From then on this one is neither used nor closed.
class KeptDescriptor {
 public:
  KeptDescriptor() noexcept = default;
  KeptDescriptor(const KeptDescriptor&) = delete;
  KeptDescriptor& operator=(const KeptDescriptor&) = delete;
  ~KeptDescriptor() { close_unless(-1); }

  /// Keeps a copy of `file`. It avoids the numbers of the standard streams, to which a program writes even if
  /// it has closed them.
  void reset(const FileDescriptor& file) noexcept {
    close_unless(file.get());
    number_ = fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    identity_ = identity_of(number_);
  }

  /// Negative once the program has closed it. Each call asks the kernel.
  [[nodiscard]] int get() const noexcept {
    return identity_ && identity_of(number_) == identity_ ? number_ : -1;
  }
  [[nodiscard]] std::optional<FileIdentity> identity() const noexcept { return identity_; }

 private:
  /// The same file, opened again, may have been given the number that the program closed.
  void close_unless(int reopened) const noexcept {
    if (const int number = get(); number >= 0 && number != reopened) close(number);
  }

  int number_ = -1;
  std::optional<FileIdentity> identity_;
};

}  // namespace plimsoll::detail

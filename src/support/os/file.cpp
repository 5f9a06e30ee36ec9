#include "support/os/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace plimsoll::detail::os {
namespace {

std::optional<FileIdentity> identity_of_open(int number) noexcept {
  struct stat status{};
  if (fstat(number, &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

}  // namespace

std::optional<FileIdentity> identity_of(const std::string& path) noexcept {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

std::optional<FileIdentity> standard_error_identity() noexcept { return identity_of_open(STDERR_FILENO); }
bool is_standard_error_a_terminal() noexcept { return isatty(STDERR_FILENO) != 0; }

std::error_code check_permission(const std::string& path, Permission permission) noexcept {
  const int for_writing = permission == Permission::write ? W_OK : R_OK | W_OK;
  if (eaccess(path.c_str(), permission == Permission::execute ? X_OK : for_writing) == 0) return {};
  return {errno, std::generic_category()};
}

File::~File() {
  if (number_ >= 0) close(number_);
}

std::optional<FileIdentity> File::identity() const noexcept { return identity_of_open(number_); }

void KeptFile::reset(const File& file) noexcept {
  close_unless(file.get());
  number_ = fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  identity_ = identity_of_open(number_);
}

int KeptFile::get() const noexcept {
  return identity_ && identity_of_open(number_) == identity_ ? number_ : -1;
}

void KeptFile::close_unless(int reopened) const noexcept {
  if (const int number = get(); number >= 0 && number != reopened) close(number);
}

}  // namespace plimsoll::detail::os

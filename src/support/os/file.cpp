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

std::error_code flush_to_disk(std::FILE* stream) noexcept {
  if (std::fflush(stream) == 0 && (fsync(fileno(stream)) == 0 || errno == EINVAL)) return {};
  return {errno, std::generic_category()};
}

std::optional<std::string> own_folder(const std::string& prefix) {
  const std::string path = prefix + std::to_string(geteuid());
  mkdir(path.c_str(), 0755);
  struct stat status{};
  const bool is_own = lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                      status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_own ? std::optional{path} : std::nullopt;
}

File::~File() {
  if (number_ >= 0) close(number_);
}

std::optional<FileIdentity> File::identity() const noexcept { return identity_of_open(number_); }

void KeptFile::reset(const File& file) noexcept {
  // The same file, opened again, may have been given the number that the program closed.
  if (if_open() == nullptr || file_.get() == file.get()) file_.release();
  file_ = File{fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
  identity_ = file_.identity();
}

}  // namespace plimsoll::detail::os

#include "command/cli/output_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::cli {

OutputFile::OutputFile(std::string path) : path_{std::move(path)}, target_{path_} {
  const auto refuse = [&](int number) {
    detail::fail(ErrorCode::bad_file, "cannot write {}: {}", path_, detail::describe_errno(number));
  };
  if (path_.empty()) refuse(ENOENT);
  if (struct stat status{}; stat(path_.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) refuse(EISDIR);
    if (access(path_.c_str(), W_OK) != 0) refuse(errno);
    // /dev/stdout may stand for a regular file, which must not be replaced under the shell that opened it.
    if (!S_ISREG(status.st_mode) || path_ == "/dev/stdout" || path_.starts_with("/dev/fd/")) return;
    target_ = std::filesystem::canonical(path_);
  }
  const std::filesystem::path folder = std::filesystem::absolute(target_).parent_path();
  if (access((folder / ".").c_str(), W_OK) != 0) refuse(errno);
  draft_ = folder / fmt::format(".plimsoll-{}.part", getpid());
}

void OutputFile::write(const std::function<void(std::FILE*)>& fill) const {
  const bool is_direct = draft_.empty();
  const auto check = [](bool succeeded) {
    if (!succeeded) throw std::system_error{errno, std::generic_category()};
  };
  try {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{
        is_direct ? std::fopen(target_.c_str(), "ae") : std::fopen(draft_.c_str(), "wxe"), std::fclose};
    check(file != nullptr);
    const detail::ScopeExit discard{[&] { unlink(draft_.c_str()); }};
    fill(file.get());
    check(std::fflush(file.get()) == 0);
    if (is_direct) return;
    if (struct stat old{}; stat(target_.c_str(), &old) == 0) fchmod(fileno(file.get()), old.st_mode);
    check(fsync(fileno(file.get())) == 0 || errno == EINVAL);
    check(std::rename(draft_.c_str(), target_.c_str()) == 0);
  } catch (const std::system_error& error) {
    throw std::runtime_error{fmt::format("cannot write {}: {}", path_, error.code().message())};
  }
}

}  // namespace plimsoll::cli

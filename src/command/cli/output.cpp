#include "command/cli/output.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/file.hpp"
#include "support/os/process.hpp"

namespace plimsoll::cli {

void print_json(const Json& object) {
  // Paths need not be UTF-8.
  fmt::print("{}\n", object.dump(2, ' ', false, Json::error_handler_t::replace));
}

void ProgressLine::update(std::string_view activity, double fraction) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) return;
  next_ = now + interval;
  if (!detail::os::is_standard_error_a_terminal()) return;
  fmt::print(stderr, "\r{} {:3.0f}%\x1b[K", activity, 100 * fraction);
  is_shown_ = true;
}

void ProgressLine::clear() noexcept {
  if (is_shown_) std::fputs("\r\x1b[K", stderr);
  is_shown_ = false;
}

OutputFile::OutputFile(std::string path) : path_{std::move(path)}, target_{path_} {
  const auto refuse_on = [&](std::error_code error) {
    if (error) detail::fail(ErrorCode::bad_file, "cannot write {}: {}", path_, error.message());
  };
  if (path_.empty()) refuse_on(make_error_code(std::errc::no_such_file_or_directory));
  std::error_code absent;
  if (const std::filesystem::file_status status = std::filesystem::status(path_, absent); exists(status)) {
    if (is_directory(status)) refuse_on(make_error_code(std::errc::is_a_directory));
    refuse_on(detail::os::check_permission(path_, detail::os::Permission::write));
    // /dev/stdout may stand for a regular file, which must not be replaced under the shell that opened it.
    if (!is_regular_file(status) || path_ == "/dev/stdout" || path_.starts_with("/dev/fd/")) return;
    target_ = std::filesystem::canonical(path_);
  }
  const std::filesystem::path folder = std::filesystem::absolute(target_).parent_path();
  refuse_on(detail::os::check_permission(folder / ".", detail::os::Permission::write));
  draft_ = folder / fmt::format(".plimsoll-{}.part", detail::os::process_id());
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
    const detail::ScopeExit discard{[&] { std::remove(draft_.c_str()); }};
    fill(file.get());
    check(std::fflush(file.get()) == 0);
    if (is_direct) return;
    std::error_code error;
    if (const std::filesystem::file_status old = std::filesystem::status(target_, error); exists(old))
      std::filesystem::permissions(draft_, old.permissions(), error);
    error = detail::os::flush_to_disk(file.get());
    if (error) throw std::system_error{error};
    check(std::rename(draft_.c_str(), target_.c_str()) == 0);
  } catch (const std::system_error& error) {
    throw std::runtime_error{fmt::format("cannot write {}: {}", path_, error.code().message())};
  }
}

}  // namespace plimsoll::cli

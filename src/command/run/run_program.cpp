#include "command/run/run_program.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "command/symbols/elf_file.hpp"
#include "support/base/error.hpp"

namespace plimsoll::cli {
namespace {

int error_of_running(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return S_ISREG(status.st_mode) && eaccess(path.c_str(), X_OK) == 0 ? 0 : EACCES;
}

/// What follows "#!", or nothing.
std::string interpreter_of_script(const std::string& path) {
  std::array<char, 256> line{};
  std::ifstream{path}.getline(line.data(), line.size());
  std::string interpreter;
  if (line[0] == '#' && line[1] == '!') std::istringstream{line.data() + 2} >> interpreter;
  return interpreter;
}

/// The loader ignores LD_PRELOAD in a program that gains privileges.
bool gains_privileges(const std::string& path) {
  struct stat file{};
  struct statvfs mount{};
  if (stat(path.c_str(), &file) != 0 || statvfs(path.c_str(), &mount) != 0) return false;
  if ((mount.f_flag & ST_NOSUID) != 0) return false;
  return ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) ||
         ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

std::optional<Obstacle> obstacle_in_binary(const std::string& path, const std::string& subject) {
  if (gains_privileges(path)) return Obstacle{subject + " is setuid, setgid or has capabilities"};
  const auto file = detail::ElfFile::open(path);
  if (!file) return std::nullopt;
  if (!file->is_native()) return Obstacle{subject + " is built for another architecture", true};
  // The dynamic loader itself asks for none either, but it has a soname.
  if (file->interpreter().empty() && !file->has_soname()) return Obstacle{subject + " is linked statically"};
  if (file->interpreter().find("ld-musl") != std::string_view::npos) {
    return Obstacle{subject + " is built for musl, and Plimsoll for glibc", true};
  }
  return std::nullopt;
}

}  // namespace

FoundProgram find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return {name, error_of_running(name)};
  const char* variable = std::getenv("PATH");
  std::istringstream folders{std::string{variable != nullptr ? variable : "/bin:/usr/bin"} + ':'};
  FoundProgram found{name, ENOENT};
  for (std::string folder; found.error != 0 && std::getline(folders, folder, ':');) {
    const std::string path = std::filesystem::path{folder.empty() ? "." : folder} / name;
    const int error = error_of_running(path);
    if (error == 0 || (error == EACCES && access(path.c_str(), F_OK) == 0)) found = {path, error};
  }
  return found;
}

std::optional<Obstacle> find_obstacle(const std::string& program) {
  constexpr int deepest_script = 4;
  std::string path = program;
  for (int depth = 0; depth < deepest_script && error_of_running(path) == 0; ++depth) {
    const std::string interpreter = interpreter_of_script(path);
    if (interpreter.empty()) break;
    path = interpreter;
  }
  return obstacle_in_binary(path, path == program ? "it" : "its interpreter " + detail::in_quotes(path));
}

}  // namespace plimsoll::cli

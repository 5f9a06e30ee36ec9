#include "support/os/programs/executable.hpp"

#include <link.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "support/base/error.hpp"
#include "support/os/loaded_binaries.hpp"
#include "support/os/mapped_file.hpp"

// This is the linker's name for the header of the binary that this code is part of.
extern "C" const ElfW(Ehdr) own_elf_header __asm__("__ehdr_start");

namespace plimsoll::detail::os {
namespace {

std::error_code error_of_running(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {errno, std::generic_category()};
  if (S_ISDIR(status.st_mode)) return make_error_code(std::errc::is_a_directory);
  const bool can_run = S_ISREG(status.st_mode) && !check_permission(path, Permission::execute);
  return can_run ? std::error_code{} : make_error_code(std::errc::permission_denied);
}

/// Returns what follows "#!", or nothing.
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

/// Reads a T at an offset. Whatever a damaged file points to outside itself reads as zeros.
template <class T>
T read_at(std::string_view bytes, std::uint64_t offset) noexcept {
  T entry{};
  if (offset <= bytes.size() && sizeof entry <= bytes.size() - offset)
    std::memcpy(&entry, &bytes[offset], sizeof entry);
  return entry;
}

bool is_native(std::string_view binary) noexcept {
  const auto header = read_at<ElfW(Ehdr)>(binary, 0);
  return binary.starts_with(ELFMAG) && header.e_ident[EI_CLASS] == own_elf_header.e_ident[EI_CLASS] &&
         header.e_ident[EI_DATA] == own_elf_header.e_ident[EI_DATA] &&
         header.e_machine == own_elf_header.e_machine;
}

struct ElfSegment {
  std::string_view bytes;
  std::uint64_t alignment = 0;
};

std::vector<ElfSegment> segments_of(std::string_view binary, std::uint32_t type) {
  const auto header = read_at<ElfW(Ehdr)>(binary, 0);
  std::vector<ElfSegment> found;
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = read_at<ElfW(Phdr)>(binary, header.e_phoff + (index * sizeof(ElfW(Phdr))));
    if (segment.p_type == type && segment.p_offset <= binary.size())
      found.push_back({binary.substr(segment.p_offset, segment.p_filesz), segment.p_align});
  }
  return found;
}

std::string_view segment_of(std::string_view binary, std::uint32_t type) {
  const auto found = segments_of(binary, type);
  return found.empty() ? std::string_view{} : found.front().bytes;
}

bool has_soname(std::string_view binary) {
  const std::string_view entries = segment_of(binary, PT_DYNAMIC);
  for (std::size_t offset = 0;; offset += sizeof(ElfW(Dyn))) {
    const auto tag = read_at<ElfW(Dyn)>(entries, offset).d_tag;
    if (tag == DT_NULL || tag == DT_SONAME) return tag == DT_SONAME;
  }
}

std::optional<PreloadObstacle> obstacle_in_binary(const std::string& path, const std::string& subject) {
  if (gains_privileges(path)) return PreloadObstacle{subject + " is setuid, setgid or has capabilities"};
  const auto file = MappedFile::for_reading(path);
  const std::string_view binary = file.bytes();
  if (!binary.starts_with(ELFMAG)) return std::nullopt;
  if (!is_native(binary)) return PreloadObstacle{subject + " is built for another architecture", true};
  const std::string_view loader = segment_of(binary, PT_INTERP);
  // The dynamic loader itself asks for no loader either, but it has a soname.
  if (loader.empty() && !has_soname(binary)) return PreloadObstacle{subject + " is linked statically"};
  if (loader.find("ld-musl") != std::string_view::npos) {
    return PreloadObstacle{subject + " is built for musl, and Plimsoll for glibc", true};
  }
  return std::nullopt;
}

}  // namespace

FoundProgram find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return {name, error_of_running(name)};
  const char* variable = std::getenv("PATH");
  std::istringstream folders{std::string{variable != nullptr ? variable : "/bin:/usr/bin"} + ':'};
  FoundProgram found{name, make_error_code(std::errc::no_such_file_or_directory)};
  for (std::string folder; found.failure && std::getline(folders, folder, ':');) {
    const std::string path = std::filesystem::path{folder.empty() ? "." : folder} / name;
    const std::error_code error = error_of_running(path);
    if (!error || (error == std::errc::permission_denied && identity_of(path))) found = {path, error};
  }
  return found;
}

std::optional<PreloadObstacle> find_preload_obstacle(const std::string& program) {
  constexpr int deepest_script = 4;
  std::string path = program;
  for (int depth = 0; depth < deepest_script && !error_of_running(path); ++depth) {
    const std::string interpreter = interpreter_of_script(path);
    if (interpreter.empty()) break;
    path = interpreter;
  }
  return obstacle_in_binary(path, path == program ? "it" : "its interpreter " + in_quotes(path));
}

std::optional<std::string> build_id_of(const std::string& path) {
  const auto file = MappedFile::for_reading(path);
  if (!is_native(file.bytes())) return std::nullopt;
  for (const auto& [notes, alignment] : segments_of(file.bytes(), PT_NOTE)) {
    if (std::string id = build_id_in(notes, alignment); !id.empty()) return id;
  }
  return "";
}

bool is_binary(const std::string& path) { return MappedFile::for_reading(path).bytes().starts_with(ELFMAG); }

}  // namespace plimsoll::detail::os

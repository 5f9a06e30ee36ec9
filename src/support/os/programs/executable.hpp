#pragma once

#include <optional>
#include <string>
#include <system_error>

namespace plimsoll::detail::os {

struct FoundProgram {
  /// It has a slash.
  std::string path;
  /// It says why the program cannot be run.
  std::error_code failure;
};

/// Searches PATH as a shell does.
FoundProgram find_program(const std::string& name);

/// Why no library can be preloaded into a program.
struct PreloadObstacle {
  std::string reason;
  /// Its loader would complain of the library, or give up. Otherwise its children can still get it.
  bool rejects_library = false;
};

std::optional<PreloadObstacle> find_preload_obstacle(const std::string& program);

/// Returns the build id in hexadecimal, which may be empty. There is none unless `path` names a regular file
/// with a program or library for this machine.
std::optional<std::string> build_id_of(const std::string& path);

/// The kernel runs such a file by itself, or refuses it. Anything else may be a script.
bool is_binary(const std::string& path);

}  // namespace plimsoll::detail::os

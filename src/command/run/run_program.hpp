#pragma once

#include <optional>
#include <string>

namespace plimsoll::cli {

struct FoundProgram {
  /// It has a slash.
  std::string path;
  /// An errno, if it cannot be run.
  int error = 0;
};

/// Searches PATH as a shell does.
FoundProgram find_program(const std::string& name);

/// Why the tracer cannot be loaded into a program.
struct Obstacle {
  std::string reason;
  /// Its loader would complain of the tracer, or give up. Otherwise its children can still be traced.
  bool rejects_tracer = false;
};

std::optional<Obstacle> find_obstacle(const std::string& program);

}  // namespace plimsoll::cli

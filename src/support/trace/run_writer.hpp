#pragma once

#include <optional>
#include <string>

#include "support/trace/codec.hpp"
#include "support/trace/window.hpp"

namespace plimsoll::detail {

/// Appends one process's events to the trace of a run, which all its processes share. Each claims parts of
/// the file and maps them, so whole records survive its death. No descriptor stays open. Not thread-safe.
class RunWriter {
 public:
  /// Makes `path` an empty trace, and writes as process zero. Both throw Error.
  static RunWriter create(const std::string& path);
  /// Writes to an existing trace as a new process.
  static RunWriter join(const std::string& path);

  /// Times must not fall. If the file cannot grow, it ends the process's records with a notice and throws
  /// Error.
  void write(const Event& event);

 private:
  RunWriter(std::string path, std::optional<std::uint64_t> process);
  void claim_part(std::size_t least_bytes);
  void append(const Event& event);

  std::string path_;
  std::optional<std::uint64_t> process_;
  TraceCodec codec_;
  std::string record_;
  TraceWindow part_;
  std::size_t used_bytes_ = 0;
};

}  // namespace plimsoll::detail

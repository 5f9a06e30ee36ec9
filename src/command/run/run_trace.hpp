#pragma once

#include <optional>
#include <string>

#include "support/trace/run_settings.hpp"
#include "support/trace/writer.hpp"

namespace plimsoll::cli {

/// Says where this run's trace goes. Throws Error if the user has named a place where none can be.
std::string choose_trace_path(const std::optional<std::string>& output, const std::string& command);

/// The records of process zero. What cannot be written costs one warning, and nothing else.
class RunRecords {
 public:
  /// Creates the trace, and describes the command, the machine and the limits.
  RunRecords(const detail::RunSettings& settings, const std::vector<std::string>& command);

  [[nodiscard]] bool exists() const noexcept { return exists_; }
  void write(detail::Event event);

 private:
  void describe(const detail::RunSettings& settings);

  std::uint64_t start_ns_;
  std::optional<detail::TraceWriter> writer_;
  bool exists_ = false;
};

std::uint64_t steady_now_ns();

}  // namespace plimsoll::cli

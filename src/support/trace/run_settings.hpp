#pragma once

#include <cstdint>
#include <optional>
#include <plimsoll/size.hpp>
#include <string>
#include <utility>
#include <vector>

namespace plimsoll::detail {

/// What `plimsoll run` tells the processes below it, through their environment.
struct RunSettings {
  /// It is absolute, and empty outside a run.
  std::string trace_path;
  /// The trace's times count from this reading of the steady clock.
  std::uint64_t start_ns = 0;
  /// It holds for each device in each process, and is as the user wrote it.
  std::string budget;
  /// This one holds for each device over all processes, which count it in the file at `total_path`.
  std::string total_budget;
  std::string total_path;
  /// Requests past the budget or the card get host memory, up to `host_limit` in each process.
  bool overflows = false;
  /// It is empty for the default, half of the machine's memory.
  std::string host_limit;
  /// This many commands may be in flight on each stream. Zero means no limit.
  std::uint64_t max_in_flight = 0;
  /// Plimsoll's heap serves cuMemAlloc. `overflows` and `frees_at_once` imply it.
  bool wants_heap = false;
  /// A free of the heap's memory does not wait for pending work.
  bool frees_at_once = false;
  /// Whatever else is set, the driver allocates all that fits, so that any process can open its IPC handles.
  bool keeps_legacy_ipc = false;

  static RunSettings from_environment();
  /// Returns the names and values of the variables.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> to_environment() const;

  [[nodiscard]] bool has_budget() const noexcept { return !budget.empty() || !total_budget.empty(); }
  /// Says whether the run does more to memory than record it.
  [[nodiscard]] bool manages_memory() const noexcept { return has_budget() || overflows || wants_heap; }
  [[nodiscard]] bool serves_from_heap() const noexcept {
    return (wants_heap || overflows || frees_at_once) && !keeps_legacy_ipc;
  }

  /// These throw if the text is malformed.
  [[nodiscard]] std::optional<Budget> parsed_budget() const;
  [[nodiscard]] std::optional<Budget> parsed_total_budget() const;
  [[nodiscard]] std::size_t host_limit_bytes() const;
};

}  // namespace plimsoll::detail

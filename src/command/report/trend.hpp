#pragma once

#include <optional>
#include <span>
#include <vector>

#include "command/report/amounts.hpp"

/// Growth is judged over commands and not over time. What happens between two commands, such as loading data
/// or compiling, is then one jump, however long it takes.
namespace plimsoll::detail::report {

/// A process just before one of its commands.
struct Row {
  std::uint64_t time_ns = 0;
  std::uint64_t commands = 0;
  std::uint64_t waits = 0;
  /// Commands that are unfinished, or that came after the last wait.
  std::uint64_t depth = 0;
  std::uint64_t in_flight = 0;
  /// Kernels, stacks and programs that were used for the first time.
  std::uint64_t novelties = 0;
  std::uint64_t uploaded_bytes = 0;
  std::uint64_t downloaded_bytes = 0;
  std::uint32_t stack = 0;
};

/// A gauge at one Row.
struct Reading {
  bool is_known = false;
  std::int64_t bytes = 0;
  /// The peak of the allocations, by whose rise the gauge may rise as well.
  std::uint64_t allocated_bytes = 0;
  /// Allocated, and in the gauge only once it is touched.
  std::uint64_t lazy_bytes = 0;
};

/// Indices of the first and the last row.
struct Window {
  std::size_t first = 0;
  std::size_t last = 0;
};

struct Rise {
  /// Without jumps, and less what allocations explain.
  std::uint64_t bytes = 0;
  /// From the first row to the last, less what allocations explain.
  std::uint64_t whole_bytes = 0;
  bool is_even = false;
  bool lasts = false;
};

/// Nothing unless most steps of the window rise.
std::optional<Rise> steady_rise(std::span<const Row> rows, std::span<const Reading> readings, Window window);

/// The stretches in which the depth climbs.
std::vector<Window> deepening_windows(std::span<const Row> rows);

}  // namespace plimsoll::detail::report

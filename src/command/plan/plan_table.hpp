#pragma once

#include <cstdio>
#include <plimsoll/planner.hpp>
#include <span>
#include <string>

#include "command/replay/workload.hpp"

namespace plimsoll::detail {

/// A planning problem, with what it takes to write it out again.
struct PlanTable {
  std::vector<PlanBuffer> buffers;
  std::vector<std::string> ids;
  /// As CSV text with commas, each without the offset's cell, which comes last when they are written.
  std::string header;
  std::vector<std::string> rows;
  std::vector<std::string> warnings;
  /// If it was made from a trace.
  std::optional<Workload> workload;
};

/// Reads MiniMalloc's CSV or a trace, plain or gzip, whatever the file is called. The buffers have no flaw.
/// Throws an Error that names the file and the line.
PlanTable load_plan_table(const std::string& path,
                          const std::optional<std::string>& recorded_device = std::nullopt,
                          const Progress& progress = {});

PlanTable read_plan_csv(Input input, const Progress& progress);

/// One buffer for each block, with its size rounded up as the heap does. A moment is an event's number, from
/// zero, and blocks that are never freed last to the end.
PlanTable plan_table_of(Workload workload);

void write_plan_csv(const PlanTable& table, std::span<const std::size_t> offsets, std::FILE* file);

/// An SVG of address against time, in which each buffer has a tooltip.
void write_plan_svg(const PlanTable& table, const Plan& plan, std::optional<std::size_t> capacity_bytes,
                    std::FILE* file);

}  // namespace plimsoll::detail

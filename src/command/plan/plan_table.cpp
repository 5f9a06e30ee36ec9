#include "command/plan/plan_table.hpp"

#include <fmt/format.h>

#include "library/heap/node.hpp"
#include "library/planner/validator.hpp"
#include "support/base/error.hpp"
#include "support/base/range.hpp"
#include "support/base/text.hpp"
#include "support/trace/codec.hpp"

namespace plimsoll::detail {
namespace {

/// Both kinds of CSV have a size column. A log's header also names an action and a pointer.
bool looks_like_trace(Input& input) {
  constexpr std::size_t header_bytes = std::size_t{1} << 16U;
  const std::string_view start = input.peek(header_bytes).substr(0, header_bytes);
  if (trace_magic.starts_with(start.substr(0, trace_magic.size()))) return true;
  const std::string text = lowered(start);
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find_first_of("\r\n", begin), text.size());
    const auto names = [line = std::string_view{text}.substr(begin, end - begin)](std::string_view word) {
      return line.find(word) != std::string_view::npos;
    };
    if (!names("size")) continue;
    if (names("lower") || names("begin") || names("start")) return false;
    if (names("action") && names("pointer")) return true;
  }
  return false;
}

}  // namespace

PlanTable plan_table_of(Workload workload) {
  PlanTable table{.header = "id,lower,upper,size,alignment", .warnings = workload.warnings};
  auto& buffers = table.buffers;
  std::vector<std::size_t> buffer_in_slot(workload.slot_count);
  const auto end = static_cast<std::int64_t>(workload.steps.size());
  std::int64_t moment = 0;
  for (const Workload::Step& step : workload.steps) {
    if (step.action == Workload::Step::Action::allocate) {
      buffer_in_slot[step.slot] = buffers.size();
      // A size that would wrap around is left for the validator to refuse.
      const std::size_t bytes = std::max(step.bytes, align_up(step.bytes, granule_bytes));
      buffers.push_back({{moment, end}, bytes, std::size_t{1} << step.alignment_bits});
    } else if (step.action == Workload::Step::Action::free) {
      buffers[buffer_in_slot[step.slot]].lifetime.upper = moment;
    }
    ++moment;
  }
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    const PlanBuffer& buffer = buffers[index];
    table.ids.push_back(std::to_string(index));
    table.rows.push_back(fmt::format("{},{},{},{},{}", index, buffer.lifetime.lower, buffer.lifetime.upper,
                                     buffer.bytes, buffer.alignment));
  }
  table.workload = std::move(workload);
  return table;
}

PlanTable load_plan_table(const std::string& path, const std::optional<std::string>& recorded_device,
                          const Progress& progress) {
  Input input{path};
  if (!looks_like_trace(input)) {
    if (recorded_device) fail(ErrorCode::invalid_argument, "{} is no trace, so it has no devices", path);
    return read_plan_csv(std::move(input), progress);
  }
  PlanTable table = plan_table_of(load_workload(std::move(input), recorded_device, progress));
  if (const auto flaw = planner::find_flaw_in_problem(table.buffers)) {
    fail(ErrorCode::bad_file, "{}: the block of event {} {}", path,
         table.buffers[flaw->buffer].lifetime.lower + 1, flaw->what);
  }
  return table;
}

void write_plan_csv(const PlanTable& table, std::span<const std::size_t> offsets, std::FILE* file) {
  fmt::print(file, "{},offset\n", table.header);
  for (std::size_t index = 0; index < offsets.size(); ++index) {
    fmt::print(file, "{},{}\n", table.rows[index], offsets[index]);
  }
}

}  // namespace plimsoll::detail

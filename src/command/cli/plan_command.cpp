#include <fmt/format.h>

#include <atomic>
#include <filesystem>
#include <plimsoll/size.hpp>

#include "command/cli/commands.hpp"
#include "command/cli/output.hpp"
#include "command/plan/plan_table.hpp"
#include "command/replay/replay.hpp"
#include "library/driver/catalog.hpp"
#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/base/written_numbers.hpp"
#include "support/os/process.hpp"

namespace plimsoll::cli {
namespace {

struct PlanArguments {
  std::string file;
  std::optional<std::string> capacity;
  std::optional<std::string> time_limit;
  std::optional<std::string> work_limit;
  std::optional<std::string> seed;
  unsigned thread_count = 0;
  std::optional<std::string> output;
  std::optional<std::string> svg;
  std::optional<std::string> recorded_device;
  bool compare = false;
};

std::atomic<bool> is_plan_interrupted = false;

PlanOptions plan_options_of(const PlanArguments& arguments) {
  const auto count = [](const char* option, const std::string& text) {
    if (const auto number = detail::to_unsigned(text)) return *number;
    detail::fail(ErrorCode::invalid_argument, "{} takes a whole number, not {}", option,
                 detail::in_quotes(text));
  };
  PlanOptions options{.thread_count = arguments.thread_count};
  if (arguments.capacity) options.capacity_bytes = parse_size(*arguments.capacity);
  if (arguments.work_limit) options.work_limit = count("--work-limit", *arguments.work_limit);
  if (arguments.seed) options.seed = count("--seed", *arguments.seed);
  if (arguments.time_limit) {
    const double seconds = detail::to_real(*arguments.time_limit).value_or(-1);
    if (!(seconds >= 0)) {
      detail::fail(ErrorCode::invalid_argument, "--time-limit takes seconds, such as 2.5, not {}",
                   detail::in_quotes(*arguments.time_limit));
    }
    options.time_limit = std::chrono::nanoseconds{static_cast<std::int64_t>(std::min(seconds, 1e9) * 1e9)};
  }
  return options;
}

void refuse_if_same_file(const std::optional<std::string>& output, const std::optional<std::string>& other) {
  if (!output || !other) return;
  std::error_code absent;
  if (*output == *other || std::filesystem::equivalent(*output, *other, absent)) {
    detail::fail(ErrorCode::invalid_argument, "writing {} would destroy {}: choose another name", *output,
                 *other);
  }
}

struct PlanReport {
  const detail::PlanTable& table;
  std::optional<std::size_t> capacity_bytes;
  Plan plan{};
  double seconds = 0;
  std::optional<std::size_t> heap_held_bytes{};

  [[nodiscard]] std::string over_bound(std::size_t bytes) const {
    const auto bound = static_cast<double>(plan.lower_bound_bytes);
    if (bytes <= plan.lower_bound_bytes || bound == 0) return exactly(bytes);
    return fmt::format("{}, {:.3g}% over the lower bound", exactly(bytes),
                       100 * static_cast<double>(bytes - plan.lower_bound_bytes) / bound);
  }

  static std::string exactly(std::size_t bytes) {
    return bytes < 1024 ? format_size(bytes) : fmt::format("{} ({} bytes)", format_size(bytes), bytes);
  }

  [[nodiscard]] std::string verdict() const {
    if (!plan.fits) return "unknown: no plan that fits was found, nor a proof that there is none";
    if (!*plan.fits)
      return fmt::format("cannot fit: every plan needs at least {}", exactly(plan.lower_bound_bytes));
    return fmt::format("{}{}", capacity_bytes ? "fits, " : "",
                       plan.is_optimal() ? "optimal" : "not proved optimal");
  }

  void print_as_json() const {
    Json blamed = Json::array();
    for (const std::size_t index : plan.tightest_buffers) blamed.push_back(table.ids[index]);
    Json object{
        {"fits", value_or_null(plan.fits)},
        {"peak_bytes", plan.peak_bytes},
        {"lower_bound_bytes", plan.lower_bound_bytes},
        {"optimal", plan.is_optimal()},
        {"capacity_bytes", value_or_null(capacity_bytes)},
        {"buffers", table.buffers.size()},
        {"blame", plan.fits == false ? Json{{"moment", plan.tightest_moment}, {"buffers", blamed}} : Json()},
        {"seconds", seconds},
        {"work_done", plan.work_done},
        {"interrupted", is_plan_interrupted.load()},
        {"warnings", table.warnings}};
    if (table.workload) object["peak_live_bytes"] = table.workload->peak_live_bytes;
    if (heap_held_bytes) object["peak_held_bytes"] = *heap_held_bytes;
    print_json(object);
  }

  void print_as_text(const std::string& path) const {
    const auto row = [](std::string_view name, const std::string& value) {
      fmt::print("{:<12} {}\n", name, value);
    };
    row(table.workload ? "trace" : "problem", fmt::format("{}, {} buffers", path, table.buffers.size()));
    if (table.workload) row("peak live", exactly(table.workload->peak_live_bytes));
    row("lower bound", exactly(plan.lower_bound_bytes));
    row("peak", over_bound(plan.peak_bytes));
    if (heap_held_bytes) row("heap held", over_bound(*heap_held_bytes));
    if (capacity_bytes) row("capacity", exactly(*capacity_bytes));
    row("time", fmt::format("{:.2f} s{}", seconds, is_plan_interrupted ? ", interrupted" : ""));
    row("result", verdict());
    if (plan.fits != false) return;

    constexpr std::size_t most_listed = 10;
    const auto& blamed = plan.tightest_buffers;
    row("to blame", fmt::format("at moment {}:", plan.tightest_moment));
    for (const std::size_t index : std::span{blamed}.first(std::min(blamed.size(), most_listed))) {
      const PlanBuffer& buffer = table.buffers[index];
      row("", fmt::format("{:>10}  {}{}", format_size(buffer.bytes), detail::in_quotes(table.ids[index]),
                          buffer.pinned_offset ? fmt::format(", pinned at {}", *buffer.pinned_offset) : ""));
    }
    if (blamed.size() > most_listed) row("", fmt::format("and {} more", blamed.size() - most_listed));
  }
};

ExitStatus run_plan(const PlanArguments& arguments, bool json) {
  PlanOptions options = plan_options_of(arguments);
  refuse_if_same_file(arguments.svg, arguments.file);
  refuse_if_same_file(arguments.svg, arguments.output);
  const std::optional<OutputFile> csv{arguments.output};
  const std::optional<OutputFile> svg{arguments.svg};

  ProgressLine line;
  const detail::Progress progress = line.callback();
  const detail::PlanTable table =
      detail::load_plan_table(arguments.file, arguments.recorded_device, progress);
  line.clear();
  for (const std::string& warning : table.warnings) detail::warn("warning: " + warning);
  if (table.workload) refuse_if_same_file(arguments.output, arguments.file);

  PlanReport report{table, options.capacity_bytes};
  if (arguments.compare) {
    if (!table.workload) detail::fail(ErrorCode::invalid_argument, "--compare needs a trace");
    const auto host = detail::open_driver(detail::resolve_device("host"), true);
    const detail::ReplayResult result = replay(*table.workload, host, {.progress = progress});
    if (result.failure) throw std::runtime_error{"the heap cannot run the trace: " + *result.failure};
    report.heap_held_bytes = result.statistics.peak_held_bytes;
  }

  // The first signal ends the search, and a second ends the program.
  detail::os::on_first_interrupt([](int /*signal*/) { is_plan_interrupted = true; });
  options.progress = [&](const PlanProgress& now) {
    line.update(
        fmt::format("best {}, lower bound {}; Ctrl-C keeps it", now.peak_bytes, now.lower_bound_bytes),
        now.fraction);
    return !is_plan_interrupted;
  };
  const auto start = std::chrono::steady_clock::now();
  report.plan = make_plan(table.buffers, options);
  report.seconds = std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  line.clear();

  const Plan& plan = report.plan;
  if (csv && plan.fits == false) {
    detail::warn(fmt::format("{} is not written, as no plan fits", arguments.output.value_or("")));
  } else if (csv) {
    csv->write([&](std::FILE* file) { write_plan_csv(table, plan.offsets, file); });
  }
  if (svg) svg->write([&](std::FILE* file) { write_plan_svg(table, plan, options.capacity_bytes, file); });
  json ? report.print_as_json() : report.print_as_text(arguments.file);
  if (!plan.fits) return ExitStatus::undecided;
  return *plan.fits ? ExitStatus::success : ExitStatus::does_not_fit;
}

}  // namespace

Subcommand add_plan_command(CLI::App& app) {
  const auto arguments = std::make_shared<PlanArguments>();
  CLI::App* command = app.add_subcommand("plan", "Choose offsets for buffers whose lifetimes are known");
  add_option(*command, "file", arguments->file, "FILE",
             "A CSV of id,lower,upper,size, or a trace; plain or gzip")
      ->required();
  add_option(*command, "--capacity", arguments->capacity, "SIZE", "Stop when a plan fits this, or none can");
  add_option(*command, "--time-limit", arguments->time_limit, "SECONDS", "10 unless there is a work limit");
  add_option(*command, "--work-limit", arguments->work_limit, "N",
             "About N microseconds of one core; the plan then repeats");
  add_option(*command, "--seed", arguments->seed, "N", "For the search's random choices");
  add_option(*command, "--threads", arguments->thread_count, "N", "By default one for each core");
  add_option(*command, "-o,--output", arguments->output, "OUT.csv", "Write the table with offsets");
  add_option(*command, "--svg", arguments->svg, "OUT.svg", "Draw address against time");
  add_option(*command, "--recorded-device", arguments->recorded_device, "D",
             "Which device's events, if a trace has several");
  command->add_flag("--compare", arguments->compare,
                    "Also run a trace through the heap, and say what it held");
  return {command, [=](bool json) { return run_plan(*arguments, json); }};
}

}  // namespace plimsoll::cli

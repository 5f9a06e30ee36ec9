#include <fmt/format.h>

#include <filesystem>
#include <plimsoll/size.hpp>

#include "command/cli/commands.hpp"
#include "command/cli/output.hpp"
#include "command/replay/replay.hpp"
#include "library/driver/catalog.hpp"
#include "support/base/error.hpp"
#include "support/base/settings.hpp"

namespace plimsoll::cli {
namespace {

struct ReplayArguments {
  std::string trace;
  std::string device = "auto";
  std::optional<std::string> budget;
  std::optional<std::string> recorded_device;
  bool least = false;
  bool verify = false;
};

struct Report {
  const ReplayArguments& arguments;
  const detail::Workload& workload;
  DeviceInfo device;
  std::optional<std::size_t> budget_bytes{};
  std::optional<std::size_t> least_budget_bytes{};
  detail::ReplayResult result{};
};

void print_as_json(const Report& report) {
  const auto& [arguments, workload, device, budget_bytes, least_budget_bytes, result] = report;
  Json object{{"fits", result.fits()},
              {"device", device.name},
              {"events", workload.event_count},
              {"budget_bytes", value_or_null(budget_bytes)},
              {"peak_live_bytes", workload.peak_live_bytes},
              {"peak_held_bytes", result.statistics.peak_held_bytes},
              {"pages_moved", result.statistics.pages_moved},
              {"verified", arguments.verify},
              {"failure", value_or_null(result.failure)},
              {"warnings", workload.warnings}};
  if (arguments.least) object["least_budget_bytes"] = value_or_null(least_budget_bytes);
  print_json(object);
}

void print_as_text(const Report& report) {
  const auto& [arguments, workload, device, budget_bytes, least_budget_bytes, result] = report;
  const auto row = [](std::string_view name, const std::string& value) {
    fmt::print("{:<13} {}\n", name, value);
  };
  const auto over_live = [live = static_cast<double>(workload.peak_live_bytes)](std::size_t bytes) {
    return live == 0 ? format_size(bytes)
                     : fmt::format("{} ({:.3f} x peak live)", format_size(bytes),
                                   static_cast<double>(bytes) / live);
  };
  row("trace", fmt::format("{}, {} events", arguments.trace, workload.event_count));
  row("device", fmt::format("{} ({})", device.name, device.product));
  row("peak live", format_size(workload.peak_live_bytes));
  if (arguments.least) {
    row("least budget", least_budget_bytes ? fmt::format("{}: --budget {}", over_live(*least_budget_bytes),
                                                         *least_budget_bytes)
                                           : "more than the device has");
  }
  row("budget", budget_bytes ? over_live(*budget_bytes) : "none");
  row("peak held", over_live(result.statistics.peak_held_bytes));
  row("pages moved", std::to_string(result.statistics.pages_moved));
  if (arguments.verify) row("verified", "every block kept its contents");
  row("result", result.failure
                    ? fmt::format("does not fit, at event {}: {}", result.failed_step, *result.failure)
                    : "fits");
}

ExitStatus run_replay(const ReplayArguments& arguments, bool json) {
  const auto budget = arguments.budget ? Budget::parse(*arguments.budget) : detail::settings::budget();
  const std::string device = detail::resolve_device(arguments.device);
  std::error_code absent;
  if (std::filesystem::equivalent(arguments.trace, detail::settings::trace_path().value_or(""), absent)) {
    detail::fail(ErrorCode::invalid_argument,
                 "PLIMSOLL_TRACE names {}, and the replay would record over it: unset it", arguments.trace);
  }
  ProgressLine line;
  const detail::Progress progress = line.callback();
  const detail::Workload workload =
      detail::load_workload(arguments.trace, arguments.recorded_device, progress);
  line.clear();
  for (const std::string& warning : workload.warnings) detail::warn("warning: " + warning);

  const auto driver = detail::open_driver(device, detail::wants_mapped_pages(device));
  Report report{arguments, workload, driver->info()};
  detail::ReplayOptions options{.device = {.debug = detail::settings::debug().value_or(false)},
                                .verify = arguments.verify,
                                .progress = progress};
  const detail::LeastBudget least =
      arguments.least ? find_least_budget(workload, driver, options) : detail::LeastBudget{};
  report.budget_bytes = report.least_budget_bytes = least.bytes;
  if (budget) report.budget_bytes = budget->bytes(driver->info().total_bytes, driver->free_bytes());
  if (arguments.least && !budget) {
    report.result = least.result;
  } else {
    options.device.budget_bytes = report.budget_bytes;
    options.device.recorder = detail::Recorder::from_environment();
    report.result = replay(workload, driver, options);
  }
  line.clear();
  (json ? print_as_json : print_as_text)(report);
  return report.result.fits() ? ExitStatus::success : ExitStatus::does_not_fit;
}

}  // namespace

Subcommand add_replay_command(CLI::App& app) {
  const auto arguments = std::make_shared<ReplayArguments>();
  CLI::App* command = app.add_subcommand("replay", "Run a recorded workload through the heap");
  add_option(*command, "trace", arguments->trace, "TRACE",
             "A Plimsoll trace or an RMM-style CSV, plain or gzip")
      ->required();
  add_option(*command, "--device", arguments->device, "D",
             "auto (the default), host, cuda:0, or a product's name");
  add_option(*command, "--budget", arguments->budget, "SIZE", "Such as 512MiB, 8g, '1.5 GB', 80% or free");
  command->add_flag("--least", arguments->least, "Find the smallest budget that runs");
  command->add_flag("--verify", arguments->verify, "Stamp each block, and check the stamps at its free");
  add_option(*command, "--recorded-device", arguments->recorded_device, "D",
             "Which device's events, if there are several");
  return {command, [=](bool json) { return run_replay(*arguments, json); }};
}

}  // namespace plimsoll::cli

#include <fmt/format.h>

#include <filesystem>

#include "command/cli/commands.hpp"
#include "command/cli/output.hpp"
#include "command/render/render.hpp"
#include "command/run/run_environment.hpp"
#include "command/run/run_trace.hpp"
#include "command/symbols/symbols.hpp"
#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/os/mapped_file.hpp"
#include "support/os/process.hpp"
#include "support/os/programs/executable.hpp"
#include "support/os/programs/supervisor.hpp"

namespace plimsoll::cli {
namespace {

struct RunArguments {
  std::optional<std::string> output;
  std::optional<std::string> budget;
  std::optional<std::string> total_budget;
  std::optional<std::string> system_budget;
  std::optional<std::string> overflow;
  std::optional<std::string> host_limit;
  std::optional<std::string> max_in_flight;
  bool wants_heap = false;
  bool frees_at_once = false;
  bool keeps_legacy_ipc = false;
  bool is_quiet = false;
  std::vector<std::string> command;
};

/// `rest` is what the parser did not see. The command may also have begun before it, without a "--".
std::vector<std::string> command_words(const CLI::App& run, std::span<char*> rest) {
  std::vector<std::string> words = run.remaining();
  if (!words.empty() && words.front().starts_with('-')) throw CLI::ExtrasError{{words.front()}};
  words.insert(words.end(), rest.begin() + (words.empty() && !rest.empty() ? 1 : 0), rest.end());
  return words;
}

namespace os = detail::os;

std::string checked_size_option(std::string_view option, const std::string& text) {
  try {
    Budget::parse(text);
  } catch (const Error& error) {
    detail::fail(ErrorCode::invalid_argument, "{}: {}", option, error.what());
  }
  return text;
}

/// A run within a run keeps the outer one's limits, but for those that it sets itself.
detail::RunSettings limits_of_run(const RunArguments& arguments) {
  const auto require = [](bool holds, std::string_view complaint) {
    if (!holds) detail::fail(ErrorCode::invalid_argument, "{}", complaint);
  };
  require(!arguments.command.empty(), "name a command: plimsoll run [OPTIONS] -- COMMAND...");
  auto settings = detail::RunSettings::from_environment();
  if (arguments.budget) settings.budget = checked_size_option("--budget", *arguments.budget);
  if (arguments.total_budget)
    settings.total_budget = checked_size_option("--total-budget", *arguments.total_budget);
  if (arguments.system_budget) checked_size_option("--system-budget", *arguments.system_budget);
  if (arguments.host_limit) settings.host_limit = checked_size_option("--host-limit", *arguments.host_limit);
  if (arguments.overflow) {
    require(*arguments.overflow == "host",
            "--overflow takes only \"host\", not " + detail::in_quotes(*arguments.overflow));
    settings.overflows = true;
  }
  if (arguments.max_in_flight) {
    settings.max_in_flight = detail::to_unsigned(*arguments.max_in_flight).value_or(0);
    require(settings.max_in_flight != 0, "--max-in-flight takes a whole number from 1, not " +
                                             detail::in_quotes(*arguments.max_in_flight));
  }
  settings.wants_heap |= arguments.wants_heap;
  settings.frees_at_once |= arguments.frees_at_once;
  settings.keeps_legacy_ipc |= arguments.keeps_legacy_ipc;
  require(!arguments.host_limit || settings.overflows, "--host-limit needs --overflow host");
  const bool is_managed = settings.manages_memory();
  require(!arguments.frees_at_once || is_managed, "--no-free-wait needs --budget, --heap or --overflow");
  require(!arguments.keeps_legacy_ipc || is_managed, "--legacy-ipc needs --budget, --heap or --overflow");
  return settings;
}

detail::Event blind_spot_notice(std::string text) {
  return {.kind = detail::Event::Kind::notice,
          .memory = detail::number_of(detail::Event::Notice::blind),
          .text = std::move(text)};
}

void tell_outer_run(const std::string& trace) {
  const auto outer = detail::RunSettings::from_environment();
  if (outer.trace_path.empty()) return;
  if (std::error_code error; std::filesystem::equivalent(outer.trace_path, trace, error)) {
    detail::fail(ErrorCode::invalid_argument, "an outer run is writing {}: choose another --output", trace);
  }
  detail::Event notice =
      blind_spot_notice("another plimsoll run within this one recorded its command in " + trace);
  notice.time_ns = steady_now_ns() - outer.start_ns;
  detail::attempt([&] { detail::TraceWriter::join_run(outer.trace_path).write(notice); });
}

/// Says why the command did not start, and gives a shell's status for that.
os::Ending refuse_command(const std::string& name, std::error_code reason) {
  const bool is_missing = reason == std::errc::no_such_file_or_directory;
  const bool is_unknown = is_missing && name.find('/') == std::string::npos;
  detail::warn(fmt::format("cannot run {}: {}", detail::in_quotes(name),
                           is_unknown ? "command not found" : reason.message()));
  return {.status = is_missing ? 127 : 126};
}

void conclude_run(const std::string& trace, os::Ending ending, RunRecords& records, bool is_quiet) {
  records.write({.kind = detail::Event::Kind::exit,
                 .count = static_cast<std::uint64_t>(ending.status),
                 .other = static_cast<std::uint64_t>(ending.signal)});
  ProgressLine line;
  try {
    for (detail::Event& symbol : detail::symbol_events(trace)) records.write(std::move(symbol));
    if (is_quiet) return;
    const auto report = detail::report::make_report({trace}, line.callback());
    line.clear();
    // In one write, so that the summaries of ranks do not mix.
    std::fputs(render_summary(report).c_str(), stderr);
  } catch (const std::exception& error) {
    line.clear();
    detail::warn(fmt::format("no summary of {}: {}", trace, error.what()));
  }
}

/// Ends this process as the command ends. It throws only before the command has started.
[[noreturn]] void run_traced(const RunArguments& arguments) {
  detail::RunSettings settings = limits_of_run(arguments);
  const std::string& name = arguments.command.front();
  const std::string trace = choose_trace_path(arguments.output, name);
  const os::FoundProgram program = os::find_program(name);
  if (program.failure) os::end_as(refuse_command(name, program.failure));
  if (std::error_code error; std::filesystem::equivalent(program.path, trace, error)) {
    detail::fail(ErrorCode::invalid_argument, "--output names the command itself");
  }
  const std::string tracer = find_tracer();
  settings.trace_path = std::filesystem::absolute(trace);
  tell_outer_run(settings.trace_path);

  os::begin_supervising();
  settings.start_ns = steady_now_ns();
  RunRecords records{settings, arguments.command};
  const auto obstacle = os::find_preload_obstacle(program.path);
  if (obstacle) {
    const std::string text =
        fmt::format("{} cannot be traced or limited: {}", detail::in_quotes(name), obstacle->reason);
    detail::warn(text);
    records.write(blind_spot_notice(text));
  }

  if (arguments.total_budget) settings.total_path = os::make_private_file();
  os::Ending ending = os::run_supervised(program.path, arguments.command,
                                         obstacle && obstacle->rejects_library
                                             ? os::environment()
                                             : traced_environment(tracer, settings, arguments.system_budget));
  if (std::error_code error; arguments.total_budget) std::filesystem::remove(settings.total_path, error);
  if (ending.failure) ending = refuse_command(program.path, ending.failure);
  if (records.exists()) {
    const bool is_concluded =
        os::run_isolated([&] { conclude_run(trace, ending, records, arguments.is_quiet); });
    // A summary names the trace by itself.
    if (arguments.is_quiet ? !arguments.output : !is_concluded) detail::warn("the trace is in " + trace);
  }
  os::end_as(ending);
}

}  // namespace

Subcommand add_run_command(CLI::App& app, std::span<char*> unparsed) {
  const auto arguments = std::make_shared<RunArguments>();
  CLI::App* command = app.add_subcommand("run", "Trace, cap or rescue a program as it is");
  command->footer("Usage: plimsoll run [OPTIONS] -- COMMAND...\nThe exit status is the command's.");
  command->prefix_command();
  add_option(*command, "-o,--output", arguments->output, "TRACE",
             "The trace to write; %r is the rank, %p the process id");
  add_option(*command, "--budget", arguments->budget, "SIZE",
             "For each card in each process: 8g, '1.5 GB', 80% or free");
  add_option(*command, "--total-budget", arguments->total_budget, "SIZE",
             "For each card, over all processes and with their contexts");
  add_option(*command, "--system-budget", arguments->system_budget, "SIZE",
             "For the host memory that each process takes from Plimsoll's library");
  add_option(*command, "--overflow", arguments->overflow, "host",
             "Past the budget or the card, give host memory; implies --heap");
  add_option(*command, "--host-limit", arguments->host_limit, "SIZE",
             "The most that may overflow in each process (50%)");
  add_option(*command, "--max-in-flight", arguments->max_in_flight, "N",
             "Hold a stream back at N unfinished commands");
  command->add_flag("--heap", arguments->wants_heap,
                    "Serve cudaMalloc from Plimsoll's heap, which is faster than the driver.\n"
                    "What differs: only processes of a run can open its IPC handles; kernels\n"
                    "and hand-built graph nodes are not stopped at freed memory or a block's end;\n"
                    "2-D and 3-D copies between cards need peer access; no hardware decompression");
  command->add_flag("--no-free-wait", arguments->frees_at_once,
                    "cudaFree does not wait for the device; implies --heap");
  command->add_flag("--legacy-ipc", arguments->keeps_legacy_ipc,
                    "Even with --heap, the driver allocates what fits, so any process can open its handles");
  command->add_flag("-q,--quiet", arguments->is_quiet, "Print no summary");
  command->callback([=] { arguments->command = command_words(*command, unparsed); });
  return {command, [=](bool /*json*/) -> ExitStatus { run_traced(*arguments); }};
}

}  // namespace plimsoll::cli

#include "command/run/run_trace.hpp"

#include <fmt/format.h>

#include <chrono>
#include <filesystem>
#include <plimsoll/device.hpp>

#include "support/base/command_line.hpp"
#include "support/base/error.hpp"
#include "support/base/rank.hpp"
#include "support/base/settings.hpp"
#include "support/os/file.hpp"
#include "support/os/machine.hpp"
#include "support/os/process.hpp"

namespace plimsoll::cli {
namespace {

std::error_code why_unwritable(const std::string& path) {
  return detail::os::check_permission(path, detail::os::Permission::write);
}

std::string unused_trace_path(const std::string& command) {
  constexpr std::size_t longest_name = 40;
  std::string program = std::filesystem::path{command}.filename().string().substr(0, longest_name);
  std::ranges::replace_if(program, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  std::error_code error;
  const std::filesystem::path folder = why_unwritable(".") ? std::filesystem::temp_directory_path(error) : "";
  for (int attempt = 0;; ++attempt) {
    const std::string suffix = attempt == 0 ? "" : fmt::format("-{}", attempt);
    const auto path =
        folder / detail::expand_trace_name(fmt::format("plimsoll-{}-%p{}.trace", program, suffix));
    if (!std::filesystem::exists(std::filesystem::symlink_status(path, error))) return path;
  }
}

}  // namespace

std::uint64_t steady_now_ns() {
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count());
}

std::string choose_trace_path(const std::optional<std::string>& output, const std::string& command) {
  if (!output) return unused_trace_path(command);
  if (output->empty()) detail::fail(ErrorCode::invalid_argument, "--output needs a file name");
  const std::filesystem::path path = detail::expand_trace_name(*output);
  std::error_code error;
  if (std::filesystem::is_directory(path, error))
    detail::fail_to_write_trace(path, make_error_code(std::errc::is_a_directory));
  error = why_unwritable(path);
  if (error == std::errc::no_such_file_or_directory) error = why_unwritable(path.parent_path() / ".");
  if (error) detail::fail_to_write_trace(path, error);
  return path;
}

RunRecords::RunRecords(const detail::RunSettings& settings, const std::vector<std::string>& command)
    : start_ns_{settings.start_ns} {
  try {
    writer_.emplace(detail::TraceWriter::create_run(settings.trace_path));
    exists_ = true;
  } catch (const Error& error) {
    detail::warn(fmt::format("{}; the command runs without being recorded", error.what()));
  }
  write({.kind = detail::Event::Kind::process,
         .count = detail::os::process_id(),
         .other = detail::os::parent_process_id(),
         .text = detail::masked_command_line(command)});
  describe(settings);
}

void RunRecords::describe(const detail::RunSettings& settings) {
  const auto fact = [&](std::string_view name, const auto& value) {
    write({.kind = detail::Event::Kind::fact, .text = fmt::format("{}\t{}", name, value)});
  };
  fact("Plimsoll", version());
  fact("OS", detail::os::describe_system());
  fact("CPU", detail::os::describe_processor());
  fact("memory", format_size(detail::os::total_memory_bytes()));
  if (!settings.budget.empty()) fact("budget", settings.budget);
  if (!settings.total_budget.empty()) fact("total budget", settings.total_budget);
  if (settings.overflows) {
    fact("overflow", "host");
    fact("host limit", format_size(settings.host_limit_bytes()));
  }
  if (settings.max_in_flight != 0) fact("max in flight", settings.max_in_flight);
  if (settings.serves_from_heap()) fact("heap", "yes");
  if (settings.frees_at_once) fact("free wait", "no");
  if (settings.keeps_legacy_ipc) fact("legacy IPC", "yes");
  if (const auto rank = detail::launched_rank()) {
    fact("rank", rank->index);
    fact("local rank", detail::settings::local_rank());
    if (rank->count != 0) fact("ranks", rank->count);
    fact("host", detail::os::host_name());
  }
}

void RunRecords::write(detail::Event event) {
  if (!writer_) return;
  event.time_ns = steady_now_ns() - start_ns_;
  try {
    writer_->write(event);
  } catch (const Error& error) {
    writer_.reset();
    detail::warn(error.what());
  }
}

}  // namespace plimsoll::cli

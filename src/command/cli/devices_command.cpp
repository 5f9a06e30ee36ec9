#include <fmt/format.h>

#include <plimsoll/size.hpp>

#include "command/cli/commands.hpp"
#include "command/cli/output.hpp"
#include "command/replay/replay.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/conformance.hpp"

namespace plimsoll::cli {
namespace {

/// Frees every other block of a full budget and asks for their sum, which takes moving pages.
detail::Workload fragmenting_workload(std::size_t block_bytes, std::uint32_t block_count) {
  using Action = detail::Workload::Step::Action;
  detail::Workload workload{.slot_count = block_count, .stream_count = 2};
  for (std::uint32_t slot = 0; slot < block_count; ++slot)
    workload.steps.push_back({.bytes = block_bytes, .slot = slot});
  for (std::uint32_t slot = 0; slot < block_count; slot += 2)
    workload.steps.push_back({.slot = slot, .action = Action::free});
  workload.steps.push_back({.bytes = block_bytes * block_count / 2, .slot = 0, .stream = 1});
  return workload;
}

void check_heap(const std::shared_ptr<detail::Driver>& driver) {
  constexpr std::uint32_t block_count = 8;
  const std::size_t block_bytes = 2 * driver->info().page_bytes;
  const auto result = detail::replay(fragmenting_workload(block_bytes, block_count), driver,
                                     {.device = {block_bytes * block_count}, .verify = true});
  if (result.failure) throw Error{ErrorCode::driver_failure, *result.failure};
}

template <class Check>
Json outcome_of(std::string_view name, Check check) {
  try {
    check();
    return {{"name", name}, {"result", "passed"}};
  } catch (const std::exception& error) {
    return {{"name", name}, {"result", "failed"}, {"detail", error.what()}};
  }
}

Json check_device(const DeviceInfo& info, ProgressLine& progress) {
  std::shared_ptr<detail::Driver> driver;
  Json outcomes =
      Json::array({outcome_of("opens", [&] { driver = detail::open_driver(info.name, info.maps_pages); })});
  if (!driver) return outcomes;
  const auto checks = detail::conformance_checks();
  for (const detail::ConformanceCheck& check : checks) {
    progress.update("checking " + info.name,
                    static_cast<double>(outcomes.size() - 1) / static_cast<double>(checks.size()));
    const std::string_view lacks = check.lacks(*driver);
    outcomes.push_back(
        lacks.empty()
            ? outcome_of(check.name, [&] { check.run(*driver); })
            : Json{{"name", check.name}, {"result", "skipped"}, {"detail", fmt::format("no {}", lacks)}});
  }
  outcomes.push_back(outcome_of("a_full_heap_reuses_its_fragments", [&] { check_heap(driver); }));
  return outcomes;
}

std::ptrdiff_t count_of(const Json& outcomes, std::string_view result) {
  return std::ranges::count_if(
      outcomes, [&](const Json& outcome) { return outcome["result"].get<std::string>() == result; });
}

void print_device(const DeviceInfo& info, const Json& outcomes) {
  fmt::print("{:<8} {}, {}\n", info.name, info.product, format_size(info.total_bytes));
  const auto line = [](const std::string& text) { fmt::print("{:<8} {}\n", "", text); };
  line(info.maps_pages ? fmt::format("maps pages of {} and up: what fits the budget is granted",
                                     format_size(info.page_bytes))
                       : "cannot map pages: fragmentation can make a request fail below the budget");
  line(fmt::format("kinds: {}; built on {}", fmt::join(detail::names_of_kinds(info), ", "),
                   info.memory_model));
  if (info.largest_block_bytes != 0)
    line(fmt::format("one allocation has {} at most", format_size(info.largest_block_bytes)));
  if (info.uses_host_pointers) line("its kernels use any host pointer");
  if (info.host_accessible) line("the host can reach its memory");
  if (info.captures_graphs) line("captures graphs");
  if (!info.has_pointers) line("has buffers and offsets, no pointers");
  if (outcomes.empty()) return;
  line(fmt::format("checks: {} passed, {} failed, {} do not apply", count_of(outcomes, "passed"),
                   count_of(outcomes, "failed"), count_of(outcomes, "skipped")));
  for (const Json& outcome : outcomes) {
    if (outcome["result"] != "failed") continue;
    line(fmt::format("FAILED {}: {}", outcome["name"].get<std::string>(),
                     outcome["detail"].get<std::string>()));
  }
}

ExitStatus run_devices(bool checks, bool json) {
  const DeviceList list = detail::list_devices();
  Json report{{"devices", Json::array()}, {"unavailable", Json::array()}};
  bool has_failed = false;
  for (const DeviceInfo& info : list.devices) {
    ProgressLine progress;
    const Json outcomes = checks ? check_device(info, progress) : Json::array();
    progress.clear();
    has_failed = has_failed || count_of(outcomes, "failed") != 0;
    Json& device = report["devices"].emplace_back(Json{{"name", info.name},
                                                       {"vendor", info.vendor},
                                                       {"product", info.product},
                                                       {"total_bytes", info.total_bytes},
                                                       {"page_bytes", info.page_bytes},
                                                       {"maps_pages", info.maps_pages},
                                                       {"has_pointers", info.has_pointers},
                                                       {"host_accessible", info.host_accessible},
                                                       {"captures_graphs", info.captures_graphs},
                                                       {"is_gpu", info.is_gpu},
                                                       {"shares_host_memory", info.shares_host_memory},
                                                       {"uses_host_pointers", info.uses_host_pointers},
                                                       {"largest_block_bytes", info.largest_block_bytes},
                                                       {"memory_model", info.memory_model},
                                                       {"kinds", detail::names_of_kinds(info)}});
    if (checks) device["checks"] = outcomes;
    if (!json) print_device(info, outcomes);
  }
  for (const auto& [name, reason] : list.unavailable) {
    report["unavailable"].push_back({{"name", name}, {"reason", reason}});
    if (!json) fmt::print("{:<8} unavailable: {}\n", name, reason);
  }
  if (json) print_json(report);
  return has_failed ? ExitStatus::run_time_failure : ExitStatus::success;
}

}  // namespace

Subcommand add_devices_command(CLI::App& app) {
  const auto checks = std::make_shared<bool>();
  CLI::App* command = app.add_subcommand("devices", "List the devices and what each can do");
  command->add_flag("--check", *checks, "Run a short conformance test on each");
  return {command, [=](bool json) { return run_devices(*checks, json); }};
}

}  // namespace plimsoll::cli

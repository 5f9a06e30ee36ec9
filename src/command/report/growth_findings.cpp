#include <fmt/format.h>

#include <plimsoll/size.hpp>

#include "command/report/findings.hpp"

namespace plimsoll::detail::report {
namespace {

constexpr std::string_view backlog_remedy =
    "Wait for the queue every few hundred commands, or run with --max-in-flight 256, which needs no rebuild.";

/// The host's resident memory, or what a driver says of a device.
struct MemoryFigure {
  std::span<const Reading> readings;
  /// Null for the host.
  const DeviceState* device = nullptr;

  [[nodiscard]] std::string device_name() const { return device != nullptr ? device->summary().name : ""; }
  [[nodiscard]] bool is_shared() const { return device != nullptr && !device->has_figure_of_its_own(); }
  [[nodiscard]] std::string_view subject() const {
    return device != nullptr ? "The driver's use of the device" : "The process's host memory";
  }
  [[nodiscard]] std::string_view caveat() const {
    return is_shared() ? " The driver's figure is for the whole device, and includes other processes." : "";
  }
};

std::vector<MemoryFigure> figures_of(const ProcessState& state) {
  std::vector<MemoryFigure> figures{{state.host_readings()}};
  for (const auto& [number, tracked] : state.devices()) {
    if (!tracked.readings.empty()) figures.push_back({tracked.readings, &tracked.state});
  }
  return figures;
}

/// A program that keeps what it uploads or downloads grows by about that much.
bool is_the_programs_data(std::uint64_t bytes, const Row& first, const Row& last) {
  const std::uint64_t uploaded = last.uploaded_bytes - first.uploaded_bytes;
  const std::uint64_t downloaded = last.downloaded_bytes - first.downloaded_bytes;
  return std::ranges::any_of(
      std::array{uploaded, downloaded, capped_sum(uploaded, downloaded)},
      [&](std::uint64_t copied) { return copied / 2 <= bytes && bytes / 2 <= copied; });
}

/// The steady rise that nothing else in the trace explains.
std::optional<Rise> unexplained_rise(const MemoryFigure& figure, Window window,
                                     const ProcessFindings& found) {
  const std::vector<Row>& rows = found.state.rows();
  auto rise = steady_rise(rows, figure.readings, window);
  if (!rise || found.leaks_large_objects || (figure.is_shared() && !rise->is_even)) return std::nullopt;
  std::uint64_t explained_bytes = 0;
  if (figure.device == nullptr) {
    if (is_the_programs_data(rise->bytes, rows[window.first], rows[window.last])) return std::nullopt;
    explained_bytes = found.leak_overhead_bytes;
    for (const Device& device : found.process.devices) {
      if (device.paging) add_to(explained_bytes, device.paging->peak_on_host_bytes);
    }
  } else if (const auto all = found.held_by_all.find(figure.device_name());
             figure.is_shared() && all != found.held_by_all.end()) {
    explained_bytes = excess(all->second, figure.device->summary().peak_held_bytes);
  }
  rise->bytes = excess(rise->bytes, explained_bytes);
  rise->whole_bytes = excess(rise->whole_bytes, explained_bytes);
  return rise;
}

SiteKey busiest_origin(std::span<const Row> rows, Window window) {
  std::map<std::uint32_t, std::size_t> counts;
  for (const Row& row : rows.subspan(window.first, window.last - window.first + 1)) ++counts[row.stack];
  return {.stack = std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first};
}

bool report_growing_backlog(const MemoryFigure& figure, ProcessFindings& found) {
  const std::vector<Row>& rows = found.state.rows();
  Window worst;
  std::uint64_t bytes = 0;
  for (const Window window : deepening_windows(rows)) {
    const auto rise = unexplained_rise(figure, window, found);
    const bool is_long = ratio(window.last - window.first, rows.size()) >= rules::backlog_least_share;
    if (rise && rise->bytes >= (is_long ? rules::backlog_growth_bytes : rules::backlog_large_bytes) &&
        rise->whole_bytes > bytes) {
      worst = window;
      bytes = rise->whole_bytes;
    }
  }
  if (bytes == 0) return false;
  const Row& first = rows[worst.first];
  const Row& last = rows[worst.last];
  found.add({.kind = Finding::Kind::backlog,
             .bytes = bytes,
             .count = last.depth,
             .evidence = fmt::format(
                 "{} grew by {} in {}, in step with work that the program had not waited for: "
                 "about {} for each of {}, of which {} had not been seen to finish. No "
                 "allocation explains it.{}",
                 figure.subject(), format_size(bytes), format_duration(last.time_ns - first.time_ns),
                 format_size(bytes / (last.depth - first.depth)), counted(last.depth, "command"),
                 counted(last.in_flight, "command"), figure.caveat()),
             .remedy = std::string{backlog_remedy},
             .device = figure.device_name()},
            busiest_origin(rows, worst));
  return true;
}

void report_pending(const LiveItems& live_items, const std::string& device, ProcessFindings& found) {
  const Amount peak = live_items.pending().peak;
  const Holder& holder = *std::ranges::max_element(live_items.holders(), {}, &Holder::most_pending);
  found.add(
      {.kind = Finding::Kind::backlog,
       .bytes = peak.bytes,
       .count = peak.count,
       .evidence = fmt::format("Up to {}{} that the program had released were still held by unfinished "
                               "commands. They are not leaked: they go when the work is done.",
                               counted(peak.count, noun_for(holder.object)),
                               peak.bytes != 0 ? fmt::format(" with {}", format_size(peak.bytes)) : ""),
       .remedy =
           "Wait for the queue every few rounds, or run with --max-in-flight 8, which needs no rebuild.",
       .device = device},
      holder.origin);
}

bool is_climbing(const Pending& pending) { return pending.climbing_share() >= rules::backlog_least_share; }

bool has_backlog_of_blocks(const DeviceState& device) {
  const Pending& pending = device.blocks().pending();
  const auto& refusal = device.last_refusal();
  if (refusal && refusal->pending.count > 1 && 2 * refusal->pending.bytes > refusal->live_bytes) return true;
  const auto [count, bytes] = pending.peak;
  if (count < rules::backlog_blocks) return false;
  return bytes >= rules::backlog_large_bytes ||
         ((bytes >= rules::backlog_block_bytes || count >= rules::backlog_objects) && is_climbing(pending));
}

bool keeps_waiting(std::span<const Row> rows, Window window) {
  const Row& first = rows[window.first];
  const Row& last = rows[window.last];
  const auto inside = rows.subspan(window.first, window.last - window.first + 1);
  return last.waits - first.waits >= rules::growth_waits &&
         std::ranges::max_element(inside, {}, &Row::depth)->depth <= (last.commands - first.commands) / 4;
}

void report_driver_growth(const MemoryFigure& figure, ProcessFindings& found) {
  const std::vector<Row>& rows = found.state.rows();
  for (const std::size_t start : {std::size_t{0}, rows.size() / 2}) {
    const Window window{start, rows.size() - 1};
    const auto rise = unexplained_rise(figure, window, found);
    if (!rise || !rise->lasts || !keeps_waiting(rows, window)) continue;
    const bool is_large =
        figure.device != nullptr
            ? rise->bytes >= rules::growth_device_bytes
            : rise->bytes >= rules::growth_host_bytes &&
                  ratio(rise->bytes, found.process.peak_host_resident_bytes) >= rules::growth_host_share;
    if (!is_large) continue;
    const std::uint64_t commands = rows.back().commands - rows[start].commands;
    found.add(
        {.kind = Finding::Kind::driver_growth,
         .bytes = rise->bytes,
         .count = commands,
         .evidence =
             fmt::format("{} grew steadily by {} over {}, about {} each, though the program waited {}. "
                         "No allocation explains it, and it had not stopped at the end.{}",
                         figure.subject(), format_size(rise->bytes), counted(commands, "command"),
                         format_size(rise->bytes / commands),
                         counted(rows.back().waits - rows[start].waits, "time"), figure.caveat()),
         .remedy = figure.device != nullptr
                       ? "Try another version of the driver or library, and send this report to its vendor."
                       : "Rule out the program's own host allocations with a heap profiler. Then try another "
                         "version of the driver or library, and send this report to its vendor.",
         .device = figure.device_name()},
        busiest_origin(rows, window));
    return;
  }
}

}  // namespace

void find_backlogs(ProcessFindings& found) {
  bool has_backlog = false;
  for (const auto& [number, tracked] : found.state.devices()) {
    if (!has_backlog_of_blocks(tracked.state)) continue;
    report_pending(tracked.state.blocks(), tracked.state.summary().name, found);
    has_backlog = true;
  }
  for (const MemoryFigure& figure : figures_of(found.state))
    has_backlog = report_growing_backlog(figure, found) || has_backlog;
  const Pending& objects = found.state.objects().pending();
  if (!has_backlog && objects.peak.count >= rules::backlog_objects && is_climbing(objects)) {
    report_pending(found.state.objects(), "", found);
  }
}

void find_driver_growth(ProcessFindings& found) {
  if (found.state.rows().empty()) return;
  for (const MemoryFigure& figure : figures_of(found.state)) report_driver_growth(figure, found);
}

}  // namespace plimsoll::detail::report

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <plimsoll/device.hpp>
#include <plimsoll/size.hpp>

#include "command/render/render.hpp"
#include "command/render/wording.hpp"
#include "command/report/call_stacks.hpp"
#include "command/report/libraries.hpp"

namespace plimsoll::detail::report {
namespace {

/// Sets text in 100 columns, and escapes all of it for a terminal.
class TextLayout {
 public:
  using Row = std::vector<std::string>;

  void blank_line() { text_ += '\n'; }

  void line(std::size_t indent, std::string_view text) {
    text_ += wording::paragraph(std::string(indent, ' '), indent, text);
  }

  /// Starts an entry of a list. `lead`, such as its number, must be printable.
  void item(std::string_view lead, std::string_view text) {
    if (!text_.ends_with("-\n")) blank_line();
    text_ += wording::paragraph(lead, 3, text);
  }

  /// Left out if the value is empty.
  void field(std::string_view name, std::string_view value, std::size_t indent = 0) {
    const std::string lead = fmt::format("{:{}}{:<{}} ", "", indent, printable(name), 19 - indent);
    if (!value.empty()) text_ += wording::paragraph(lead, 20, value);
  }

  void heading(std::string_view title) {
    const std::string shown = printable(title);
    text_ += fmt::format("\n{}\n{:-<{}}\n", shown, "", std::min<std::size_t>(wording::width_of(shown), 100));
  }

  /// `alignments` has < or > for each column. The last column takes the rest of the line.
  void table(std::string_view alignments, std::vector<Row> rows) {
    std::vector<std::size_t> widths(alignments.size());
    for (Row& row : rows) {
      for (std::size_t column = 0; column + 1 < row.size(); ++column) {
        row[column] = printable(wording::shortened(row[column], 32));
        widths[column] = std::max(widths[column], wording::width_of(row[column]));
      }
    }
    for (const Row& row : rows) {
      std::string lead = "  ";
      for (std::size_t column = 0; column + 1 < row.size(); ++column) {
        const std::string padding(widths[column] - wording::width_of(row[column]), ' ');
        lead += (alignments[column] == '<' ? row[column] + padding : padding + row[column]) + "  ";
      }
      const std::size_t room = 100 - std::min<std::size_t>(wording::width_of(lead), 70);
      text_ += lead + wording::shortened(printable(row.back()), room);
      text_.erase(text_.find_last_not_of(' ') + 1) += '\n';
    }
  }

  std::string take() noexcept { return std::move(text_); }

 private:
  std::string text_;
};

class TextReport : TextLayout {
 public:
  explicit TextReport(const Report& report) : report_{report} {}

  std::string whole(const Comparison* comparison) && {
    write_overview();
    write_findings();
    if (comparison != nullptr) write_comparison(*comparison);
    write_balance();
    write_processes();
    write_routes();
    write_environment(false);
    return take();
  }

  std::string for_vendor() && {
    field("Reported by", fmt::format("Plimsoll {}", version()));
    for (const auto& alike : traces_alike()) {
      field("Program", program_of(alike.front()->command));
      write_ending(*alike.front());
    }
    write_totals();
    write_findings();
    write_environment(true);
    return take();
  }

 private:
  /// Those of one command and ending go together.
  [[nodiscard]] std::vector<std::vector<const Trace*>> traces_alike() const {
    std::vector<std::vector<const Trace*>> groups;
    std::map<std::pair<std::string_view, std::string_view>, std::size_t> indices;
    for (const Trace& trace : report_.traces) {
      const auto [index, is_new] = indices.try_emplace({trace.command, trace.ending}, groups.size());
      (is_new ? groups.emplace_back() : groups[index->second]).push_back(&trace);
    }
    return groups;
  }

  void write_ending(const Trace& trace) {
    if (trace.duration_ns == 0) return field("The run", trace.ending);
    field("Ran for",
          format_duration(trace.duration_ns) + (trace.ending.empty() ? "" : ", and " + trace.ending));
  }

  void write_overview() {
    for (const auto& alike : traces_alike()) {
      for (const Trace* trace : alike) field("Trace", trace->path);
      field("Command", wording::shortened(alike.front()->command, 400));
      write_ending(*alike.front());
    }
    write_totals();
  }

  void write_totals() {
    const Totals& totals = report_.totals;
    if (wording::has_seen_nothing(report_)) return;
    field("Peak", wording::peak(report_));
    if (report_.least_budget_bytes != 0) {
      field("Least budget", wording::least_budget(report_));
    }
    field("Allocations",
          fmt::format("{} of {} in all, {} freed, {} refused", wording::grouped(totals.allocations),
                      format_size(totals.allocated_bytes), wording::grouped(totals.frees),
                      wording::grouped(totals.failures)));
    if (totals.submissions == 0 && totals.copies == 0 && totals.waits == 0) return;
    field("Work", fmt::format("{}, {} of {}, {} of {}", counted(totals.submissions, "submission"),
                              counted(totals.copies, "copy", "copies"), format_size(totals.copied_bytes),
                              counted(totals.waits, "wait"), format_duration(totals.waited_ns)));
  }

  void write_findings() {
    heading("Findings");
    const bool has_alarm = std::ranges::any_of(report_.findings, &Finding::is_alarm);
    if (!has_alarm && !wording::has_seen_nothing(report_))
      line(0, "No problem found" + wording::extent_of_search(report_) + ".");
    for (const std::string& work : report_.unseen) line(0, "Unseen: " + work + ".");
    std::size_t number = 0;
    for (const auto& group : groups_of(report_.findings)) {
      const Finding& finding = *group.front();
      item(fmt::format("{}. {}", ++number, finding.is_alarm ? "" : "(note) "),
           wording::headline(report_, group));
      line(3, finding.evidence);
      if (!finding.remedy.empty()) line(3, "Remedy: " + finding.remedy);
      write_stack(finding.stack);
    }
  }

  /// The user's own frames matter most, so a long stack loses others first.
  void write_stack(const std::vector<Frame>& stack) {
    constexpr std::size_t most_foreign = 8;
    std::size_t foreign = 0;
    for (const Frame& frame : stack) {
      foreign = frame.is_users ? 0 : foreign + 1;
      if (foreign == most_foreign + 1) line(5, "...");
      if (foreign > most_foreign) continue;
      const std::string shown = wording::shortened(printable(line_for(frame)), 90);
      line(5, (&frame == &stack.front() ? "in   " : "from ") + shown);
    }
  }

  static Row changed_row(Comparison::Amounts amounts, std::string (*format)(std::uint64_t),
                         std::string name) {
    const auto [before, after] = amounts;
    std::string change = after > before ? '+' + format(after - before) : '-' + format(before - after);
    if (after == before) change.clear();
    return {format(before), format(after), change, std::move(name)};
  }

  void write_comparison(const Comparison& comparison) {
    constexpr auto size = +[](std::uint64_t bytes) { return format_size(bytes); };
    constexpr std::array formats{size, wording::grouped, format_duration};
    heading("Compared with the baseline");
    for (const std::string& path : comparison.baseline_paths) field("Baseline", path);
    std::vector<Row> rows;
    for (const auto& change : comparison.findings) {
      const bool is_counted = change.bytes.before == 0 && change.bytes.after == 0;
      const Row row =
          is_counted ? changed_row(change.count, wording::grouped, "") : changed_row(change.bytes, size, "");
      rows.push_back({std::string{name_of(change.status)}, std::string{name_of(change.kind)}, row[0], "->",
                      row[1], change.site});
    }
    blank_line();
    line(0, rows.empty() ? "Neither run has a finding." : "Findings:");
    table("<<><><", rows);

    const Row titles{"before", "after", "change", ""};
    rows = {titles};
    for (const auto& measure : comparison.measures) {
      rows.push_back(changed_row(measure.amounts, formats.at(static_cast<std::size_t>(measure.unit)),
                                 std::string{measure.label}));
    }
    for (const auto& route : comparison.routes) {
      rows.push_back(
          changed_row(route.bytes, size, fmt::format("Copied from {} to {}", route.from, route.to)));
    }
    blank_line();
    line(0, "Totals:");
    table(">>><", rows);

    blank_line();
    if (comparison.grown_sites.empty()) return line(0, "No site holds more at the peak.");
    rows = {titles};
    for (const auto& site : comparison.grown_sites) rows.push_back(changed_row(site.bytes, size, site.site));
    line(0, "Sites that hold more at the peak:");
    table(">>><", rows);
  }

  void write_balance() {
    if (!report_.balance) return;
    const Balance& balance = *report_.balance;
    heading("Balance");
    line(0, wording::imbalance(balance));
    const auto most =
        static_cast<double>(std::max<std::uint64_t>(balance.members.at(balance.largest).peak_live_bytes, 1));
    std::vector<Row> rows;
    for (const Balance::Member& member : balance.members) {
      const auto length = static_cast<std::size_t>(40 * static_cast<double>(member.peak_live_bytes) / most);
      rows.push_back({member.name, format_size(member.peak_live_bytes), std::string(length, '#')});
    }
    table("<><", rows);
  }

  /// Those with the highest peaks.
  void write_processes() {
    constexpr std::size_t most_shown = 8;
    std::vector<const Process*> shown;
    for (const Process& process : report_.processes) {
      if (!process.devices.empty() || !process.notices.empty()) shown.push_back(&process);
    }
    const std::size_t count = shown.size();
    if (count > most_shown) {
      std::ranges::stable_sort(shown, std::greater{},
                               [](const Process* one) { return one->totals.peak_live_bytes; });
      shown.resize(most_shown);
    }
    for (const Process* process : shown) {
      heading(report_.processes.size() > 1 ? "Memory of " + process->name : "Memory");
      for (const std::string& notice : process->notices) field("Notice", notice);
      size_field("Host memory", process->peak_host_resident_bytes, " resident at most", 0);
      if (process->peak_in_flight != 0)
        field("In flight", counted(process->peak_in_flight, "command") + " at most");
      if (process->held_back_ns != 0)
        field("Held back", format_duration(process->held_back_ns) + ", by --max-in-flight");
      for (const Device& device : process->devices) write_device(device);
    }
    if (count <= most_shown) return;
    blank_line();
    line(0, fmt::format("--html and --json have the other {}.", count - most_shown));
  }

  void size_field(std::string_view name, std::uint64_t bytes, std::string_view remark = "",
                  std::size_t indent = 2) {
    if (bytes != 0) field(name, fmt::format("{}{}", format_size(bytes), remark), indent);
  }

  void write_device(const Device& device) {
    line(0, wording::describe_device(device));
    field("Peak live", format_size(device.peak_live_bytes), 2);
    if (device.paging || device.peak_held_bytes > device.peak_live_bytes)
      size_field("Peak held", device.peak_held_bytes,
                 device.paging ? " on the device, with caches" : ", with caches");
    size_field("Driver's peak", device.peak_driver_bytes.value_or(0));
    size_field("Peak pinned", device.peak_pinned_bytes);
    size_field("Budget", device.budget_bytes.value_or(0));
    field("Overflow", wording::overflow_cost(device), 2);
    if (device.paging) write_paging(*device.paging);
    size_field("Spilled", device.spilled_bytes, " in " + counted(device.spills, "spill"));
    size_field("Kept to the end", device.live_at_end_bytes,
               " in " + counted(device.live_at_end_blocks, "block"));
    if (device.parts.parts.size() > 1) {
      line(2,
           fmt::format("The parts of {} {}:", device.parts.is_drivers_figure ? "the driver's" : "the traced",
                       format_size(device.parts.total_bytes)));
      std::vector<Row> rows;
      for (const Parts::Part& part : device.parts.parts) {
        const auto bytes = static_cast<std::uint64_t>(part.bytes);
        rows.push_back({"", part.bytes < 0 ? '-' + format_size(0 - bytes) : format_size(bytes), part.label});
      }
      table("<><", rows);
    }
    write_holders("at the peak", device.at_peak);
    for (const auto* failure : {&device.first_failure, &device.last_failure}) {
      if (!*failure) continue;
      write_holders(fmt::format("when the {} refused {}", name_of((*failure)->refuser),
                                format_size((*failure)->requested_bytes)),
                    (*failure)->holders);
    }
  }

  void write_paging(const Paging& paging) {
    field("Paging",
          fmt::format("{} went out and {} came back; at most {} was on the host",
                      format_size(paging.evicted_bytes), format_size(paging.loaded_bytes),
                      format_size(paging.peak_on_host_bytes)),
          2);
    field("Time lost",
          fmt::format("{} in {}", format_duration(paging.lost_ns), counted(paging.gates, "pause")), 2);
    if (paging.link_limit_ns == 0) return;
    field("Link's limit",
          fmt::format("{}, at {}/s", format_duration(paging.link_limit_ns),
                      format_size(paging.best_bytes_per_second)),
          2);
  }

  void write_holders(std::string_view when, const Holders& holders) {
    if (holders.sites.empty()) return;
    line(2, fmt::format("Held {}{}:", when,
                        holders.time_ns == 0 ? "" : ", after " + format_duration(holders.time_ns)));
    std::vector<Row> rows;
    rows.reserve(holders.listed().size());
    for (const Holders::Site& site : holders.listed()) {
      rows.push_back({"", format_size(site.bytes), counted(site.blocks, "block"), site.site});
    }
    table("<>><", rows);
  }

  void write_routes() {
    if (report_.routes.empty()) return;
    heading("Transfers");
    std::vector<Row> rows{{"bytes", "copies", "small", "route"}};
    for (const Route& route : report_.routes) {
      rows.push_back({format_size(route.bytes), wording::grouped(route.copies),
                      wording::grouped(route.small_copies), route.from + " -> " + route.to});
    }
    table(">>><", rows);
  }

  void write_environment(bool is_for_vendor) {
    std::vector<Fact> facts = wording::environment_of(report_);
    if (is_for_vendor) std::erase_if(facts, [](const Fact& fact) { return fact.name == "host"; });
    if (!facts.empty()) heading("Environment");
    for (const auto& [name, value] : facts) field(name, value);
  }

  const Report& report_;
};

}  // namespace

std::string render_text(const Report& report, const Comparison* comparison) {
  return TextReport{report}.whole(comparison);
}

std::string render_bug_report(const Report& report) { return TextReport{report}.for_vendor(); }

}  // namespace plimsoll::detail::report

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <plimsoll/device.hpp>

#include "command/render/json.hpp"
#include "command/render/page_shell.hpp"
#include "command/render/render.hpp"
#include "command/render/wording.hpp"
#include "command/report/libraries.hpp"

// page/model.d.ts describes the data that this file writes.
namespace plimsoll::detail::report {
namespace {

/// Without "<", nothing in a script element can end it or start a comment.
std::string as_script_data(const json::Value& value) {
  std::string text;
  for (const char c : json::written(value)) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

void shorten_strings(json::Value& value) {
  constexpr std::size_t longest = 1500;
  if (value.is_structured()) {
    for (json::Value& member : value) shorten_strings(member);
  } else if (value.is_string()) {
    auto& text = value.get_ref<std::string&>();
    if (text.size() > longest) text = wording::shortened(text, longest);
  }
}

/// A share of the page's size.
class PageRoom {
 public:
  explicit PageRoom(std::size_t bytes) : left_bytes_{bytes} {}

  bool take(json::Value& value) {
    shorten_strings(value);
    const std::size_t bytes = as_script_data(value).size() + 1;
    if (bytes > left_bytes_) {
      ++refusals_;
      return false;
    }
    left_bytes_ -= bytes;
    return true;
  }

  /// Keeps the items of a list that fit.
  void trim(json::Value& list) {
    json::Value kept = json::Value::array();
    for (json::Value& item : list) {
      if (take(item)) kept.push_back(std::move(item));
    }
    list = std::move(kept);
  }

  void tell(json::Value& warnings, std::string_view what, std::string_view what_many = {}) const {
    if (refusals_ == 0) return;
    warnings.push_back(
        fmt::format("To stay small, this page leaves out {}.", counted(refusals_, what, what_many)));
  }

 private:
  std::size_t left_bytes_;
  std::size_t refusals_ = 0;
};

/// Most of these differences are small.
json::Value packed_series(const Series& series) {
  json::Value numbers = json::Value::array();
  std::uint64_t time_ns = 0;
  for (const Series::Point& point : series.points) {
    for (const std::uint64_t number :
         {point.time_ns - time_ns, point.last, point.last - point.least, point.most - point.last}) {
      numbers.push_back(number);
    }
    time_ns = point.time_ns;
  }
  return numbers;
}

class PackedTrees {
 public:
  json::Value pack(const Holders& holders) {
    json::Value numbers = json::Value::array();
    for (const auto& [parent, frame, bytes, blocks] : holders.nodes) {
      for (const std::uint64_t number :
           {std::uint64_t{parent}, bytes, number_for(frame.function), number_for(frame.file), frame.line,
            number_for(frame.module), std::uint64_t{frame.is_users}}) {
        numbers.push_back(number);
      }
    }
    return numbers;
  }

  json::Value strings() && { return std::move(strings_); }

 private:
  std::uint64_t number_for(const std::string& text) {
    const auto [place, is_new] = numbers_.try_emplace(text, numbers_.size());
    if (is_new) strings_.push_back(wording::shortened(text, 300));
    return place->second;
  }

  std::map<std::string_view, std::uint64_t> numbers_;
  json::Value strings_ = json::Value::array();
};

json::Value page_charts(const Process& process, const Device& device) {
  json::Value charts;
  charts["live"] = packed_series(device.live);
  charts["held"] = packed_series(device.held);
  charts["driver"] = packed_series(device.driver);
  charts["overflowed"] = packed_series(device.overflowed);
  if (device.paging) {
    charts["paged_out"] = packed_series(device.paging->on_host);
    charts["evicted"] = packed_series(device.paging->evicted);
    charts["loaded"] = packed_series(device.paging->loaded);
    charts["lost"] = packed_series(device.paging->lost);
  }
  charts["host_resident"] = packed_series(process.host_resident);
  charts["in_flight"] = packed_series(device.in_flight);
  charts["unwaited"] = packed_series(device.unwaited);
  PackedTrees trees;
  charts["peak"] = trees.pack(device.at_peak);
  charts["first_failure"] = device.first_failure ? trees.pack(device.first_failure->holders) : json::Value();
  charts["last_failure"] = device.last_failure ? trees.pack(device.last_failure->holders) : json::Value();
  charts["strings"] = std::move(trees).strings();
  return charts;
}

/// The first of a group, and where the next few are.
json::Value page_finding(const Report& report, const FindingGroup& group) {
  constexpr std::size_t most_named = 16;
  json::Value entry = json::of(report, *group.front());
  entry["other_count"] = group.size() - 1;
  entry["others"] = json::Value::array();
  for (const Finding* other : std::span{group}.subspan(1, std::min(group.size() - 1, most_named))) {
    if (!other->process) continue;
    json::Value& named = entry["others"].emplace_back();
    named["process"] = report.processes.at(*other->process).name;
    named["device"] = other->device;
    named["bytes"] = other->bytes;
  }
  return entry;
}

/// Those with alarms and then those with high peaks have the first claim on the room.
std::vector<std::size_t> processes_by_interest(const Report& report) {
  std::vector<std::pair<bool, std::uint64_t>> interest;
  std::vector<std::size_t> order;
  for (const Process& process : report.processes) {
    order.push_back(order.size());
    interest.emplace_back(false, process.totals.peak_live_bytes);
  }
  for (const Finding& finding : report.findings) {
    if (finding.is_alarm && finding.process) interest.at(*finding.process).first = true;
  }
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t index) { return interest[index]; });
  return order;
}

void add_page_processes(const Report& report, json::Value& data) {
  PageRoom room{1'500'000};
  PageRoom chart_room{5'000'000};
  std::vector<json::Value> entries(report.processes.size());
  for (const std::size_t index : processes_by_interest(report)) {
    const Process& process = report.processes[index];
    json::Value entry = json::of(process);
    entry.erase("facts");
    if (!room.take(entry)) continue;
    for (std::size_t device = 0; device < process.devices.size(); ++device) {
      json::Value charts = page_charts(process, process.devices[device]);
      if (chart_room.take(charts)) entry["devices"][device]["charts"] = std::move(charts);
    }
    entries[index] = std::move(entry);
  }
  for (json::Value& entry : entries) {
    if (!entry.is_null()) data["processes"].push_back(std::move(entry));
  }
  room.tell(data["warnings"], "process", "processes");
  chart_room.tell(data["warnings"], "device's charts", "devices' charts");
}

}  // namespace

std::string render_page(const Report& report, const Comparison* comparison) {
  json::Value data = json::outline(report, comparison);
  PageRoom list_room{1'000'000};
  for (json::Value& trace : data["traces"]) trace.erase("facts");
  data["environment"] = json::Value::array();
  for (const Fact& fact : wording::environment_of(report)) data["environment"].push_back(json::of_fact(fact));
  for (const char* key : {"warnings", "unseen", "transfers", "environment", "traces"})
    list_room.trim(data[key]);
  if (comparison != nullptr) {
    for (const char* key : {"baseline", "grown_sites", "transfers", "findings"})
      list_room.trim(data["comparison"][key]);
    for (const Comparison::Measure& measure : comparison->measures) {
      data["comparison"]["labels"][std::string{measure.key}] = measure.label;
    }
  }
  if (report.balance) list_room.trim(data["balance"]["members"]);
  list_room.tell(data["warnings"], "row");

  PageRoom finding_room{1'500'000};
  for (const FindingGroup& group : groups_of(report.findings))
    data["findings"].push_back(page_finding(report, group));
  finding_room.trim(data["findings"]);
  finding_room.tell(data["warnings"], "finding");

  add_page_processes(report, data);
  data["program"] = report.traces.empty() ? "" : program_of(report.traces.front().command);
  data["version"] = version();
  data["bug_report"] = wording::shortened(render_bug_report(report), 100'000);
  return fmt::format("{}{}{}", page_before_data, as_script_data(data), page_after_data);
}

}  // namespace plimsoll::detail::report

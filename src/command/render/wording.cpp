#include "command/render/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <plimsoll/size.hpp>
#include <set>

namespace plimsoll::detail::report::wording {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U; }

}  // namespace

std::string shortened(std::string_view text, std::size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string{text};
  std::size_t head_end = most_bytes / 2;
  std::size_t tail_start = text.size() - (most_bytes - head_end - 3);
  while (head_end > 0 && continues_character(text[head_end])) --head_end;
  while (tail_start < text.size() && continues_character(text[tail_start])) ++tail_start;
  return fmt::format("{}...{}", text.substr(0, head_end), text.substr(tail_start));
}

std::size_t width_of(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues_character));
}

std::string paragraph(std::string_view lead, std::size_t indent, std::string_view text) {
  constexpr std::size_t columns = 100;
  const std::string words = printable(text);
  std::string lines{lead};
  std::size_t column = width_of(lead);
  for (std::size_t start = 0; start < words.size();) {
    const std::size_t end = std::min(words.find(' ', start), words.size());
    const std::string_view word = std::string_view{words}.substr(start, end - start);
    if (start != 0) {
      const bool fits = column + 1 + width_of(word) <= columns;
      lines += fits ? " " : '\n' + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += width_of(word);
    start = end + 1;
  }
  return lines + '\n';
}

std::string grouped(std::uint64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string headline(const Finding& finding) {
  std::string text{finding.kind == Finding::Kind::nothing_seen ? "nothing seen" : name_of(finding.kind)};
  if (finding.bytes != 0) text += ": " + format_size(finding.bytes);
  if (!finding.site.empty()) text += " at " + shortened(finding.site, 160);
  return text;
}

std::string headline(const Report& report, const FindingGroup& group) {
  const Finding& first = *group.front();
  std::string place =
      first.process && report.processes.size() > 1 ? report.processes.at(*first.process).name : "";
  place += (place.empty() || first.device.empty() ? "" : ", ") + first.device;
  if (group.size() > 1)
    place += (place.empty() ? "and in " : ", and in ") + counted(group.size() - 1, "more place");
  return headline(first) + (place.empty() ? "" : " [" + place + "]");
}

std::string peak(const Report& report) {
  const std::uint64_t bytes = report.totals.peak_live_bytes;
  bool is_on_host = false;
  bool is_paged = false;
  for (const Process& process : report.processes) {
    for (const Device& device : process.devices) {
      if (device.peak_live_bytes != bytes) continue;
      is_on_host |= device.is_system();
      is_paged |= device.paging.has_value();
    }
  }
  return fmt::format("{} of {} memory{}", format_size(bytes), is_on_host ? "host" : "device",
                     is_paged ? ", with what was paged out" : "");
}

std::string least_budget(const Report& report) {
  std::string text = fmt::format("--budget {}MiB", report.least_budget_bytes >> 20U);
  if (report.least_budget_with_heap_bytes > report.least_budget_bytes)
    text += fmt::format(" ({}MiB with --heap)", report.least_budget_with_heap_bytes >> 20U);
  return report.is_least_budget_a_floor ? text + " or more, as a request was refused" : text;
}

std::string overflow_cost(const Device& device) {
  if (device.overflowed_blocks == 0) return {};
  return fmt::format("{} in {} went to host memory, at most {} at once, for {}",
                     format_size(device.overflowed_bytes), counted(device.overflowed_blocks, "block"),
                     format_size(device.peak_overflowed_bytes), format_duration(device.overflowed_ns));
}

std::string imbalance(const Balance& balance) {
  const Balance::Member& largest = balance.members.at(balance.largest);
  return fmt::format("imbalance {:.2f}: {} peaks at {}, and the mean of {} is {}", balance.imbalance,
                     largest.name, format_size(largest.peak_live_bytes), balance.members.size(),
                     format_size(balance.mean_bytes));
}

std::string extent_of_search(const Report& report) {
  const Totals& totals = report.totals;
  const std::string seen = fmt::format(" in {} and {}", counted(totals.allocations, "allocation"),
                                       counted(totals.submissions + totals.copies, "command"));
  if (!report.unseen.empty()) return seen + ", but some work went unseen";
  const bool uses_sycl = std::ranges::any_of(report.processes, [](const Process& process) {
    return std::ranges::any_of(process.devices,
                               [](const Device& each) { return each.name.starts_with("sycl"); });
  });
  return uses_sycl ? seen + "; SYCL's host tasks are not seen" : seen;
}

bool has_seen_nothing(const Report& report) {
  return report.totals.allocations == 0 && std::ranges::any_of(report.findings, [](const Finding& finding) {
           return finding.kind == Finding::Kind::nothing_seen;
         });
}

std::string describe_device(const Device& device) {
  return device.name + (device.product.empty() ? "" : ", " + device.product) +
         (device.total_bytes == 0 ? "" : ", " + format_size(device.total_bytes));
}

std::vector<Fact> environment_of(const Report& report) {
  std::vector<Fact> facts;
  std::set<std::pair<std::string, std::string>> known;
  std::map<std::string, std::size_t> first_places;
  const auto add = [&](const Fact& fact) {
    // Several ranks are told apart by the names of their processes.
    if (report.processes.size() > 1 && (fact.name == "rank" || fact.name == "local rank")) return;
    if (!known.emplace(fact.name, fact.value).second) return;
    first_places.try_emplace(fact.name, facts.size());
    facts.push_back(fact);
  };
  for (const Process& process : report.processes) {
    for (const Device& device : process.devices) {
      if (!device.product.empty() || device.total_bytes != 0) add({"device", describe_device(device)});
      // That has the product already.
      known.emplace(device.name, device.product);
    }
    for (const Fact& fact : process.facts) add(fact);
  }
  for (const Trace& trace : report.traces) {
    for (const Fact& fact : trace.facts) add(fact);
  }
  std::ranges::stable_sort(facts, {}, [&](const Fact& fact) { return first_places.at(fact.name); });
  return facts;
}

}  // namespace plimsoll::detail::report::wording

#include "command/fuzz/analysis_checks.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <plimsoll/error.hpp>
#include <stdexcept>

#include "command/replay/workload.hpp"
#include "command/report/trace_analysis.hpp"
#include "support/os/file.hpp"

namespace plimsoll::test {
namespace {

namespace report = detail::report;
using detail::Event;

void require(bool is_true, const char* promise) {
  if (!is_true) throw std::logic_error{promise};
}

class ListReader final : public detail::TraceReader {
 public:
  explicit ListReader(const std::vector<Event>& events)
      : TraceReader{detail::Input{"/dev/null"}}, events_{events} {}

  bool next(Event& event) override {
    if (count_ == events_.size()) return false;
    event = events_[count_++];
    return true;
  }
  [[nodiscard]] std::string place() const override { return "event " + std::to_string(count_); }

 private:
  const std::vector<Event>& events_;
  std::size_t count_ = 0;
};

std::uint64_t checked_top(const report::Series& series) {
  require(series.points.size() <= report::Series::most_points, "a series is bounded");
  const report::Series::Point* before = nullptr;
  std::uint64_t top = 0;
  for (const report::Series::Point& point : series.points) {
    require(before == nullptr || before->time_ns < point.time_ns, "times rise");
    require(point.least <= point.last && point.last <= point.most, "a point ends within its range");
    top = std::max(top, point.most);
    before = &point;
  }
  return top;
}

std::uint64_t checked_total(const report::Holders& holders) {
  std::vector<std::uint64_t> children_bytes(holders.nodes.size());
  for (std::size_t index = 1; index < holders.nodes.size(); ++index) {
    const report::Holders::Node& node = holders.nodes[index];
    require(node.parent < index && !node.frame.function.empty(), "a node has a name and follows its parent");
    require((children_bytes[node.parent] += node.bytes) <= holders.nodes[node.parent].bytes,
            "parents hold their children");
  }
  return holders.nodes.empty() ? 0 : holders.nodes.front().bytes;
}

void check_paging(const report::Paging& paging) {
  require(checked_top(paging.on_host) <= paging.peak_on_host_bytes, "no more is paged out than at the peak");
  require(checked_top(paging.evicted) == paging.evicted_bytes &&
              checked_top(paging.loaded) == paging.loaded_bytes && checked_top(paging.lost) == paging.lost_ns,
          "the series of paging end at its sums");
  require(paging.copying_ns <= paging.lost_ns, "copies are a part of the time lost");
  require((paging.gates == 0) == (paging.lost_ns == 0), "time is lost in gates");
}

void check_device(const report::Device& device) {
  require(checked_top(device.live) == device.peak_live_bytes, "the series keeps the peak");
  require(checked_total(device.at_peak) == device.peak_live_bytes, "the holders add up to the peak");
  require(device.least_budget_bytes >= device.peak_live_bytes, "the least budget covers the peak");
  const std::uint64_t paged_out_bytes = device.paging ? checked_top(device.paging->on_host) : 0;
  require(device.peak_held_bytes + paged_out_bytes >= device.peak_live_bytes,
          "what is live is held or paged out");
  if (device.paging) check_paging(*device.paging);
  for (const auto* series : {&device.held, &device.driver, &device.overflowed}) checked_top(*series);
  require(checked_top(device.in_flight) <= checked_top(device.unwaited),
          "work that was waited for has finished");
  if (device.first_failure) checked_total(device.first_failure->holders);
  if (device.last_failure) checked_total(device.last_failure->holders);
  std::int64_t sum = 0;
  for (const report::Parts::Part& part : device.parts.parts) {
    require(part.bytes > 0 || part.key == "remainder", "only the remainder is negative");
    sum += part.bytes;
  }
  require(static_cast<std::uint64_t>(sum) == device.parts.total_bytes, "the parts add up");
}

/// Mostly small, so that handles meet again, and now and then huge.
std::uint64_t take_fuzzed_number(std::string_view& bytes) {
  if (bytes.empty()) return 0;
  const std::uint64_t code = static_cast<std::uint8_t>(bytes.front());
  bytes.remove_prefix(1);
  if (code < 184) return code % 8;
  return code < 248 ? std::uint64_t{1} << (code - 184) : UINT64_MAX - (code - 248);
}

std::vector<Event> fuzzed_events(std::string_view bytes) {
  static const std::vector<std::string> texts{"",
                                              "cuda:0",
                                              "rank\t1",
                                              "\t/no/libcublas.so",
                                              "f\t/a/site-packages/torch/b",
                                              "library\tlibcuda.so",
                                              "x scratch",
                                              "/no/libcublas.so\t((\t)"};
  constexpr std::size_t most_events = 3000;
  constexpr std::uint64_t kinds = detail::number_of(Event::Kind::paging);
  std::vector<Event> events;
  while (!bytes.empty() && events.size() < most_events) {
    const std::uint64_t code = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    if (code >= 8 * kinds) {
      // The last few again and again, with new handles and more bytes, as findings need loops.
      const std::size_t length = std::min<std::size_t>(events.size(), (code % 8) + 1);
      const std::uint64_t step = take_fuzzed_number(bytes);
      for (std::size_t count = 0; count < 40 * length; ++count) {
        Event again = events[events.size() - length];
        (again.kind == Event::Kind::sample ? again.bytes : again.address) += step;
        again.other += again.kind == Event::Kind::wait ? length : 0;
        events.push_back(std::move(again));
      }
      continue;
    }
    Event& event = events.emplace_back(
        Event{.kind = static_cast<Event::Kind>((code % kinds) + 1), .text = texts[code / kinds]});
    for (auto* number : {&event.time_ns, &event.stream, &event.address, &event.bytes, &event.alignment,
                         &event.label, &event.memory, &event.stack, &event.count, &event.other}) {
      *number = take_fuzzed_number(bytes);
    }
    for (auto* number : {&event.process, &event.device, &event.arena, &event.on_host}) {
      *number = take_fuzzed_number(bytes) / 7;
    }
  }
  return events;
}

}  // namespace

void check_report(const report::Report& report) {
  for (const report::Finding& finding : report.findings) {
    require(!finding.evidence.empty() && !finding.remedy.empty(), "a finding has evidence and a remedy");
    require(!finding.process || *finding.process < report.processes.size(), "a finding's process exists");
  }
  for (const report::Process& process : report.processes) {
    require(process.trace < report.traces.size(), "a process's trace exists");
    require(checked_top(process.host_resident) == process.peak_host_resident_bytes,
            "the series keeps the peak");
    for (const report::Device& device : process.devices) check_device(device);
  }
}

report::Report checked_report(const std::vector<std::vector<Event>>& traces) {
  report::Report report;
  for (const std::vector<Event>& events : traces) {
    ListReader reader{events};
    add_trace(reader, "made-up.trace", report, {});
  }
  conclude(report);
  check_report(report);
  return report;
}

bool fuzz_readers(std::string_view bytes) {
  const detail::os::File file{memfd_create("trace", MFD_CLOEXEC)};
  require(write(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes), "the input can be written");
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  try {
    check_report(report::make_report({path}));
  } catch (const Error&) {
    return false;
  }
  try {
    std::ignore = detail::load_workload(path);
  } catch (const Error& error) {
    require(error.code() == ErrorCode::bad_file, "a replay refuses only what is unsound");
  }
  return true;
}

bool fuzz_analysis(std::string_view bytes) {
  try {
    checked_report({fuzzed_events(bytes)});
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace plimsoll::test

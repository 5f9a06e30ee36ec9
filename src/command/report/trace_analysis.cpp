#include "command/report/trace_analysis.hpp"

#include <fmt/core.h>

#include "command/report/findings.hpp"
#include "command/report/printable.hpp"
#include "support/base/error.hpp"
#include "support/base/text.hpp"

namespace plimsoll::detail::report {
namespace {

std::string ending_of(const Trace& trace, bool has_ended_in_order) {
  if (trace.signal) {
    const char* name = *trace.signal < 128 ? sigabbrev_np(static_cast<int>(*trace.signal)) : nullptr;
    return fmt::format("was killed by signal {}{}", *trace.signal,
                       name != nullptr ? fmt::format(" (SIG{})", name) : "");
  }
  if (trace.exit_status) return fmt::format("exited with status {}", *trace.exit_status);
  if (trace.is_cut_off) return "was killed, crashed or is still running";
  return has_ended_in_order ? "ended in order" : "left no record of its end";
}

class TraceAnalysis {
 public:
  explicit TraceAnalysis(const std::string& path) { trace_.path = path; }

  /// With millions of blocks, most of the time would go into waiting for memory, one event after the other.
  void follow(std::span<const Event> events) {
    for (const Event& event : events) {
      if (last_ != nullptr && event.process == last_number_) last_->prefetch_for(event);
    }
    for (const Event& event : events) follow(event);
  }

  void follow(const Event& event) {
    if (event.kind == Event::Kind::symbol) {
      symbols_.add_symbol(event);
      return;
    }
    if (event.kind == Event::Kind::exit) {
      trace_.signal = event.other != 0 ? std::optional{event.other} : std::nullopt;
      trace_.exit_status = event.other == 0 ? std::optional{event.count} : std::nullopt;
    }
    if (last_ == nullptr || event.process != last_number_) {
      auto known = processes_.find(event.process);
      if (known == processes_.end()) {
        if (!quotas_.processes.take()) return;
        known = processes_.try_emplace(event.process, symbols_, quotas_).first;
      }
      last_ = &known->second;
      last_number_ = event.process;
    }
    last_->follow(event);
  }

  void finish(bool is_cut_off, Report& report) {
    const std::size_t first = report.processes.size();
    const std::vector<const ProcessState*> states = add_processes(is_cut_off, report);
    const std::span<const Process> processes = std::span{report.processes}.subspan(first);
    std::map<std::string, std::uint64_t> held_by_all;
    for (const Process& process : processes) {
      for (const Device& device : process.devices) add_to(held_by_all[device.name], device.peak_held_bytes);
    }
    for (std::size_t index = 0; index < states.size(); ++index) {
      for (Finding& finding : findings_of({*states[index], processes[index], trace_, held_by_all})) {
        finding.process = first + index;
        report.findings.push_back(std::move(finding));
      }
      for (Route& route : states[index]->copies().routes()) report.routes.push_back(std::move(route));
    }
    if (held_by_all.empty()) report.findings.push_back(nothing_seen_in(trace_, processes));
    add_warnings(report.warnings);
    report.traces.push_back(std::move(trace_));
  }

 private:
  std::vector<const ProcessState*> add_processes(bool is_cut_off, Report& report) {
    trace_.is_cut_off = is_cut_off;
    std::vector<const ProcessState*> states;
    bool has_ended_in_order = false;
    for (const auto& [number, state] : processes_) {
      Process process = state.finish(!value_of_fact(trace_.facts, "heap").empty());
      raise_to(trace_.duration_ns, process.end_ns);
      if (number == 0) {
        trace_.command = process.command;
        trace_.facts = process.facts;
        has_ended_in_order = process.has_ended_in_order;
        if (process.devices.empty()) {
          report.warnings.insert(report.warnings.end(), process.notices.begin(), process.notices.end());
          continue;
        }
      }
      const auto inherited = [&](std::string_view name) {
        const std::string_view own = value_of_fact(process.facts, name);
        return own.empty() ? value_of_fact(trace_.facts, name) : own;
      };
      process.rank = to_unsigned(inherited("rank"));
      process.host = inherited("host");
      process.trace = report.traces.size();
      process.number = number;
      report.processes.push_back(std::move(process));
      states.push_back(&state);
    }
    trace_.ending = ending_of(trace_, has_ended_in_order);
    return states;
  }

  void add_warnings(std::vector<std::string>& warnings) const {
    const auto add = [&](const std::string& text) {
      warnings.push_back(fmt::format("{}: {}", trace_.path, text));
    };
    if (trace_.is_cut_off) add("the trace is cut off; its whole records are used");
    std::uint64_t unknown_frees = 0;
    std::uint64_t doubled_addresses = 0;
    for (const auto& [number, state] : processes_) {
      unknown_frees += state.activity().unknown_frees;
      doubled_addresses += state.activity().doubled_addresses;
    }
    if (unknown_frees != 0)
      add(fmt::format("left out: {} of what was not live", counted(unknown_frees, "free")));
    if (doubled_addresses != 0) {
      add(fmt::format("{} came at a live address, whose block counts as freed",
                      counted(doubled_addresses, "allocation")));
    }
    for (const Quota& quota : {quotas_.processes, quotas_.devices, quotas_.blocks, quotas_.sites,
                               quotas_.frames, quotas_.text, quotas_.streams, quotas_.copy_pairs}) {
      if (!quota.warning().empty()) add(fmt::format("more than {} {}", quota.limit(), quota.warning()));
    }
  }

  Trace trace_;
  Quotas quotas_;
  SymbolTable symbols_{quotas_};
  std::map<std::uint64_t, ProcessState> processes_;
  ProcessState* last_ = nullptr;
  std::uint64_t last_number_ = 0;
};

/// Reads a few events at a time.
class EventBatches {
 public:
  explicit EventBatches(TraceReader& reader) noexcept : reader_{reader} {}

  /// Empty at the end. An event that the analysis may refuse is the last, so the reader's place is its own.
  std::span<const Event> next() {
    std::size_t count = 0;
    while (!has_ended_ && count < events_.size()) {
      has_ended_ = !reader_.next(events_[count]);
      if (has_ended_) break;
      const Event& event = events_[count++];
      if (event.kind == Event::Kind::allocate) add_to(allocated_bytes_, event.bytes);
      if (allocated_bytes_ > rules::most_bytes) break;
    }
    return std::span{events_}.first(count);
  }

 private:
  TraceReader& reader_;
  std::array<Event, 32> events_;
  std::uint64_t allocated_bytes_ = 0;
  bool has_ended_ = false;
};

}  // namespace

void add_trace(TraceReader& reader, const std::string& path, Report& report, const Progress& progress) {
  TraceAnalysis analysis{path};
  EventBatches batches{reader};
  for (std::uint64_t count = 0;; ++count) {
    const std::span<const Event> events = batches.next();
    if (events.empty()) break;
    if (progress && count % 2048 == 0) progress("reading", reader.fraction_read());
    report.totals.events += events.size();
    try {
      analysis.follow(events);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", reader.place(), error.what());
    }
  }
  analysis.finish(reader.is_cut_off(), report);
}

}  // namespace plimsoll::detail::report

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <map>
#include <set>
#include <string>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "command/render/json.hpp"
#include "command/render/render.hpp"
#include "command/render/wording.hpp"
#include "support/trace/reader.hpp"

namespace plimsoll::detail::report {
namespace {

/// The list of events in Chrome's JSON format.
class ChromeEvents {
 public:
  struct Place {
    std::uint64_t pid = 0;
    std::uint64_t tid = 0;
    std::uint64_t time_ns = 0;
  };

  explicit ChromeEvents(std::FILE* file) : file_{file}, text_{R"({"displayTimeUnit":"ns","traceEvents":[)"} {}

  /// `name` is JSON already, and `rest` the other members. The format's times are in microseconds.
  template <class... Args>
  void add(char phase, Place place, std::string_view name, fmt::format_string<Args...> rest,
           const Args&... args) {
    constexpr std::size_t batch_bytes = 1 << 16;
    if (text_.size() > batch_bytes) flush();
    const auto end = std::back_inserter(text_);
    fmt::format_to(end, R"({}{{"ph":"{}","pid":{},"tid":{},"ts":{}.{:03},"name":{},)",
                   std::exchange(separator_, ",\n"), phase, place.pid, place.tid, place.time_ns / 1000,
                   place.time_ns % 1000, name);
    fmt::vformat_to(end, rest, fmt::make_format_args(args...));
    text_ += '}';
  }

  /// Hosts and `exec` repeat ids, so a second claim gets one above all that Linux gives.
  std::uint64_t claim_id(std::uint64_t wanted) {
    return wanted != 0 && wanted < first_invented && taken_ids_.insert(wanted).second ? wanted : invent_id();
  }
  std::uint64_t invent_id() { return next_invented_++; }

  void finish() {
    text_ += "\n]}\n";
    flush();
  }

 private:
  static constexpr std::uint64_t first_invented = 10'000'000;

  void flush() {
    if (std::fwrite(text_.data(), 1, text_.size(), file_) != text_.size()) {
      throw std::system_error{errno, std::generic_category()};
    }
    text_.clear();
  }

  std::FILE* file_;
  std::string text_;
  std::string_view separator_ = "\n";
  std::set<std::uint64_t> taken_ids_;
  std::uint64_t next_invented_ = first_invented;
};

std::string json_string(std::string_view text) { return json::written(json::Value(text)); }

/// Turns one process's events into tracks: counters, one track for each stream, waits and paging.
class ProcessTracks {
 public:
  ProcessTracks(ChromeEvents& out, std::uint64_t id, const std::string& name)
      : out_{out}, pid_{out.claim_id(id)} {
    out_.add('M', {pid_}, R"("process_name")", R"("args":{{"name":{}}})", json_string(name));
  }

  void add(const Event& event) {
    using enum Event::Kind;
    time_ns_ = event.time_ns;
    switch (event.kind) {
      case device: device_of(event).name = event.text; break;
      case label: labels_[event.label] = json_string(wording::shortened(event.text, 200)); break;
      case allocate: return take(event);
      case free: return give_back(event);
      case submit: return start(event, label_of(event));
      case copy: return start(event, copy_name(event.memory));
      case complete: return finish(event);
      case wait: return add_wait(event);
      case sample: return add_sample(event);
      case move:
        return mark(event.on_host != 0 ? "buffer moved to the host" : "buffer moved to the device", event);
      case spill: return mark("buffer spilled", event);
      case paging: return add_paging(event);
      case failure: return mark("request refused", event);
      case notice: return event.text.empty() ? void() : mark(event.text, event);
      default: break;
    }
  }

  /// At its refusal, or at the peak of its device, or else at the end.
  void add(const Finding& finding, const Process* process) {
    std::uint64_t time_ns = time_ns_;
    for (std::size_t index = 0; process != nullptr && index < process->devices.size(); ++index) {
      const Device& device = process->devices[index];
      if (device.name != finding.device) continue;
      const auto& failure = device.latest_failure();
      time_ns = finding.kind == Finding::Kind::out_of_memory && failure ? failure->holders.time_ns
                                                                        : device.at_peak.time_ns;
    }
    out_.add('i', {pid_, pid_, time_ns}, json_string(name_of(finding.kind)),
             R"("cat":"finding","s":"p","args":{{"bytes":{},"site":{},"evidence":{},"remedy":{}}})",
             finding.bytes, json_string(finding.site), json_string(finding.evidence),
             json_string(finding.remedy));
  }

 private:
  /// In the order of Event::Gauge.
  static constexpr auto gauge_titles = std::to_array<std::string_view>(
      {"resident", "used by all processes", "used by the process", "pools hold", "heap holds", "budget"});
  static_assert(gauge_titles.size() == number_of(Event::Gauge::budget) + 1);

  struct Counter {
    /// JSON, and empty until it is first written.
    std::string name;
    std::uint64_t value = 0;
  };
  struct StreamTrack {
    std::uint64_t tid = 0;
    std::uint64_t started = 0;
    std::uint64_t finished = 0;
  };
  struct SliceTrack {
    /// It is zero until the first slice.
    std::uint64_t tid = 0;
    std::uint64_t busy_until_ns = 0;
  };
  struct Block {
    Counter* counter = nullptr;
    std::uint64_t bytes = 0;
  };
  struct DeviceTracks {
    std::string name;
    Counter live, on_host, paged_out, in_flight;
    SliceTrack paging_track;
    std::array<Counter, gauge_titles.size()> gauges;
    std::unordered_map<Address, Block> blocks;
    std::unordered_map<std::uint64_t, StreamTrack> stream_tracks;
  };

  DeviceTracks& device_of(const Event& event) {
    const auto [place, is_new] = devices_.try_emplace(event.device);
    if (is_new) place->second.name = fmt::format("device {}", event.device);
    return place->second;
  }

  std::string_view label_of(const Event& event) const {
    const auto found = labels_.find(event.label);
    return found == labels_.end() ? R"("command")" : std::string_view{found->second};
  }

  static std::string_view copy_name(std::uint64_t direction) {
    constexpr std::array<std::string_view, 6> names{R"("copy")",
                                                    R"("copy to the device")",
                                                    R"("copy from the device")",
                                                    R"("copy within the device")",
                                                    R"("copy between devices")",
                                                    R"("copy within the host")"};
    return names.at(direction < names.size() ? direction : 0);
  }

  /// Viewers name a counter's track by its event and its argument together.
  void set(Counter& counter, std::string_view owner, std::string_view title, std::uint64_t value,
           const char* unit = "bytes") {
    if (counter.name.empty()) {
      counter.name = json_string(fmt::format("{} {}", owner, title));
    } else if (counter.value == value) {
      return;
    }
    counter.value = value;
    out_.add('C', {pid_, pid_, time_ns_}, counter.name, R"("args":{{"{}":{}}})", unit, value);
  }

  /// An arena counts as one block.
  void take(const Event& event) {
    if (event.arena != 0 || event.address == 0) return;
    give_back(event);
    DeviceTracks& device = device_of(event);
    Counter& counter = event.on_host != 0 ? device.on_host : device.live;
    device.blocks[event.address] = {&counter, event.bytes};
    set(counter, device.name, event.on_host != 0 ? "live on the host" : "live", counter.value + event.bytes);
  }

  void give_back(const Event& event) {
    if (event.arena != 0) return;
    const auto entry = device_of(event).blocks.extract(event.address);
    if (entry) set(*entry.mapped().counter, "", "", entry.mapped().counter->value - entry.mapped().bytes);
  }

  std::uint64_t add_track(std::string_view name) {
    const std::uint64_t tid = out_.invent_id();
    out_.add('M', {pid_, tid}, R"("thread_name")", R"("args":{{"name":{}}})", json_string(name));
    return tid;
  }

  void start(const Event& event, std::string_view name) {
    DeviceTracks& device = device_of(event);
    StreamTrack& stream_track = device.stream_tracks[event.stream];
    if (stream_track.started++ == 0)
      stream_track.tid = add_track(fmt::format("{} stream {}", device.name, event.stream));
    if (event.kind == Event::Kind::copy) {
      out_.add('i', {pid_, stream_track.tid, time_ns_}, name, R"("cat":"copy","s":"t","args":{{"bytes":{}}})",
               event.bytes);
    } else {
      out_.add('i', {pid_, stream_track.tid, time_ns_}, name, R"("cat":"submission","s":"t")");
    }
    set(device.in_flight, device.name, "in flight", device.in_flight.value + 1, "commands");
  }

  void finish(const Event& event) {
    DeviceTracks& device = device_of(event);
    StreamTrack& stream_track = device.stream_tracks[event.stream];
    const std::uint64_t newly =
        std::clamp(event.other, stream_track.finished, stream_track.started) - stream_track.finished;
    stream_track.finished += newly;
    if (newly != 0) set(device.in_flight, "", "", device.in_flight.value - newly, "commands");
  }

  /// The slice ends now. Those of one track must not overlap, so it starts no earlier than the last one
  /// ended.
  void add_slice(SliceTrack& track, std::string_view name, std::uint64_t duration_ns,
                 std::string_view arguments) {
    const std::uint64_t time_ns = std::min(duration_ns, time_ns_ - std::min(time_ns_, track.busy_until_ns));
    track.busy_until_ns = time_ns_;
    if (time_ns == 0) return;
    out_.add('X', {pid_, track.tid, time_ns_ - time_ns}, fmt::format(R"("{}")", name),
             R"("cat":"{}","dur":{}.{:03},"args":{{{}}})", name, time_ns / 1000, time_ns % 1000, arguments);
  }

  void add_wait(const Event& event) {
    finish(event);
    SliceTrack& track = threads_[event.thread];
    if (track.tid == 0) track.tid = add_track(fmt::format("waits of thread {}", event.thread));
    add_slice(track, "wait", event.count, fmt::format(R"("stream":{})", event.stream));
  }

  void add_paging(const Event& event) {
    DeviceTracks& device = device_of(event);
    set(device.paged_out, device.name, "paged out", event.address);
    if (event.count == 0) return;
    if (device.paging_track.tid == 0) device.paging_track.tid = add_track(device.name + " paging");
    add_slice(device.paging_track, "paging", event.count,
              fmt::format(R"("evicted_bytes":{},"loaded_bytes":{},"copying_ns":{})", event.other, event.bytes,
                          event.alignment));
  }

  void add_sample(const Event& event) {
    if (event.memory >= gauge_titles.size()) return;
    if (event.memory == number_of(Event::Gauge::host_resident))
      return set(resident_, "host", gauge_titles[0], event.bytes);
    DeviceTracks& device = device_of(event);
    set(device.gauges.at(event.memory), device.name, gauge_titles.at(event.memory), event.bytes);
  }

  void mark(std::string_view name, const Event& event) {
    out_.add('i', {pid_, pid_, time_ns_}, json_string(name),
             R"("cat":"memory","s":"p","args":{{"bytes":{}}})", event.bytes);
  }

  ChromeEvents& out_;
  std::uint64_t pid_;
  std::uint64_t time_ns_ = 0;
  Counter resident_;
  std::map<std::uint64_t, DeviceTracks> devices_;
  std::unordered_map<std::uint64_t, std::string> labels_;
  std::map<std::uint64_t, SliceTrack> threads_;
};

void export_trace(const Report& report, std::size_t trace, ChromeEvents& out, const Progress& progress) {
  std::map<std::uint64_t, ProcessTracks> tracks;
  for (const Process& process : report.processes) {
    if (process.trace == trace) tracks.try_emplace(process.number, out, process.id, process.name);
  }
  const auto reader = open_trace(report.traces[trace].path);
  Event event;
  for (std::uint64_t count = 0; reader->next(event); ++count) {
    if (const auto found = tracks.find(event.process); found != tracks.end()) found->second.add(event);
    if (progress && count % 65536 == 0) progress("exporting", reader->fraction_read());
  }
  for (const Finding& finding : report.findings) {
    if (!finding.process) continue;
    const Process& process = report.processes.at(*finding.process);
    if (process.trace == trace) tracks.at(process.number).add(finding, &process);
  }
}

}  // namespace

void write_perfetto(const Report& report, std::FILE* file, const Progress& progress) {
  ChromeEvents out{file};
  for (std::size_t trace = 0; trace < report.traces.size(); ++trace)
    export_trace(report, trace, out, progress);
  std::optional<ProcessTracks> whole_run;
  for (const Finding& finding : report.findings) {
    if (finding.process) continue;
    if (!whole_run) whole_run.emplace(out, 0, "the whole run");
    whole_run->add(finding, nullptr);
  }
  out.finish();
}

}  // namespace plimsoll::detail::report

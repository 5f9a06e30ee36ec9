#include "command/replay/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>

#include "library/heap/request.hpp"
#include "support/base/error.hpp"
#include "support/base/text.hpp"
#include "support/trace/reader.hpp"

namespace plimsoll::detail {
namespace {

using Action = Workload::Step::Action;
using Labels = std::unordered_map<std::uint64_t, LabelId>;

/// Follows one device's blocks through a trace.
class Builder {
 public:
  /// A tracer may miss calls, and must record a program's own mistakes, so the trace of a run is not refused
  /// for them.
  Builder(const TraceReader& reader, const Labels& labels, bool is_of_run) noexcept
      : reader_{reader}, labels_{labels}, is_of_run_{is_of_run} {}

  void allocate(const Event& event) {
    if (event.arena != 0 || event.on_host != 0) {
      // A reservation is in the trace as one block. Wrapped and host memory are not on the device's budget.
      other_blocks_.insert(event.address);
      return;
    }
    ++workload_.event_count;
    if (event.address == 0) {
      if (event.bytes != 0)
        fail(ErrorCode::bad_file, "{}: an allocation has a null pointer", reader_.place());
      return;
    }
    if (event.alignment != 0 &&
        (!std::has_single_bit(event.alignment) || event.alignment > largest_alignment)) {
      fail(ErrorCode::bad_file, "{}: the alignment {} is not valid", reader_.place(), event.alignment);
    }
    if (is_of_run_ && live_.contains(event.address)) free(event);
    const auto label = labels_.find(event.label);
    if (spare_slots_.empty()) spare_slots_.push_back(static_cast<std::uint32_t>(workload_.slot_count++));
    if (!live_.try_emplace(event.address, Live{event.bytes, spare_slots_.back()}).second) {
      fail(ErrorCode::bad_file, "{}: {:#x} is allocated while it is still live", reader_.place(),
           event.address);
    }
    add({.bytes = event.bytes,
         .slot = spare_slots_.back(),
         .label = label != labels_.end() ? label->second : 0,
         .alignment_bits =
             static_cast<std::uint8_t>(std::countr_zero(std::max(event.alignment, granule_bytes)))},
        event);
    spare_slots_.pop_back();
    constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
    workload_.peak_live_bytes = event.bytes > most - live_bytes_
                                    ? most
                                    : std::max(workload_.peak_live_bytes, live_bytes_ + event.bytes);
    live_bytes_ += event.bytes;
  }

  void free(const Event& event) {
    if (other_blocks_.erase(event.address) != 0) return;
    ++workload_.event_count;
    if (event.address == 0) return;
    const auto block = live_.extract(event.address);
    if (!block) {
      if (is_of_run_) return;
      fail(ErrorCode::bad_file, "{}: {:#x} is freed but is not live: a double free, or a missing allocation",
           reader_.place(), event.address);
    }
    const auto [bytes, slot] = block.mapped();
    add({.bytes = bytes, .slot = slot, .action = Action::free}, event);
    spare_slots_.push_back(slot);
    live_bytes_ -= bytes;
  }

  void use(const Event& event) {
    const auto block = live_.find(event.address);
    if (block != live_.end() && !other_blocks_.contains(event.address)) {
      add({.slot = block->second.slot, .action = Action::use}, event);
    }
  }

  void follow(const Event& event) {
    if (event.kind == Event::Kind::allocate) allocate(event);
    if (event.kind == Event::Kind::free) free(event);
    if (event.kind == Event::Kind::use) use(event);
    if (event.kind == Event::Kind::failure) ++failures_;
  }

  [[nodiscard]] std::size_t peak_live_bytes() const noexcept { return workload_.peak_live_bytes; }

  Workload finish() {
    if (failures_ != 0) {
      workload_.warnings.push_back(
          fmt::format("{} requests that failed when recorded are left out", failures_));
    }
    workload_.stream_count = std::min(streams_.size(), Workload::most_streams);
    if (streams_.size() > Workload::most_streams) {
      workload_.warnings.push_back(
          fmt::format("the trace's {} streams share {}", streams_.size(), Workload::most_streams));
    }
    return std::move(workload_);
  }

 private:
  struct Live {
    std::uint64_t bytes = 0;
    std::uint32_t slot = 0;
  };

  void add(Workload::Step step, const Event& event) {
    if (workload_.steps.size() == Workload::most_steps) {
      fail(ErrorCode::bad_file, "{}: the trace has more than {} events", reader_.place(),
           Workload::most_steps);
    }
    const std::size_t stream = streams_.try_emplace(event.stream, streams_.size()).first->second;
    step.stream = static_cast<std::uint16_t>(stream % Workload::most_streams);
    workload_.steps.push_back(step);
  }

  const TraceReader& reader_;
  const Labels& labels_;
  bool is_of_run_;
  Workload workload_;
  std::unordered_map<Address, Live> live_;
  std::set<Address> other_blocks_;
  std::unordered_map<std::uint64_t, std::size_t> streams_;
  std::vector<std::uint32_t> spare_slots_;
  std::size_t live_bytes_ = 0;
  std::size_t failures_ = 0;
};

/// Sends each event to the builder of its device in its process, if that may turn out to be the chosen one.
class DeviceChooser {
 public:
  DeviceChooser(const TraceReader& reader, const std::optional<std::string>& wanted) : reader_{reader} {
    if (wanted) wanted_ = lowered(*wanted);
  }

  void follow(const Event& event) {
    using Kind = Event::Kind;
    const bool is_naming =
        event.kind == Kind::process || event.kind == Kind::device || event.kind == Kind::label;
    if (!is_naming && event.kind >= Kind::end) return;
    Names& names = names_[event.process];
    if (event.kind == Kind::process) names.id = event.count;
    if (event.kind == Kind::device) names.devices[event.device] = event.text;
    if (event.kind == Kind::label) names.labels[event.label] = intern_label(event.text);
    if (is_naming) return;

    const bool is_of_run = event.process != 0;
    const std::string& device = names.devices[event.device];
    auto known = builders_.find({event.process, device});
    if (known == builders_.end()) {
      const std::string name = is_of_run ? fmt::format("{}@{}", device, names.id) : device;
      if (wanted_ ? *wanted_ != device && *wanted_ != name : !is_of_run && !builders_.empty()) {
        left_out_.insert(in_quotes(name));
        return;
      }
      known =
          builders_
              .emplace(std::pair{event.process, device}, Candidate{name, {reader_, names.labels, is_of_run}})
              .first;
    }
    known->second.builder.follow(event);
  }

  Workload finish() {
    if (builders_.empty()) return {};
    auto& [name, builder] = std::ranges::max_element(builders_, {}, [](const auto& each) {
                              return each.second.builder.peak_live_bytes();
                            })->second;
    Workload workload = builder.finish();
    if (wanted_) left_out_.clear();
    for (const auto& [key, other] : builders_) {
      if (&other.builder != &builder) left_out_.insert(in_quotes(other.name));
    }
    if (!left_out_.empty()) {
      workload.warnings.push_back(fmt::format("only the events of {} are used; --recorded-device selects {}",
                                              in_quotes(name), fmt::join(left_out_, " or ")));
    }
    return workload;
  }

 private:
  struct Names {
    std::uint64_t id = 0;
    std::map<std::uint64_t, std::string> devices;
    Labels labels;
  };
  struct Candidate {
    std::string name;
    Builder builder;
  };

  const TraceReader& reader_;
  std::optional<std::string> wanted_;
  std::map<std::uint64_t, Names> names_;
  std::map<std::pair<std::uint64_t, std::string>, Candidate> builders_;
  std::set<std::string> left_out_;
};

}  // namespace

Workload load_workload(const std::string& path, const std::optional<std::string>& recorded_device,
                       const Progress& progress) {
  return load_workload(Input{path}, recorded_device, progress);
}

Workload load_workload(Input input, const std::optional<std::string>& recorded_device,
                       const Progress& progress) {
  const std::string path = input.path();
  const auto reader = open_trace(std::move(input));
  DeviceChooser chooser{*reader, recorded_device};
  Event event;
  for (std::size_t count = 0; reader->next(event); ++count) {
    if (progress && count % 65536 == 0) progress("reading", reader->fraction_read());
    chooser.follow(event);
  }

  Workload workload = chooser.finish();
  if (recorded_device && workload.event_count == 0) {
    fail(ErrorCode::bad_file, "{}: the trace has no events of a device named {}", path,
         in_quotes(*recorded_device));
  }
  auto& warnings = workload.warnings;
  if (reader->is_cut_off()) {
    warnings.push_back(fmt::format("{}: the trace is cut off; its {} whole events are used", reader->place(),
                                   workload.event_count));
  }
  if (workload.event_count == 0) warnings.push_back(fmt::format("{}: the trace has no allocations", path));
  return workload;
}

}  // namespace plimsoll::detail

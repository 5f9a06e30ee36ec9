#include "analysis/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "heap/request.hpp"
#include "trace/reader.hpp"

namespace plimsoll::detail {
namespace {

using Action = Workload::Step::Action;

/// Follows one device's blocks through a trace.
class Builder {
 public:
  explicit Builder(const TraceReader& reader) noexcept : reader_{reader} {}

  void name_label(const Event& event) { labels_[event.label] = intern_label(event.text); }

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
    if (spare_slots_.empty()) spare_slots_.push_back(static_cast<std::uint32_t>(workload_.slot_count++));
    if (!live_.try_emplace(event.address, Live{event.bytes, spare_slots_.back()}).second) {
      fail(ErrorCode::bad_file, "{}: {:#x} is allocated while it is still live", reader_.place(),
           event.address);
    }
    add({.bytes = event.bytes,
         .slot = spare_slots_.back(),
         .label = event.label != 0 ? labels_[event.label] : 0,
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
  }

  Workload finish() {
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
  Workload workload_;
  std::unordered_map<Address, Live> live_;
  std::set<Address> other_blocks_;
  std::unordered_map<std::uint64_t, std::size_t> streams_;
  std::unordered_map<std::uint64_t, LabelId> labels_;
  std::vector<std::uint32_t> spare_slots_;
  std::size_t live_bytes_ = 0;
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
  Builder builder{*reader};
  std::map<std::uint64_t, std::string> device_names;
  std::optional<std::string> chosen;
  if (recorded_device) chosen = lowered(*recorded_device);
  std::set<std::string> left_out;
  std::size_t failures = 0;

  Event event;
  for (std::size_t count = 0; reader->next(event); ++count) {
    if (progress && count % 65536 == 0) progress("reading", reader->fraction_read());
    if (event.kind == Event::Kind::device) device_names[event.device] = event.text;
    if (event.kind == Event::Kind::label) builder.name_label(event);
    if (event.kind == Event::Kind::device || event.kind == Event::Kind::label ||
        event.kind >= Event::Kind::end) {
      continue;
    }
    const std::string& device = device_names[event.device];
    if (!chosen) chosen = device;
    if (device != *chosen) {
      left_out.insert(in_quotes(device));
      continue;
    }
    builder.follow(event);
    if (event.kind == Event::Kind::failure) ++failures;
  }

  Workload workload = builder.finish();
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
  if (failures != 0)
    warnings.push_back(fmt::format("{} requests that failed when recorded are left out", failures));
  if (!recorded_device && !left_out.empty()) {
    warnings.push_back(fmt::format("only the events of {} are used; --recorded-device selects {}",
                                   in_quotes(chosen.value_or("")), fmt::join(left_out, " or ")));
  }
  return workload;
}

}  // namespace plimsoll::detail

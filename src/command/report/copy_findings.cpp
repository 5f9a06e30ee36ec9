#include <fmt/format.h>

#include <plimsoll/size.hpp>

#include "command/report/findings.hpp"

namespace plimsoll::detail::report {
namespace {

constexpr std::string_view ping_pong_remedy =
    "Keep the data on the device between kernels, and copy only what the host reads or changes.";
constexpr std::string_view small_copies_remedy =
    "Gather the pieces and copy them at once: below 32 KiB, a copy's time is mostly its fixed cost.";

void report_advice(ProcessFindings& found) {
  for (const auto& [key, advice] : found.state.copies().advice()) {
    const auto& [kind, site] = key;
    const bool is_ping_pong = kind == Finding::Kind::ping_pong;
    found.findings.push_back(
        {.kind = kind,
         .bytes = advice.buffers.bytes,
         .count = advice.buffers.count,
         .site = site,
         .evidence = fmt::format("{} kept moving {}, and had moved {} when that was noticed.",
                                 counted(advice.buffers.count, "buffer"),
                                 is_ping_pong ? "back and forth" : "in small pieces",
                                 format_size(advice.buffers.bytes)),
         .remedy = is_ping_pong ? "Keep the work in one place, or open views that only read or only write."
                                : "Open or prefetch one larger part.",
         .device = advice.device->summary().name});
  }
}

}  // namespace

void find_wasteful_copies(ProcessFindings& found) {
  report_advice(found);
  // Under a run, the copies of a buffer that has spoken for itself are seen as well.
  const auto was_advised = [&](Finding::Kind kind) {
    const auto& advice = found.state.copies().advice();
    const auto first = advice.lower_bound({kind, ""});
    return first != advice.end() && first->first.first == kind;
  };
  for (const auto& [stack, waste] : found.state.copies().waste()) {
    const auto [trips, trip_bytes] = waste.round_trips;
    if (trips != 0 && !was_advised(Finding::Kind::ping_pong)) {
      found.add({.kind = Finding::Kind::ping_pong,
                 .bytes = trip_bytes,
                 .count = trips,
                 .evidence = fmt::format("Data made {} between the same two places, which moved {}.",
                                         counted(trips, "round trip"), format_size(trip_bytes)),
                 .remedy = std::string{ping_pong_remedy},
                 .device = waste.device->summary().name},
                {.stack = stack});
    }
    const auto [copies, bytes] = waste.small;
    const bool is_in_framework = found.state.stacks().callers(stack).has_framework;
    if (copies >= (is_in_framework ? rules::small_copies_in_framework : rules::small_copies) &&
        !was_advised(Finding::Kind::small_copies)) {
      found.add({.kind = Finding::Kind::small_copies,
                 .bytes = bytes,
                 .count = copies,
                 .evidence =
                     fmt::format("{} of {} on average came in runs of up to {}, with no kernel between them.",
                                 counted(copies, "transfer"), format_size(bytes / copies), waste.longest_run),
                 .remedy = std::string{small_copies_remedy},
                 .device = waste.device->summary().name},
                {.stack = stack});
    }
  }
}

}  // namespace plimsoll::detail::report

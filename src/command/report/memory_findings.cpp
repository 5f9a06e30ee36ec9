#include <fmt/format.h>

#include <plimsoll/size.hpp>

#include "command/report/findings.hpp"

namespace plimsoll::detail::report {
namespace {

struct LeakGroup {
  GrowthHistory::Leak leak;
  const Holder* holder = nullptr;
  Place place{};
};

std::optional<GrowthHistory::Leak> leak_of(const Holder& holder, const ProcessState& state) {
  Amount kept = holder.owned;
  kept += holder.torn_down;
  return holder.growth.find_leak(
      {.end = state.activity().clock,
       .callers = holder.callers,
       .is_event = holder.object == number_of(Event::Object::event),
       .has_one_size = holder.has_one_size,
       .kept = {std::min(kept.count, holder.most_owned.count), std::min(kept.bytes, holder.most_owned.bytes)},
       .at_last_work = holder.owned_at_last_work.at(state.activity().serial, holder.owned),
       .loop_end = state.stacks().last_use(holder.loop_stack)});
}

/// Stacks that differ only outside the user's line are one leak.
std::vector<LeakGroup> leaks_in(const LiveItems& live_items, const ProcessState& state) {
  std::vector<LeakGroup> leaks;
  for (std::size_t index = LiveItems::nameless_holder + 1; index < live_items.holders().size(); ++index) {
    const Holder& holder = live_items.holders()[index];
    if (const auto leak = leak_of(holder, state)) leaks.push_back({*leak, &holder});
  }
  if (std::ranges::none_of(leaks, [](const LeakGroup& each) { return each.holder->origin.bytes != 0; })) {
    const Holder& nameless = live_items.holders()[LiveItems::nameless_holder];
    if (const auto leak = leak_of(nameless, state)) leaks.push_back({*leak, &nameless});
  }
  std::ranges::stable_sort(leaks, std::greater{}, [](const LeakGroup& each) {
    return std::pair{each.leak.amount.bytes, each.leak.amount.count};
  });
  leaks.resize(std::min(leaks.size(), 50 * rules::most_findings_of_a_kind));

  std::vector<LeakGroup> groups;
  for (LeakGroup& each : leaks) {
    each.place = state.stacks().place_of(each.holder->origin);
    const auto same = std::ranges::find_if(groups, [&](const LeakGroup& group) {
      return group.place.site == each.place.site && group.holder->object == each.holder->object;
    });
    if (same != groups.end()) {
      same->leak.amount += each.leak.amount;
    } else {
      groups.push_back(std::move(each));
    }
  }
  return groups;
}

std::string remedy_for_leak(const Holder& holder) {
  if (!holder.callers.vendor.empty()) {
    return fmt::format("Destroy the {} plan or handle that each round makes, or make one and use it again.",
                       holder.callers.vendor);
  }
  if (holder.callers.has_python || holder.callers.has_framework) {
    return "Look for a list, a cache or a graph of gradients that keeps something from every round, and drop "
           "it.";
  }
  if (holder.object == number_of(Event::Object::event)) {
    return "Release each event once it has served, or ask for none where the program does not use it.";
  }
  return fmt::format("Release each {} when its round is over, or make one before the loop and use it again.",
                     noun_for(holder.object));
}

void report_leaks(const LiveItems& live_items, const std::string& device, ProcessFindings& found) {
  for (auto& [leak, holder, place] : leaks_in(live_items, found.state)) {
    const auto [count, bytes] = leak.amount;
    std::string evidence = fmt::format(
        "{}{} piled up over {} of {} in {}, {}.", counted(count, noun_for(holder->object)),
        holder->object == 0 ? fmt::format(" with {}", format_size(bytes)) : "", counted(leak.rounds, "round"),
        leak.measure == GrowthHistory::Measure::turnovers ? "allocating and freeing" : "work",
        format_duration(leak.duration_ns),
        leak.lasts_to_the_end ? "and the number was still rising at the end"
                              : "for as long as their loop ran");
    if (holder->callers.has_framework)
      evidence += " They may be the pool of a framework, which grows as it fills.";
    found.findings.push_back({Finding::Kind::leak, true, bytes, count, std::move(place.site),
                              std::move(place.stack), std::move(evidence), remedy_for_leak(*holder),
                              std::nullopt, device});
    found.leak_overhead_bytes += count * rules::leak_overhead_bytes;
    if (holder->object > number_of(Event::Object::event)) found.leaks_large_objects = true;
  }
}

bool is_churning(const Holder& holder) {
  const auto [frees, bytes] = holder.returned;
  const bool is_much =
      frees >= rules::churn_frees || (frees >= rules::churn_large_frees && bytes >= rules::churn_large_bytes);
  return is_much && frees >= rules::churn_turnover * (holder.most_owned.count + holder.most_pending) &&
         ratio(holder.last_return_ns - holder.first_ns, frees) <= 1e9 / rules::churn_frees_per_second;
}

std::string largest_holders(const Holders& holders) {
  std::vector<std::string> largest;
  for (const auto& [site, bytes, blocks] : holders.listed()) {
    if (largest.size() < 3)
      largest.push_back(fmt::format("{} in {} from {}", format_size(bytes), counted(blocks, "block"), site));
  }
  return largest.empty() ? "" : fmt::format(" The largest holders: {}.", fmt::join(largest, "; "));
}

std::string remedy_for_failure(const DeviceState::Refusal& refusal, const Device& device,
                               const Trace& trace) {
  if (refusal.refuser == Refuser::arena) return "Make the arena larger, or hold less in it.";
  if (refusal.is_of_host_memory) return "Pin less host memory, or raise its limit.";
  const bool overflows = !value_of_fact(trace.facts, "overflow").empty();
  const std::string_view last_resort = overflows ? "let more go to the host with a higher --host-limit"
                                                 : "let the rest go to the host with --overflow host";
  const bool would_fit_card = device.total_bytes == 0 || device.least_budget_bytes <= device.total_bytes;
  if (refusal.refuser == Refuser::budget && would_fit_card) {
    return fmt::format(
        "Raise the budget to at least {}MiB, hold less, or {}. That figure covers the run up to "
        "this request, and the program may ask for more after it.",
        device.least_budget_bytes / rules::mib, last_resort);
  }
  return fmt::format("Hold less, see what else uses the device, or {}.", last_resort);
}

std::string remedy_for_overflow(const Device& device) {
  if (device.spills != 0 && !device.paging) return "A larger budget keeps more of them on the device.";
  const std::uint64_t least_mib = device.least_budget_bytes / rules::mib;
  if (device.paging && device.least_budget_bytes <= device.budget_bytes.value_or(device.total_bytes)) {
    return fmt::format(
        "The blocks need about {}MiB, which is within the {}. See what else uses the device, unless the "
        "program evicts its blocks itself.",
        least_mib, device.budget_bytes ? "budget" : "device's memory");
  }
  return fmt::format(
      "With a budget of {}MiB{}, on a device that has it, all would fit. That is an estimate for the "
      "requests "
      "of this one run.",
      least_mib, device.is_least_budget_a_floor ? " or more" : "");
}

std::uint64_t bytes_of_overflow(const Device& device) {
  if (device.paging) return capped_sum(device.paging->peak_on_host_bytes, device.peak_overflowed_bytes);
  return device.overflowed_blocks != 0 ? device.peak_overflowed_bytes : device.spilled_bytes;
}

/// Calls `visit` with the state and the summary of each device that was used.
template <class Visit>
void for_each_device(const ProcessFindings& found, Visit visit) {
  std::size_t index = 0;
  for (const auto& [number, tracked] : found.state.devices()) {
    if (tracked.state.is_used()) visit(tracked.state, found.process.devices.at(index++));
  }
}

}  // namespace

void find_leaks(ProcessFindings& found) {
  for_each_device(found, [&](const DeviceState& state, const Device& device) {
    report_leaks(state.blocks(), device.name, found);
  });
  report_leaks(found.state.objects(), "", found);
}

void find_churn(ProcessFindings& found) {
  for_each_device(found, [&](const DeviceState& state, const Device& device) {
    for (const Holder& holder : state.blocks().holders()) {
      if (!is_churning(holder)) continue;
      found.add(
          {.kind = Finding::Kind::churn,
           .bytes = holder.returned.bytes,
           .count = holder.returned.count,
           .evidence =
               fmt::format("{} with {} in all were taken from the driver and given back in {}, while no "
                           "more than {} was in use at a time.",
                           counted(holder.returned.count, "block"), format_size(holder.returned.bytes),
                           format_duration(holder.last_return_ns - holder.first_ns),
                           format_size(holder.most_owned.bytes)),
           .remedy = device.name.starts_with("cuda")
                         ? "Allocate once and use the memory again, or run with --heap, which serves it "
                           "from a heap."
                         : "Allocate once and use the memory again, or take it from a pool.",
           .device = device.name},
          holder.origin);
    }
  });
}

void find_vendor_memory(ProcessFindings& found) {
  for_each_device(found, [&](const DeviceState& state, const Device& device) {
    for (const auto& [name, vendor] : state.vendors()) {
      if (vendor.peak.bytes == 0) continue;
      found.add({.kind = Finding::Kind::vendor_memory,
                 .is_alarm = false,
                 .bytes = vendor.peak.bytes,
                 .count = vendor.peak.count,
                 .evidence = fmt::format("{} held up to {} in {} of its own, and {} at the end.", name,
                                         format_size(vendor.peak.bytes), counted(vendor.peak.count, "block"),
                                         format_size(vendor.live.bytes)),
                 .remedy = "Leave room for it. Fewer handles and plans, or a workspace that the program "
                           "provides, take less.",
                 .device = device.name},
                state.blocks().holders()[vendor.largest].origin);
    }
  });
}

void find_failures(ProcessFindings& found) {
  for_each_device(found, [&](const DeviceState& state, const Device& device) {
    const auto& refusal = state.last_refusal();
    const auto& failure = device.latest_failure();
    if (!refusal || !failure) return;
    // Frameworks try a large workspace, or empty their cache and ask again.
    const bool has_recovered = found.state.activity().serial != refusal->serial &&
                               found.process.has_ended_in_order && found.trace.exit_status.value_or(0) == 0 &&
                               !found.trace.signal;
    std::string evidence = fmt::format(
        "The {} refused {}{} while {} was live{}.", name_of(refusal->refuser), format_size(refusal->bytes),
        refusal->is_of_host_memory ? " of host memory" : "", format_size(refusal->live_bytes),
        refusal->paged_out_bytes != 0
            ? fmt::format(", with {} of it paged out", format_size(refusal->paged_out_bytes))
            : "");
    evidence += largest_holders(failure->holders);
    if (state.refusals() > 1)
      evidence += fmt::format(" It was the last of {}.", counted(state.refusals(), "refusal"));
    if (has_recovered) evidence += " The program went on, and ended in order.";
    found.add({.kind = Finding::Kind::out_of_memory,
               .is_alarm = !has_recovered,
               .bytes = refusal->bytes,
               .count = state.refusals(),
               .evidence = std::move(evidence),
               .remedy = remedy_for_failure(*refusal, device, found.trace),
               .device = device.name},
              refusal->origin);
  });
}

void find_overflow(ProcessFindings& found) {
  for_each_device(found, [&](const DeviceState& state, const Device& device) {
    std::vector<std::string> sentences;
    if (device.paging) sentences.push_back(describe(*device.paging, found.process));
    if (device.overflowed_blocks != 0) {
      sentences.push_back(fmt::format(
          "{} did not fit and got host memory, up to {} at a time, for {} of the process's {}. "
          "In that time came {} and copies of {}. Those that touch it go over the bus, many times slower "
          "than the device's own.",
          counted(device.overflowed_blocks, "block"), format_size(device.peak_overflowed_bytes),
          format_duration(device.overflowed_ns),
          format_duration(found.process.end_ns - found.process.start_ns),
          counted(device.commands_in_overflow, "command"), format_size(device.copied_in_overflow_bytes)));
    }
    if (device.spills != 0) {
      sentences.push_back(fmt::format("Buffers left the device under pressure {}, with {} in all.",
                                      counted(device.spills, "time"), format_size(device.spilled_bytes)));
    }
    if (sentences.empty()) return;
    for (const std::string& notice : found.process.paging_obstacles)
      sentences.push_back(fmt::format("The tracer said: {}.", notice));
    found.add({.kind = Finding::Kind::overflow,
               .is_alarm = false,
               .bytes = bytes_of_overflow(device),
               .count = device.overflowed_blocks + device.spills + (device.paging ? device.paging->gates : 0),
               .evidence = fmt::format("{}", fmt::join(sentences, " ")),
               .remedy = remedy_for_overflow(device),
               .device = device.name},
              state.first_overflow());
  });
}

}  // namespace plimsoll::detail::report

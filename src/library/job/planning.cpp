// A job's algorithms and offsets.

#include <algorithm>
#include <plimsoll/size.hpp>

#include "library/device/access.hpp"
#include "library/job/core.hpp"
#include "library/job/layout.hpp"
#include "library/job/placed_items.hpp"
#include "library/math/shapes.hpp"

namespace plimsoll::detail::job {
namespace {

std::size_t padded(std::size_t bytes) { return align_up(bytes, workspace_alignment); }

/// Algorithms and offsets that go together. The items are the arrays, then each step's scratch, then each
/// routine's state.
struct Candidate {
  std::vector<Item> items;
  std::vector<std::size_t> choices;
};

class JobPlanner {
 public:
  JobPlanner(const std::vector<ArrayRecord>& arrays, const std::vector<StepRecord>& steps,
             const std::vector<RoutineRecord>& routines, const Schedule& schedule)
      : arrays_{arrays}, steps_{steps}, routines_{routines} {
    // The items point into it.
    lifetimes_.reserve(state_index(routines.size()));
    const auto add = [&](Lifetime life, std::size_t bytes) {
      blank_.items.push_back({&lifetimes_.emplace_back(std::move(life)), padded(bytes)});
    };
    for (const ArrayRecord& array : arrays) {
      const bool is_idle =
          array.role == Role::external || (array.role == Role::temporary && array.uses.empty());
      add(array.outlasts_runs()
              ? Lifetime{}
              : schedule.lifetime_of(array.uses, array.role == Role::input, array.role == Role::output),
          is_idle ? 0 : array.bytes);
    }
    for (Moment moment = 1; moment <= steps.size(); ++moment) {
      add(schedule.lifetime_of({&moment, 1}), steps[moment - 1].scratch_bytes);
    }
    for (const RoutineRecord& record : routines) add(schedule.lifetime_of(record.steps), 0);
    blank_.choices.resize(routines.size());
  }

  [[nodiscard]] std::size_t scratch_index(std::size_t step) const noexcept { return arrays_.size() + step; }
  [[nodiscard]] std::size_t state_index(std::size_t routine) const noexcept {
    return scratch_index(steps_.size()) + routine;
  }

  [[nodiscard]] JobPart part(const Candidate& candidate, std::size_t index) const {
    JobPart part{{}, candidate.items[index].offset, candidate.items[index].bytes};
    if (index < scratch_index(0)) {
      part.name = arrays_[index].name;
    } else if (index < state_index(0)) {
      part.name = "scratch of " + steps_[index - scratch_index(0)].name;
    } else {
      part.name = "state of " + steps_[routines_[index - state_index(0)].steps.front() - 1].name;
    }
    return part;
  }

  /// The fastest that it finds within `room_bytes`, or else the leanest.
  [[nodiscard]] Candidate best(std::size_t room_bytes, std::uint64_t work_limit) const {
    const auto fits = [&](Candidate& candidate) {
      if (find_peak(candidate.items).bytes > room_bytes) return false;
      lay_out(candidate.items, room_bytes, work_limit);
      return top_of(candidate.items) <= room_bytes;
    };
    if (Candidate fastest = within(SIZE_MAX); fits(fastest)) return fastest;
    Candidate found = within(0);
    lay_out(found.items, room_bytes, work_limit);
    if (top_of(found.items) > room_bytes) return found;

    // One cap for all routines takes few layouts. Those that were capped for nothing then move up again.
    std::vector<std::size_t> caps;
    for (const RoutineRecord& record : routines_) {
      for (const Choice& choice : record.routine.choices()) caps.push_back(choice.weight());
    }
    std::ranges::sort(caps);
    caps.erase(std::ranges::unique(caps).begin(), caps.end());
    for (std::size_t low = 0, high = caps.size(); high - low > 1;) {
      const std::size_t middle = (low + high) / 2;
      Candidate candidate = within(caps[middle]);
      const bool is_fitting = fits(candidate);
      (is_fitting ? low : high) = middle;
      if (is_fitting) found = std::move(candidate);
    }
    std::vector<const Lifetime*> lifetimes(lifetimes_.size() + routines_.size(), &permanent_);
    for (std::size_t index = 0; index < lifetimes_.size(); ++index) lifetimes[index] = &lifetimes_[index];
    PlacedItems placed_items{lifetimes};
    for (std::size_t index = 0; index < found.items.size(); ++index)
      placed_items.add(placed_index(found, index), found.items[index].offset, found.items[index].bytes);
    for (std::size_t routine = 0; routine < routines_.size(); ++routine)
      promote(found, placed_items, routine, room_bytes);
    return found;
  }

 private:
  /// PlacedItems knows each routine's state twice, and the second time as a permanent item.
  [[nodiscard]] std::size_t placed_index(const Candidate& candidate, std::size_t index) const noexcept {
    return candidate.items[index].lifetime == &permanent_ ? index + routines_.size() : index;
  }

  void assign(Candidate& candidate, std::size_t routine, std::size_t index) const {
    const Choice& choice = routines_[routine].routine.choices()[index];
    candidate.choices[routine] = index;
    for (const Moment moment : routines_[routine].steps) {
      candidate.items[scratch_index(moment - 1)].bytes = padded(choice.needs.scratch_bytes);
    }
    candidate.items[state_index(routine)] = {
        choice.keeps_state ? &permanent_ : &lifetimes_[state_index(routine)],
        padded(choice.needs.state_bytes)};
  }

  [[nodiscard]] Candidate within(std::size_t cap) const {
    Candidate candidate = blank_;
    for (std::size_t routine = 0; routine < routines_.size(); ++routine) {
      assign(candidate, routine, routines_[routine].routine.choice_within(cap));
    }
    constexpr std::size_t most_bytes = std::size_t{1} << 60U;
    std::size_t bytes = 0;
    for (const Item& item : candidate.items) {
      bytes += std::min(item.bytes, most_bytes + 1);
      if (bytes > most_bytes)
        reject("the job's arrays and workspaces add up to more than {} bytes", most_bytes);
    }
    return candidate;
  }

  /// Gives a routine its fastest choice for which there is room while everything else stays in place.
  void promote(Candidate& candidate, PlacedItems& placed_items, std::size_t routine,
               std::size_t room_bytes) const {
    const std::size_t present = candidate.choices[routine];
    if (present == 0) return;
    std::vector<std::pair<std::size_t, Item>> own;
    const auto note = [&](std::size_t index) { own.emplace_back(index, candidate.items[index]); };
    note(state_index(routine));
    for (const Moment moment : routines_[routine].steps) note(scratch_index(moment - 1));
    const auto take_out = [&] {
      for (const auto& [index, before] : own) placed_items.remove(placed_index(candidate, index));
    };

    take_out();
    for (std::size_t choice = 0; choice < present; ++choice) {
      assign(candidate, routine, choice);
      bool fits = true;
      for (const auto& [index, before] : own) {
        Item& item = candidate.items[index];
        item.offset = placed_items.place(placed_index(candidate, index), item.bytes);
        fits = fits && item.offset + item.bytes <= room_bytes;
      }
      if (fits) return;
      take_out();
    }
    candidate.choices[routine] = present;
    for (const auto& [index, before] : own) {
      candidate.items[index] = before;
      placed_items.add(placed_index(candidate, index), before.offset, before.bytes);
    }
  }

  const std::vector<ArrayRecord>& arrays_;
  const std::vector<StepRecord>& steps_;
  const std::vector<RoutineRecord>& routines_;
  Lifetime permanent_;
  std::vector<Lifetime> lifetimes_;
  Candidate blank_;
};

std::size_t charged_bytes(const Device& device) {
  std::size_t bytes = 0;
  for (const Holder& holder : device.holders()) bytes += holder.live_blocks == 0 ? holder.live_bytes : 0;
  return bytes;
}

[[noreturn]] void refuse_limit(const JobPlan& plan, std::size_t limit_bytes) {
  constexpr std::size_t most_named = 8;
  std::string message = fmt::format(
      "the job does not fit the limit of {} bytes. With its leanest algorithms it needs {} ({}): an arena of "
      "{} "
      "in whole pages, and {} for vendors' libraries. Live at its peak:",
      limit_bytes, plan.total_bytes, format_size(plan.total_bytes), format_size(plan.arena_bytes),
      format_size(plan.vendor_bytes));
  for (std::size_t index = 0; index < std::min(most_named, plan.peak.size()); ++index) {
    message += fmt::format("{} {} {}", index == 0 ? "" : ",", in_quotes(plan.peak[index].name),
                           format_size(plan.peak[index].bytes));
  }
  if (plan.peak.size() > most_named) message += fmt::format(" and {} more", plan.peak.size() - most_named);
  if (plan.peak.empty()) message += " nothing";
  throw OutOfMemory{{plan.total_bytes, limit_bytes, plan.total_bytes}, message};
}

}  // namespace

std::size_t Core::guard_bytes() const {
  const Debugger* debugger = Access::core(device_).debugger();
  return debugger != nullptr ? debugger->padded_bytes({0, 0, workspace_alignment}) : 0;
}

JobPlan Core::plan(const JobOptions& options) {
  if (phase_ > Phase::planned) reject("cannot plan again: the job has its arena");
  for (const ArrayRecord& array : arrays_) {
    if (array.role == Role::output && array.writer_count == 0) {
      reject("no step writes the output {}", in_quotes(array.name));
    }
  }
  // Until a plan stands, new steps can change what is steady.
  if (phase_ == Phase::declaring) set_up_routines();

  JobPlan plan{.vendor_bytes = routines_.empty() ? 0 : charged_bytes(device_)};
  const std::size_t page_bytes = device_.info().page_bytes;
  const std::size_t room_bytes =
      excess(round_down(excess(options.limit_bytes, plan.vendor_bytes), page_bytes), guard_bytes());
  const Schedule schedule{step_orders_, streams_.size()};
  const JobPlanner planner{arrays_, steps_, routines_, schedule};
  const Candidate candidate = planner.best(room_bytes, options.work_limit);

  plan.arena_bytes = top_of(candidate.items);
  plan.total_bytes = plan.vendor_bytes +
                     (plan.arena_bytes == 0 ? 0 : round_up(plan.arena_bytes + guard_bytes(), page_bytes));
  const Peak peak = find_peak(candidate.items);
  plan.peak_live_bytes = peak.bytes;
  for (const std::size_t index : peak.members) plan.peak.push_back(planner.part(candidate, index));
  std::ranges::stable_sort(plan.peak, std::greater{}, &JobPart::bytes);
  if (plan.total_bytes > options.limit_bytes) refuse_limit(plan, options.limit_bytes);

  for (std::size_t index = 0; index < candidate.items.size(); ++index) {
    if (candidate.items[index].bytes != 0) plan.parts.push_back(planner.part(candidate, index));
  }
  plan.algorithms.resize(steps_.size());
  for (std::size_t index = 0; index < routines_.size(); ++index) {
    RoutineRecord& record = routines_[index];
    record.routine.adopt(candidate.choices[index]);
    const math::Needs& needs = record.routine.choices()[candidate.choices[index]].needs;
    record.state_offset = candidate.items[planner.state_index(index)].offset;
    record.state_bytes = needs.state_bytes;
    for (const Moment moment : record.steps) {
      steps_[moment - 1].scratch_bytes = needs.scratch_bytes;
      plan.algorithms[moment - 1] = needs.algorithm;
    }
  }
  for (std::size_t index = 0; index < arrays_.size(); ++index)
    arrays_[index].offset = candidate.items[index].offset;
  for (Moment moment = 1; moment <= steps_.size(); ++moment) {
    steps_[moment - 1].scratch_offset = candidate.items[planner.scratch_index(moment - 1)].offset;
    steps_[moment - 1].waits = schedule.waits_of(moment);
  }
  arena_bytes_ = plan.arena_bytes;
  phase_ = Phase::planned;
  return plan;
}

}  // namespace plimsoll::detail::job

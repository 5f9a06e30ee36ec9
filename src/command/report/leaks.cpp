#include "command/report/leaks.hpp"

#include <span>
#include <utility>

#include "command/report/rules.hpp"
#include "support/base/range.hpp"

namespace plimsoll::detail::report {
namespace {

constexpr std::size_t most_marks = 16;
constexpr std::array all_measures{GrowthHistory::Measure::kernels, GrowthHistory::Measure::commands,
                                  GrowthHistory::Measure::turnovers};

std::uint64_t reading_of(const Clock& clock, GrowthHistory::Measure measure) noexcept {
  if (measure == GrowthHistory::Measure::kernels) return clock.kernels;
  return measure == GrowthHistory::Measure::commands ? clock.commands : clock.turnovers;
}

}  // namespace

/// The rounds from one mark to the last. They are a leak if there are enough, they do not slow down, they
/// fill much of the run, they last to its end, and the program never gave up more than half of the blocks.
/// A program that only sets up fails to last, because its real work follows.
class GrowthHistory::Stretch {
 public:
  Stretch(std::span<const Mark> marks, Measure measure, const Suspect& suspect)
      : marks_{marks}, first_{marks.front()}, last_{marks.back()}, measure_{measure}, suspect_{suspect} {
    std::uint64_t longest = 0;
    std::uint64_t shortest = UINT64_MAX;
    for (const Mark& mark : marks.subspan(1)) {
      longest = std::max(longest, mark.longest_round);
      shortest = std::min(shortest, mark.shortest_round);
    }
    open_round_ = excess(2 * longest, shortest);
    least_rounds_ =
        longest / rules::leak_most_unevenness > shortest ? rules::leak_uneven_rounds : rules::leak_rounds;
  }

  [[nodiscard]] std::optional<Leak> leak() const {
    if (rounds() + 1 < least_rounds_ || !is_steady() || !is_much_of_the_run() || !is_work()) return {};
    const bool is_going_on = lasts_to_the_end();
    if (!is_going_on && !has_ended_with_its_loop()) return {};
    // An interpreter frees at its exit what the program has piled up.
    const Amount held = suspect_.callers.has_python && is_waited() ? suspect_.at_last_work : suspect_.kept;
    const Amount gained{excess(held.count, first_.before.count), excess(held.bytes, first_.before.bytes)};
    if (2 * gained.count <= last_.before.count - first_.before.count) return {};
    return Leak{gained, rounds() + 1, last_.clock.time_ns - first_.clock.time_ns, measure_, is_going_on};
  }

 private:
  [[nodiscard]] std::uint64_t rounds() const { return last_.rounds - first_.rounds; }
  [[nodiscard]] std::uint64_t work_between(const Clock& from, const Clock& to) const {
    return reading_of(to, measure_) - reading_of(from, measure_);
  }
  [[nodiscard]] bool is_waited() const { return 2 * (last_.waited_rounds - first_.waited_rounds) > rounds(); }

  /// A cache that fills takes ever longer over each new block.
  [[nodiscard]] bool is_steady() const {
    if (marks_.size() < 3) return true;
    const Mark& middle = marks_[marks_.size() / 2];
    return ratio(work_between(middle.clock, last_.clock), last_.rounds - middle.rounds) <=
           rules::leak_most_slowing *
               ratio(work_between(first_.clock, middle.clock), middle.rounds - first_.rounds);
  }

  [[nodiscard]] bool is_much_of_the_run() const {
    const auto is_much = [&](std::uint64_t Clock::* hand) {
      return ratio(last_.clock.*hand - first_.clock.*hand, suspect_.end.*hand) >= rules::leak_least_share;
    };
    if (measure_ == Measure::turnovers) return is_much(&Clock::turnovers);
    return rounds() >= rules::leak_many_rounds || is_much(&Clock::commands) ||
           is_much(&Clock::kernel_waits) || is_much(&Clock::time_ns);
  }

  /// As against the layers of one pass through a network, the loading of data, or a runtime's queue.
  [[nodiscard]] bool is_work() const {
    const Callers& callers = suspect_.callers;
    if (suspect_.is_event && (callers.has_framework || callers.has_sycl_runtime)) return is_waited();
    if (measure_ == Measure::kernels) {
      return !callers.has_framework || is_waited() || rounds() >= rules::leak_many_rounds;
    }
    if (measure_ == Measure::commands) {
      return !callers.has_framework && suspect_.has_one_size && suspect_.end.kernels == first_.clock.kernels;
    }
    return suspect_.end.commands == first_.clock.commands;
  }

  [[nodiscard]] bool lasts_to_the_end() const {
    const std::uint64_t later_work = work_between(last_.clock, suspect_.end);
    if (measure_ == Measure::kernels) return later_work <= open_round_;
    // A program may end by reading a result.
    if (measure_ == Measure::commands) return later_work <= open_round_ + 1;
    const std::uint64_t later_ns = excess(suspect_.end.time_ns - last_.clock.time_ns, rules::leak_exit_ns);
    return later_work <= open_round_ && later_ns <= (last_.clock.time_ns - first_.clock.time_ns) / 4;
  }

  /// Setting up also ends with its loop, so the rounds must be more than setting up is.
  [[nodiscard]] bool has_ended_with_its_loop() const {
    if (measure_ != Measure::kernels || excess(suspect_.loop_end, last_.clock.kernels) > open_round_)
      return false;
    const bool has_results = 2 * (last_.downloading_rounds - first_.downloading_rounds) > rounds();
    if (!suspect_.callers.has_framework && (suspect_.is_event || (has_results && suspect_.has_one_size))) {
      return true;
    }
    const std::uint64_t work = work_between(first_.clock, last_.clock);
    return is_waited() && work / rounds() >= rules::leak_heavy_round_kernels &&
           ratio(work_between(last_.clock, suspect_.end), work) <= rules::leak_epilogue_share;
  }

  std::span<const Mark> marks_;
  const Mark& first_;
  const Mark& last_;
  Measure measure_;
  const Suspect& suspect_;
  /// The most work after the last height that is still no sign of an end: a round, and more if rounds differ.
  std::uint64_t open_round_ = 0;
  std::uint64_t least_rounds_ = 0;
};

void GrowthHistory::Marks::advance(Mark next) {
  const auto absorb = [](Mark& mark, const Mark& before) {
    mark.longest_round = std::max(mark.longest_round, before.longest_round);
    mark.shortest_round = std::min(mark.shortest_round, before.shortest_round);
  };
  if ((last.rounds & (stride - 1)) != 0) {
    absorb(next, last);
  } else {
    // Doubling would leave half of the room unused.
    if (earlier.size() == most_marks / 2) earlier.reserve(most_marks + 1);
    earlier.push_back(last);
  }
  last = next;
  if (earlier.size() <= most_marks) return;
  for (std::size_t index = 1; 2 * index < earlier.size(); ++index) {
    absorb(earlier[2 * index], earlier[(2 * index) - 1]);
    earlier[index] = earlier[2 * index];
  }
  earlier.resize((most_marks / 2) + 1);
  stride *= 2;
}

void GrowthHistory::add(const Clock& now, Amount before) {
  if (!std::exchange(has_height_, true)) {
    for (Marks& marks : marks_) marks.last = {.clock = now, .before = before};
  }
  for (const Measure measure : all_measures) {
    Marks& marks = marks_.at(static_cast<std::size_t>(measure));
    const Mark& last = marks.last;
    const std::uint64_t work = reading_of(now, measure) - reading_of(last.clock, measure);
    if (work == 0) continue;
    marks.advance({now, before, last.rounds + 1,
                   last.waited_rounds + (now.kernel_waits != last.clock.kernel_waits ? 1 : 0),
                   last.downloading_rounds + (now.kernel_downloads != last.clock.kernel_downloads ? 1 : 0),
                   work, work});
  }
}

std::optional<GrowthHistory::Leak> GrowthHistory::find_leak(const Suspect& suspect) const {
  for (const Measure measure : all_measures) {
    const Marks& measured = marks_.at(static_cast<std::size_t>(measure));
    if (measured.earlier.empty()) continue;
    std::vector<Mark> marks = measured.earlier;
    marks.push_back(measured.last);
    if (const auto leak = Stretch{marks, measure, suspect}.leak()) return leak;
    // The same place may have served to set up before it began to leak.
    const std::uint64_t start = reading_of(marks.front().clock, measure);
    const std::uint64_t later_start = start + ((reading_of(marks.back().clock, measure) - start) / 4);
    const auto later = std::ranges::find_if(
        marks, [&](const Mark& mark) { return reading_of(mark.clock, measure) > later_start; });
    const auto leak = Stretch{{later, marks.end()}, measure, suspect}.leak();
    if (leak && leak->rounds >= rules::leak_rounds_after_setting_up) return leak;
  }
  return std::nullopt;
}

}  // namespace plimsoll::detail::report

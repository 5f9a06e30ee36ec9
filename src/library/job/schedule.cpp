#include "library/job/schedule.hpp"

#include <algorithm>

namespace plimsoll::detail::job {
namespace {

/// One step's part of a table that has an entry for each step and stream.
template <class Table>
auto clock_in(Table& table, Moment moment, std::size_t stream_count) {
  return std::span{table}.subspan((moment - 1) * stream_count, stream_count);
}

}  // namespace

Schedule::Schedule(std::span<const StepOrder> step_orders, std::size_t stream_count)
    : queues_(stream_count), waits_(step_orders.size()) {
  find_waits(step_orders);
  find_successors();
}

void Schedule::find_waits(std::span<const StepOrder> step_orders) {
  // Vector clocks: for each step and each stream, the last step there that has finished when this one has.
  std::vector<Moment> clocks(step_orders.size() * queues_.size());
  for (Moment moment = 1; moment <= step_orders.size(); ++moment) {
    const StepOrder& turn = step_orders[moment - 1];
    const auto clock = clock_in(clocks, moment, queues_.size());
    const auto learn_from = [&](Moment earlier) {
      std::ranges::transform(clock, clock_in(clocks, earlier, queues_.size()), clock.begin(),
                             std::ranges::max);
    };
    std::vector<Moment>& queue = queues_[turn.stream];
    if (!queue.empty()) learn_from(queue.back());
    // The latest first, as it may cover the others.
    std::vector<Moment> follows = turn.follows;
    std::ranges::sort(follows, std::greater{});
    for (const Moment earlier : follows) {
      if (clock[stream_of_[earlier - 1]] >= earlier) continue;
      waits_[moment - 1].push_back(earlier);
      learn_from(earlier);
    }
    clock[turn.stream] = moment;
    queue.push_back(moment);
    stream_of_.push_back(turn.stream);
  }
}

void Schedule::find_successors() {
  successors_.assign(stream_of_.size() * queues_.size(), never);
  for (auto moment = static_cast<Moment>(stream_of_.size()); moment != 0; --moment) {
    const std::size_t stream = stream_of_[moment - 1];
    const auto pass_back = [&](Moment earlier) {
      const auto theirs = clock_in(successors_, earlier, queues_.size());
      std::ranges::transform(theirs, clock_in(successors_, moment, queues_.size()), theirs.begin(),
                             std::ranges::min);
      theirs[stream] = std::min(theirs[stream], moment);
    };
    const auto place = std::ranges::lower_bound(queues_[stream], moment);
    if (place != queues_[stream].begin()) pass_back(*std::prev(place));
    std::ranges::for_each(waits_of(moment), pass_back);
  }
}

Lifetime Schedule::lifetime_of(std::span<const Moment> uses, bool is_from_start, bool is_to_end) const {
  Lifetime life{.first = is_from_start || uses.empty() ? 0 : uses.front()};
  for (const Moment use : uses) {
    const std::size_t stream = stream_of_[use - 1];
    if (std::ranges::count(life.starts, stream, &Lifetime::Start::stream) == 0) {
      life.starts.push_back({stream, use});
    }
  }
  if (is_to_end) return life;

  life.last = uses.empty() ? 0 : uses.back();
  life.free_from.assign(queues_.size(), 0);
  for (const Moment use : uses) {
    std::ranges::transform(life.free_from, clock_in(successors_, use, queues_.size()), life.free_from.begin(),
                           std::ranges::max);
  }
  life.release = life.last + 1;
  for (std::size_t stream = 0; stream < queues_.size(); ++stream) {
    const auto first_free = std::ranges::lower_bound(queues_[stream], life.free_from[stream]);
    if (first_free != queues_[stream].begin())
      life.release = std::max(life.release, *std::prev(first_free) + 1);
  }
  return life;
}

}  // namespace plimsoll::detail::job

#include "library/planner/shared_best.hpp"

#include <algorithm>
#include <numeric>

namespace plimsoll::detail::planner {

SharedBest::SharedBest(const Problem& whole, Offsets first_plan, Bytes lower_bound,
                       std::optional<Bytes> capacity)
    : whole_{whole}, offsets_{std::move(first_plan)}, lower_bound_{lower_bound}, capacity_{capacity} {
  for (Index index = 0; index < whole.item_count(); ++index) {
    const Item& item = whole.items[index];
    if (parts_.empty() || parts_.back().sections.end <= item.hull.begin) {
      parts_.push_back({{index, index}, item.hull});
    }
    Part& part = parts_.back();
    ++part.items.end;
    part.sections.end = std::max(part.sections.end, item.hull.end);
    part.peak = std::max(part.peak, offsets_[index] + item.bytes);
  }
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (parts_[part].peak > lower_bound_) parts_by_peak_.emplace(parts_[part].peak, part);
  }
}

Bytes SharedBest::peak() const noexcept {
  return std::max(lower_bound_, parts_by_peak_.empty() ? 0 : parts_by_peak_.rbegin()->first);
}

bool SharedBest::is_settled() const noexcept { return peak() <= enough() || lower_bound_ > enough(); }

SharedBest::Task SharedBest::next_task() {
  const auto [peak, part] = *parts_by_peak_.rbegin();
  const Span items = parts_[part].items;
  if (!current_.problem || current_.part != part) {
    std::vector<Index> chosen(items.length());
    std::iota(chosen.begin(), chosen.end(), items.begin);
    // The part has all items of its sections, so it keeps those sections and the order of its items.
    current_ = {part, std::make_shared<const Problem>(part_of(whole_, chosen))};
  }
  SearchState& state = current_.state;
  if (state.peak != peak) {
    state.best =
        std::make_shared<const Offsets>(offsets_.begin() + items.begin, offsets_.begin() + items.end);
  }
  state = {state.best, peak, lower_bound_, enough(), capacity_.has_value()};
  return current_;
}

void SharedBest::merge(const Task& task) {
  Part& part = parts_[task.part];
  if (task.state.lower_bound > lower_bound_) {
    lower_bound_ = task.state.lower_bound;
    hardest_sections_ = part.sections;
  }
  if (task.state.peak >= part.peak) return;
  parts_by_peak_.erase({part.peak, task.part});
  part.peak = task.state.peak;
  parts_by_peak_.emplace(part.peak, task.part);
  std::ranges::copy(*task.state.best, offsets_.begin() + part.items.begin);
}

}  // namespace plimsoll::detail::planner

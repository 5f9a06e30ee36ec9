#include <algorithm>

#include "library/planner/exact_search.hpp"

namespace plimsoll::detail::planner {

/// By insertion, as few items are out of place.
void ExactSearch::restore_order(Node& node) noexcept {
  for (std::size_t index = 1; index < node.size(); ++index) {
    if (node[index].low >= node[index - 1].low) continue;
    const Waiting moved = node[index];
    std::size_t place = index;
    for (; place > 0 && node[place - 1].low > moved.low; --place) node[place] = node[place - 1];
    node[place] = moved;
  }
}

/// Raises each blocked item to the lowest top that it could lie on. The first item is then not blocked.
bool ExactSearch::lift_blocked(Node& node) {
  restore_order(node);
  // Blocked items cannot hold each other up: the lowest of them lies on one that is not blocked.
  Bytes lowest_top = unbounded;
  for (const Waiting& waiting : node) {
    if (!waiting.is_blocked()) lowest_top = std::min(lowest_top, waiting.low + waiting.bytes);
  }
  if (lowest_top == unbounded) return fail_on(node, node.front());

  for (Waiting& waiting : node) {
    if (!waiting.is_blocked()) continue;
    Bytes support = unbounded;
    bool is_crowded = false;
    for (const Waiting& other : node) {
      if (other.item == waiting.item || !meet(waiting, other)) continue;
      support = std::min(support, other.low + other.bytes);
      is_crowded = is_crowded || other.low < waiting.rest + waiting.bytes;
      if (is_crowded && support <= waiting.low) break;
    }
    counter_->add(node.size());
    // With nothing in its way it could drop to its rest, which is ruled out.
    if (!is_crowded) return fail_on(node, waiting);
    waiting.low = aligned(std::max({waiting.low, support, lowest_top}), item_of(waiting).alignment);
  }
  restore_order(node);
  return true;
}

/// In each section and at each level, the items that cannot lie lower must fit under the ceiling.
bool ExactSearch::check_sections(const Node& node, Span hull) {
  Bytes roof = 0;
  for (const Waiting& waiting : node) {
    if (waiting.low + waiting.bytes > waiting.ceiling) return fail_on(node, waiting);
    roof = std::max(roof, waiting.ceiling);
  }
  Bytes* const latest_floors = latest_floors_.data();
  Bytes* const floors = floors_.data();
  for (Index section = hull.begin; section < hull.end; ++section) {
    latest_floors[section] = std::min(ceilings_[section], roof);
    floors[section] = roof;
  }
  std::uint64_t steps = 0;
  for (auto waiting = node.rbegin(); waiting != node.rend(); ++waiting) {
    const Bytes low = waiting->low;
    const Bytes bytes = waiting->bytes;
    // Negative if any slack is. Without a comparison, the loop becomes vector code on every x86-64.
    Bytes signs = 0;
    for (const Span piece :
         waiting->has_gaps ? problem_.pieces_of(item_of(*waiting)) : std::span{&waiting->hull, 1}) {
      for (std::size_t section = piece.begin; section < piece.end; ++section) {
        latest_floors[section] -= bytes;
        signs |= latest_floors[section] - low;
        floors[section] = low;
      }
      steps += piece.length();
    }
    if (signs < 0) {
      blame_section(node, *waiting);
      return fail(node);
    }
  }
  counter_->add(steps / 2);
  return true;
}

/// Makes the conflict those items, from `lowest` up, that are in the section of it that overflows most.
void ExactSearch::blame_section(const Node& node, const Waiting& lowest) {
  Index worst = lowest.hull.begin;
  for (const Span piece : problem_.pieces_of(item_of(lowest))) {
    for (Index section = piece.begin; section < piece.end; ++section) {
      if (latest_floors_[section] < latest_floors_[worst]) worst = section;
    }
  }
  conflict_.reset();
  const auto is_there = [&](Span piece) { return piece.meets({worst, worst + 1}); };
  for (const Waiting& waiting : std::span{&lowest, node.data() + node.size()}) {
    if (std::ranges::none_of(problem_.pieces_of(item_of(waiting)), is_there)) continue;
    conflict_.set(waiting.item);
    activities_[waiting.item] += activity_step_;
  }
  activity_step_ *= 1.001;
  if (activity_step_ > 1e100) {
    for (double& activity : activities_) activity /= activity_step_;
    activity_step_ = 1;
  }
}

/// An item that meets all others can go on top, if those above it in a solution could move down by its size.
bool ExactSearch::peel(Node& node, Span hull, ItemSet& peeled) {
  const std::size_t count = node.size();
  for (std::size_t index = count; index-- > 0;) {
    const Waiting top = node[index];
    if (top.hull != hull || top.has_gaps) continue;
    const auto can_pass = [&](const Waiting& other) {
      return other.item == top.item || (other.rest <= top.rest && other.ceiling <= top.ceiling &&
                                        aligned(top.bytes, item_of(other).alignment) == top.bytes);
    };
    if (top.low + top.bytes > top.ceiling || !std::ranges::all_of(node, can_pass)) continue;
    const Bytes offset = offsets_[top.item] = top.ceiling - top.bytes;
    peeled.set(top.item);
    node.erase(node.begin() + static_cast<std::ptrdiff_t>(index));
    for (Waiting& other : node) {
      const Bytes highest = aligned_down(offset - other.bytes, item_of(other).alignment);
      other.ceiling = std::min(other.ceiling, highest + other.bytes);
    }
    counter_->add(5 * node.size());
  }
  return node.size() != count;
}

/// The stretches of time that no waiting item joins.
std::vector<Span> ExactSearch::independent_parts(const Node& node, Span hull) {
  std::fill(&marks_[hull.begin], &marks_[hull.end], 0);
  for (const Waiting& waiting : node) {
    marks_[waiting.hull.begin] = std::max(marks_[waiting.hull.begin], waiting.hull.end);
  }
  std::vector<Span> parts;
  Index reach = 0;
  for (Index section = hull.begin; section < hull.end; ++section) {
    if (section >= reach && marks_[section] != 0) {
      if (!parts.empty()) parts.back().end = reach;
      parts.push_back({section, hull.end});
    }
    reach = std::max(reach, marks_[section]);
  }
  return parts;
}

bool ExactSearch::fail_on(const Node& node, const Waiting& waiting) {
  conflict_.reset();
  conflict_.set(waiting.item);
  return fail(node);
}

bool ExactSearch::fail(const Node& node) {
  add_reasons(node);
  if (failures_left_-- == 0) has_given_up_ = true;
  return false;
}

/// A blocked item is only as high as it is because of its reason, which therefore belongs to the conflict.
void ExactSearch::add_reasons(const Node& node) {
  ItemSet done;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const Waiting& waiting : node) {
      if (!waiting.is_blocked() || !conflict_[waiting.item] || done[waiting.item]) continue;
      conflict_ |= reasons_[waiting.reason];
      done.set(waiting.item);
      has_grown = true;
    }
    counter_->add(2 * node.size());
  }
}

}  // namespace plimsoll::detail::planner

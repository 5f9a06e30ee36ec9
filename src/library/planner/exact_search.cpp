#include "library/planner/exact_search.hpp"

#include <algorithm>
#include <cmath>

namespace plimsoll::detail::planner {

Room room_between(const Item& item, Bytes floor, Bytes ceiling) noexcept {
  const Room room{aligned(floor, item.alignment), aligned_down(ceiling - item.bytes, item.alignment)};
  return item.is_pinned() ? Room{std::max(room.lowest, item.pin), std::min(room.highest, item.pin)} : room;
}

bool ExactSearch::suits(const Problem& problem) noexcept {
  return problem.items.size() <= most_items && problem.total_length() <= most_items * most_items;
}

ExactSearch::ExactSearch(const Problem& problem)
    : problem_{problem},
      largest_loads_{problem.largest_loads()},
      offsets_(problem.items.size()),
      priorities_(problem.items.size()),
      activities_(problem.items.size()),
      floors_(problem.loads.size()),
      latest_floors_(problem.loads.size()),
      marks_(problem.loads.size() + 1) {
  if (problem.pieces.size() == problem.items.size()) return;
  std::vector<ItemSet> residents(problem.section_count());
  const auto each_stay = [&](auto visit) {
    for (Index index = 0; index < problem.item_count(); ++index) {
      for (const Span piece : problem.pieces_of(problem.items[index])) {
        for (Index section = piece.begin; section < piece.end; ++section) visit(index, residents[section]);
      }
    }
  };
  neighbours_.resize(problem.item_count());
  each_stay([](Index index, ItemSet& together) { together.set(index); });
  each_stay([&](Index index, const ItemSet& together) { neighbours_[index] |= together; });
}

ExactSearch::Outcome ExactSearch::run(Bytes capacity, std::uint64_t most_failures, Rng& rng,
                                      WorkCounter& counter) {
  std::vector<Room> rooms;
  rooms.reserve(problem_.items.size());
  for (const Item& item : problem_.items) rooms.push_back(room_between(item, 0, capacity));
  return run(rooms, most_failures, rng, counter);
}

ExactSearch::Outcome ExactSearch::run(std::span<const Room> rooms, std::uint64_t most_failures, Rng& rng,
                                      WorkCounter& counter) {
  counter_ = &counter;
  failures_left_ = most_failures;
  has_given_up_ = false;
  draw_priorities(rng);
  ceilings_.assign(problem_.section_count(), 0);
  Node root;
  for (Index index = 0; index < problem_.item_count(); ++index) {
    const Item& item = problem_.items[index];
    const Bytes ceiling = rooms[index].highest + item.padded_bytes;
    root.push_back({.low = rooms[index].lowest,
                    .rest = rooms[index].lowest,
                    .bytes = item.padded_bytes,
                    .ceiling = ceiling,
                    .hull = item.hull,
                    .item = static_cast<std::uint16_t>(index),
                    .has_gaps = item.piece_count > 1});
    for (const Span piece : problem_.pieces_of(item)) {
      for (Index at = piece.begin; at < piece.end; ++at) ceilings_[at] = std::max(ceilings_[at], ceiling);
      counter.add(100 + piece.length());
    }
  }
  height_ = std::max<Bytes>(1, std::ranges::max(ceilings_));
  if (solve(std::move(root))) return Outcome::found;
  return has_given_up_ ? Outcome::undecided : Outcome::impossible;
}

void ExactSearch::draw_priorities(Rng& rng) {
  const int style = rng.below(4);
  const auto peak_load = static_cast<double>(std::ranges::max(largest_loads_));
  for (Index index = 0; index < problem_.item_count(); ++index) {
    const double length = std::log(problem_.items[index].hull.length());
    const double size = std::log(static_cast<double>(problem_.items[index].bytes));
    double& priority = priorities_[index];
    switch (style) {
      case 0: priority = length + (size / 100); break;
      case 1: priority = length + size; break;
      case 2: priority = length + (1e4 * static_cast<double>(largest_loads_[index]) / peak_load); break;
      default: priority = std::log(activities_[index] + activity_step_);
    }
    priority += 0.3 * rng.fraction();
  }
}

bool ExactSearch::solve(Node node) {
  const std::size_t reason_count = reasons_.size();
  ItemSet peeled;
  const bool is_solved = branch(node, peeled);
  reasons_.resize(reason_count);
  if (!is_solved) conflict_ |= peeled;
  return is_solved;
}

bool ExactSearch::branch(Node& node, ItemSet& peeled) {
  while (!node.empty()) {
    has_given_up_ = has_given_up_ || counter_->is_spent();
    if (has_given_up_) return false;
    Span hull = node.front().hull;
    for (const Waiting& waiting : node) {
      hull = {std::min(hull.begin, waiting.hull.begin), std::max(hull.end, waiting.hull.end)};
    }
    counter_->add(300 + (20 * node.size()) + (4 * std::uint64_t{hull.length()}));
    if (!lift_blocked(node) || !check_sections(node, hull)) return false;
    if (peel(node, hull, peeled)) continue;
    if (const auto parts = independent_parts(node, hull); parts.size() > 1) return solve_apart(node, parts);

    const Waiting chosen = choose(node, hull);
    offsets_[chosen.item] = chosen.low;
    if (solve(with_placed(node, chosen))) return true;
    if (has_given_up_ || !is_to_blame(node, chosen)) return false;
    block(node, chosen);
  }
  return true;
}

bool ExactSearch::solve_apart(const Node& node, const std::vector<Span>& parts) {
  // The part that is likeliest to fail goes first, as its failure would waste the work on the others.
  std::vector<std::pair<double, Node>> nodes(parts.size());
  for (const Waiting& waiting : node) {
    const auto part = std::ranges::upper_bound(parts, waiting.hull.begin, {}, &Span::end);
    auto& [activity, own] = nodes[static_cast<std::size_t>(part - parts.begin())];
    activity = std::max(activity, activities_[waiting.item]);
    own.push_back(waiting);
  }
  std::ranges::stable_sort(nodes, std::greater{}, [](const auto& part) { return part.first; });
  for (auto& [activity, own] : nodes) {
    if (solve(std::move(own))) continue;
    add_reasons(node);
    return false;
  }
  return true;
}

/// The section with the fewest ways to go on, of those where a candidate could lie.
Index ExactSearch::tightest_section(std::span<const Waiting> candidates, Span hull) {
  std::fill(&marks_[hull.begin], &marks_[hull.end], 0);
  for (const Waiting& waiting : candidates) {
    if (waiting.is_blocked()) continue;
    for (const Span piece : problem_.pieces_of(item_of(waiting))) {
      ++marks_[piece.begin];
      --marks_[piece.end];
    }
  }
  Index tightest = hull.begin;
  double fewest = std::numeric_limits<double>::infinity();
  Index count = 0;
  for (Index section = hull.begin; section < hull.end; ++section) {
    count += marks_[section];
    if (count == 0) continue;
    const auto slack = static_cast<double>(latest_floors_[section] - floors_[section]);
    const double ways = count + (slack > 0 ? 1 + (10 * slack / static_cast<double>(height_)) : 0);
    if (ways < fewest) {
      fewest = ways;
      tightest = section;
    }
  }
  return tightest;
}

const ExactSearch::Waiting& ExactSearch::choose(const Node& node, Span hull) {
  const Bytes level = node.front().low;
  const std::span candidates{node.begin(), std::ranges::upper_bound(node, level, {}, &Waiting::low)};
  const Index section = tightest_section(candidates, hull);
  const Waiting* chosen = &node.front();
  double best = -std::numeric_limits<double>::infinity();
  for (const Waiting& waiting : candidates) {
    if (waiting.is_blocked() || !waiting.hull.meets({section, section + 1})) continue;
    // An item that reaches a wall, or is flush with its top, leaves a simpler skyline.
    const auto snugness = [&](bool is_outermost, Index beside) {
      if (is_outermost) return 0.5;
      return (floors_[beside] > level ? 0.5 : 0) + (floors_[beside] == level + waiting.bytes ? 0.5 : 0);
    };
    const double value = priorities_[waiting.item] +
                         snugness(waiting.hull.begin == hull.begin, waiting.hull.begin - 1) +
                         snugness(waiting.hull.end == hull.end, waiting.hull.end);
    if (value > best) {
      best = value;
      chosen = &waiting;
    }
  }
  return *chosen;
}

ExactSearch::Node ExactSearch::with_placed(const Node& node, const Waiting& placed) {
  const Bytes top = placed.low + placed.bytes;
  const auto raised = [&](Waiting waiting) {
    // If it could lie directly on an item of the same lifetime, the two could swap, and that is ruled out.
    const bool stays_blocked = waiting.is_blocked() && waiting.rest == placed.low &&
                               waiting.hull == placed.hull && !waiting.has_gaps && !placed.has_gaps &&
                               waiting.ceiling <= placed.ceiling &&
                               waiting.bytes % item_of(placed).alignment == 0;
    waiting.rest = std::max(waiting.rest, aligned(top, item_of(waiting).alignment));
    waiting.low = std::max({waiting.low, waiting.rest, stays_blocked ? top + 1 : top});
    return waiting;
  };
  // In three runs, the child is nearly in order.
  Node child;
  child.reserve(node.size());
  const auto above = std::ranges::upper_bound(node, top, {}, &Waiting::low);
  for (const Waiting& waiting : std::span{node.begin(), above}) {
    if (!meet(waiting, placed)) child.push_back(waiting);
  }
  for (const Waiting& waiting : std::span{node.begin(), above}) {
    if (meet(waiting, placed) && waiting.item != placed.item) child.push_back(raised(waiting));
  }
  for (const Waiting& waiting : std::span{above, node.end()}) {
    child.push_back(meet(waiting, placed) ? raised(waiting) : waiting);
  }
  return child;
}

bool ExactSearch::is_to_blame(const Node& node, const Waiting& placed) const noexcept {
  return conflict_[placed.item] || std::ranges::any_of(node, [&](const Waiting& waiting) {
           return conflict_[waiting.item] && waiting.rest < placed.low + placed.bytes &&
                  meet(waiting, placed);
         });
}

void ExactSearch::block(Node& node, const Waiting& refuted) {
  conflict_.set(refuted.item);
  add_reasons(node);
  reasons_.push_back(conflict_);
  for (Waiting& waiting : node) {
    if (waiting.low != refuted.low) break;
    const bool is_twin = !waiting.is_blocked() && waiting.hull == refuted.hull && !waiting.has_gaps &&
                         !refuted.has_gaps && waiting.bytes == refuted.bytes &&
                         waiting.ceiling == refuted.ceiling &&
                         item_of(waiting).alignment == item_of(refuted).alignment;
    if (!is_twin && waiting.item != refuted.item) continue;
    ++waiting.low;
    waiting.reason = static_cast<Index>(reasons_.size() - 1);
  }
}

}  // namespace plimsoll::detail::planner
